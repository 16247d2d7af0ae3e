// The steps of factorisations that are not products.
#include "backends/cpu/kernels/vector.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

// Calls body(vectors, position, count) for strips of four vectors, and then of one, of `count`
// elements. `vectors` is a constant.
template <class T, class Body>
void for_each_strip(int64_t length, Body body) {
  int64_t at = 0;
  for (; at + 4 * lanes<T> <= length; at += 4 * lanes<T>) {
    body(std::integral_constant<int, 4>(), at, lanes<T>);
  }
  for (; at < length; at += lanes<T>) {
    body(std::integral_constant<int, 1>(), at, std::min(lanes<T>, length - at));
  }
}

template <class T>
[[gnu::flatten]] void substitute(Matrix<const T> a, bool has_unit_diagonal, Matrix<T> x,
                                 int64_t rows, int64_t columns) {
  for_each_strip<T>(columns, [&]<int vectors>(std::integral_constant<int, vectors>, int64_t at,
                                              int64_t count) {
    using Strip = std::array<Vector<T>, vectors>;
    std::array<Strip, FactorKernels<T>::most_rows> solved;
    for (int64_t i = 0; i < rows; ++i) {
      Strip row;
      unroll<vectors>([&](int v) { row[v] = load<T>(x.at(i, 0) + at + v * lanes<T>, count); });
      for (int64_t j = 0; j < i; ++j) {
        const Vector<T> factor = splat(-*a.at(i, j));
        unroll<vectors>([&](int v) { row[v] = multiply_add(factor, solved[j][v], row[v]); });
      }
      if (!has_unit_diagonal) unroll<vectors>([&](int v) { row[v] /= *a.at(i, i); });
      unroll<vectors>([&](int v) { solved[i][v] = row[v]; });
    }
    for (int64_t i = 0; i < rows; ++i) {
      unroll<vectors>([&](int v) { store(x.at(i, 0) + at + v * lanes<T>, solved[i][v], count); });
    }
  });
}

// A few rows at a time, so that the prefetchers can follow them all.
template <class T>
[[gnu::flatten]] void add_weighted_rows(Matrix<const T> x, int64_t rows, int64_t columns,
                                        const T* weights, T scale, T* out) {
  constexpr int64_t band = 8;
  for (int64_t first = 0; first < rows; first += band) {
    for_each_strip<T>(
        columns, [&]<int vectors>(std::integral_constant<int, vectors>, int64_t at, int64_t count) {
          std::array<Vector<T>, vectors> sums{};
          for (int64_t i = first; i < std::min(rows, first + band); ++i) {
            const T* const row = x.at(i, 0) + at;
            unroll<vectors>([&](int v) {
              sums[v] = multiply_add(splat(weights[i]), load(row + v * lanes<T>, count), sums[v]);
            });
          }
          unroll<vectors>([&](int v) {
            T* const to = out + at + v * lanes<T>;
            store(to, multiply_add(splat(scale), sums[v], load<T>(to, count)), count);
          });
        });
  }
}

template <class T>
[[gnu::flatten]] void subtract_outer(Matrix<T> x, int64_t rows, int64_t columns, const T* weights,
                                     const T* vector) {
  for (int64_t i = 0; i < rows; ++i) {
    T* const row = x.at(i, 0);
    const Vector<T> factor = splat(-weights[i]);
    for_each_vector<T>(columns, [&](int64_t at, int64_t n) {
      store(row + at, multiply_add(factor, load(vector + at, n), load<T>(row + at, n)), n);
    });
  }
}

template <class T>
[[gnu::flatten]] T greatest_magnitude(const T* x, int64_t count) {
  Vector<T> greatest{};
  Vector<T> zeros{};
  for_each_vector<T>(count, [&](int64_t at, int64_t n) {
    const Vector<T> elements = load(x + at, n);
    greatest = larger(greatest, larger(elements, -elements));
    zeros += 0 * elements;
  });
  return eigen::predux_max(packet(greatest)) + sum_of_lanes(zeros);
}

template <class T>
[[gnu::flatten]] std::array<T, 2> sum_poles(const T* weights, const T* poles, int64_t count, T x) {
  Vector<T> sum{};
  Vector<T> slope{};
  for_each_vector<T>(count, [&](int64_t at, int64_t n) {
    const Vector<T> inverse = 1 / padded(load(poles + at, n) - x, n, T{1});
    const Vector<T> term = load(weights + at, n) * inverse;
    sum += term;
    slope = multiply_add(term, inverse, slope);
  });
  return {sum_of_lanes(sum), sum_of_lanes(slope)};
}

template <class T>
constexpr FactorKernels<T> factor_kernels{substitute<T>, add_weighted_rows<T>, subtract_outer<T>,
                                          greatest_magnitude<T>, sum_poles<T>};

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_factors<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  kernels.float32.factors = TAPEWIND_LEVEL::factor_kernels<float>;
  kernels.float64.factors = TAPEWIND_LEVEL::factor_kernels<double>;
}

}  // namespace tapewind::detail::cpu_backend
