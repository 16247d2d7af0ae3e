// Distances in register tiles, as a product is made, but from differences.
#include "backends/cpu/kernels/math.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

// For the few whose squares leave the range: they are measured in the greatest difference.
template <class T>
[[gnu::noinline, gnu::flatten]] T scaled_distance(const T* a, const T* b, int64_t width) {
  T unit = 0;
  for (int64_t k = 0; k < width; ++k) unit = std::max(unit, std::abs(a[k] - b[k]));
  if (unit == 0 || std::isinf(unit)) return unit;
  T squares = 0;
  for (int64_t k = 0; k < width; ++k) squares += (a[k] - b[k]) / unit * ((a[k] - b[k]) / unit);
  return unit * std::sqrt(squares);
}

template <class T>
[[gnu::flatten]] void measure_distances(const DistanceBlock<T>& block) {
  using V = Vector<T>;
  using Limits = std::numeric_limits<T>;
  constexpr int rows = 4;
  constexpr int vectors = DistanceBlock<T>::panel_vectors;
  const auto [m, n, width, a, b, panels, out, out_row_stride] = block;
  for (int64_t top = 0; top < m; top += rows) {
    std::array<const T*, rows> points;
    for (int i = 0; i < rows; ++i) points[i] = a + std::min(top + i, m - 1) * width;
    const T* panel = panels;
    for (int64_t left = 0; left < n; left += vectors * lanes<T>) {
      std::array<V, rows * vectors> squares{};
      for (int64_t k = 0; k < width; ++k, panel += vectors * lanes<T>) {
        unroll<rows * vectors>([&](int i) {
          const V gap = points[i / vectors][k] - load(panel + i % vectors * lanes<T>);
          squares[i] = multiply_add(gap, gap, squares[i]);
        });
      }
      // A copy, so that the loop above keeps its sums in registers.
      const std::array sums = squares;
      for (int i = 0; i < rows * vectors; ++i) {
        const int64_t row = top + i / vectors;
        const int64_t column = left + i % vectors * lanes<T>;
        if (row >= m || column >= n) continue;
        T* const to = out + row * out_row_stride + column;
        store(to, sqrt(sums[i]), std::min(lanes<T>, n - column));
        const auto is_lost =
            (sums[i] < Limits::min() / Limits::epsilon()) | (sums[i] > Limits::max());
        for (auto bits = nonzero_lanes(is_lost ? V{} + 1 : V{}); bits != 0; bits &= bits - 1) {
          const int lane = __builtin_ctzll(bits);
          to[lane] = scaled_distance(a + row * width, b + (column + lane) * width, width);
        }
      }
    }
  }
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_distances<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  kernels.float32.distances = TAPEWIND_LEVEL::measure_distances<float>;
  kernels.float64.distances = TAPEWIND_LEVEL::measure_distances<double>;
}

}  // namespace tapewind::detail::cpu_backend
