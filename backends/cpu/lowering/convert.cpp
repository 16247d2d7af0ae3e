#include "backends/cpu/lowering/convert.hpp"

#include <utility>

namespace tapewind::detail::cpu_backend {
namespace {

// Whether a vector kernel could take the copy, and did.
template <class T>
bool copy_in_vectors(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  if constexpr (compute_type(dtype_of<T>()) == dtype_of<T>()) {
    if (to.column_stride != 1) return false;
    if (from.column_stride <= 1) {
      kernels<T>().maps.copy(from, from, from, to, rows, columns);
      return true;
    }
    if (std::is_floating_point_v<T> && from.row_stride == 1) {
      const int64_t source_rows = columns;
      const int64_t source_columns = rows;
      kernels<T>().transpose(static_cast<const T*>(from.data), from.column_stride, source_rows,
                             source_columns, static_cast<T*>(to.data), to.row_stride);
      return true;
    }
  }
  return false;
}

template <class From, class To>
void convert_plane(const Plane& from, const Plane& /*unused*/, const Plane& /*unused*/,
                   const Plane& to, int64_t rows, int64_t columns) {
  if constexpr (std::is_same_v<From, To> && !Half<To>) {
    if (copy_in_vectors<To>(from, to, rows, columns)) return;
  }
  const ConvertKernel run = convert_run(dtype_for<From>, dtype_for<To>);
  const int64_t from_step = from.column_stride;
  const int64_t to_step = to.column_stride;
  if (from.row_stride == columns * from_step && to.row_stride == columns * to_step) {
    columns *= std::exchange(rows, 1);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const From* source = static_cast<const From*>(from.data) + row * from.row_stride;
    To* target = static_cast<To*>(to.data) + row * to.row_stride;
    if (from_step == 1 && to_step == 1 && columns >= 16) {
      run(source, target, columns);
    } else {
      for (int64_t i = 0; i < columns; ++i) {
        target[i * to_step] = convert<To>(source[i * from_step]);
      }
    }
  }
}

}  // namespace

MapKernel converter(DType from, DType to) {
  return with_type(from, [&]<class From>(From) {
    return with_type(to, []<class To>(To) -> MapKernel { return convert_plane<From, To>; });
  });
}

}  // namespace tapewind::detail::cpu_backend
