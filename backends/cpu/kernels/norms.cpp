// Standardising one row, and the gradient of that.
#include "backends/cpu/kernels/folds.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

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
  TAPEWIND_LEVEL::add_norm_kernels(kernels.float32);
  TAPEWIND_LEVEL::add_norm_kernels(kernels.float64);
}

}  // namespace tapewind::detail::cpu_backend
