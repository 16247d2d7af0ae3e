// The moments of one row, standardising it, and the gradient of that.
#include "backends/cpu/kernels/folds.hpp"
#include "backends/cpu/kernels/halves.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

template <class From>
[[gnu::flatten]] std::array<double, 2> moments(const void* first, int64_t length, double origin) {
  using V = Vector<double>;
  const auto* const x = static_cast<const From*>(first);
  std::array<V, 4> totals{};
  std::array<V, 4> squares{};
  const auto add_terms = [&](int64_t at, int64_t count, int chain) {
    const std::array halves = as_doubles(load_as<float>(x + at, count));
    unroll<2>([&](int i) {
      V deviation = halves[i] - origin;
      if (count != lanes<float>) deviation = padded(deviation, count - i * lanes<double>, 0.0);
      totals[chain + i] += deviation;
      squares[chain + i] = multiply_add(deviation, deviation, squares[chain + i]);
    });
  };
  int64_t at = 0;
  for (; at + 2 * lanes<float> <= length; at += 2 * lanes<float>) {
    unroll<2>([&](int i) { add_terms(at + i * lanes<float>, lanes<float>, 2 * i); });
  }
  for (; at < length; at += lanes<float>) add_terms(at, std::min(lanes<float>, length - at), 0);
  const auto total = [](const std::array<V, 4>& sums) {
    return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  };
  return {total(totals), total(squares)};
}

template <class... Types>
void add_moment_kernels(Kernels& kernels) {
  ((kernels.moments[static_cast<std::size_t>(dtype_for<Types>)] = moments<Types>), ...);
}

// The second mean removes the rounding error of the first.
template <class T>
[[gnu::flatten]] T standardise(const NormRow<T>& row, const T* x, T* z) {
  using V = Vector<T>;
  const T share = 1 / static_cast<T>(row.length);
  const T shrink = row.shrink;
  const auto mean_of = [&](auto term) { return fold<T, Sum<T>>(row.length, term) * share; };
  V centre{};
  V offset{};
  if (row.centres) {
    centre = mean_of([=](int64_t at, int64_t n) { return load(x + at, n); });
    offset = mean_of([=](int64_t at, int64_t n) { return load(x + at, n) - centre; });
  }
  const auto deviation = [=](int64_t at, int64_t n) { return (load(x + at, n) - centre) - offset; };
  const V variance = mean_of([=](int64_t at, int64_t n) {
    const V shrunk = deviation(at, n) * shrink;
    return shrunk * shrunk;
  });
  // An overflow gives NaN, where a scale of 0 would hide it.
  const T scale = shrink / sqrt(variance + row.eps + 0 * variance)[0];
  for_each_vector<T>(row.length,
                     [&](int64_t at, int64_t n) { store(z + at, deviation(at, n) * scale, n); });
  return scale;
}

template <class T>
[[gnu::flatten]] void standardise_backward(const NormRow<T>& row, T scale, const T* gradient,
                                           const T* weight, T* z, T* for_weight, T* for_bias) {
  using V = Vector<T>;
  const T share = 1 / static_cast<T>(row.length);
  const auto mean_of = [&](auto term) { return fold<T, Sum<T>>(row.length, term) * share; };
  const auto weighted = [=](int64_t at, int64_t n) {
    return load(gradient + at, n) * load(weight + at, n);
  };
  const V drift = row.centres ? mean_of(weighted) : V{};
  const V tilt = mean_of([=](int64_t at, int64_t n) { return weighted(at, n) * load(z + at, n); });
  for_each_vector<T>(row.length, [&](int64_t at, int64_t n) {
    const V g = load(gradient + at, n);
    const V standardised = load(z + at, n);
    store(for_weight + at, multiply_add(g, standardised, load(for_weight + at, n)), n);
    store(for_bias + at, load(for_bias + at, n) + g, n);
    store(z + at, ((weighted(at, n) - drift) - standardised * tilt) * scale, n);
  });
}

template <class T>
void add_norm_kernels(KernelsOf<T>& kernels) {
  kernels.standardise = standardise<T>;
  kernels.standardise_backward = standardise_backward<T>;
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_norms<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  TAPEWIND_LEVEL::add_moment_kernels<BFloat16, Float16, float>(kernels);
  TAPEWIND_LEVEL::add_norm_kernels(kernels.float32);
  TAPEWIND_LEVEL::add_norm_kernels(kernels.float64);
}

}  // namespace tapewind::detail::cpu_backend
