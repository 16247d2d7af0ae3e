// Sums and extremes, along rows and down columns.
#include "backends/cpu/kernels/folds.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

template <class T, class How>
[[gnu::flatten]] void reduce_rows(const T* x, int64_t row_stride, int64_t rows, int64_t columns,
                                  T* out) {
  for (int64_t row = 0; row < rows; ++row)
    out[row] = fold<T, How>(x + row * row_stride, columns)[0];
}

template <class T, class How>
[[gnu::flatten]] void reduce_columns(const T* x, int64_t row_stride, int64_t rows, int64_t columns,
                                     T* out) {
  constexpr int64_t most = SoftmaxBlock<T>::max_columns;
  PerColumn<T> totals;
  for (int64_t first = 0; first < columns; first += most) {
    const int64_t width = std::min(most, columns - first);
    fold_columns<T, How>(x + first, row_stride, rows, width, totals);
    std::memcpy(out + first, totals.data(), width * sizeof(T));
  }
}

template <class T>
void add_reduction_kernels(KernelsOf<T>& kernels) {
  kernels.sum = {reduce_rows<T, Sum<T>>, reduce_columns<T, Sum<T>>};
  kernels.max = {reduce_rows<T, Max<T>>, reduce_columns<T, Max<T>>};
  kernels.min = {reduce_rows<T, Min<T>>, reduce_columns<T, Min<T>>};
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_reductions<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  TAPEWIND_LEVEL::add_reduction_kernels(kernels.float32);
  TAPEWIND_LEVEL::add_reduction_kernels(kernels.float64);
  TAPEWIND_LEVEL::add_reduction_kernels(kernels.int64);
}

}  // namespace tapewind::detail::cpu_backend
