#include "backends/cpu/lowering/convert.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/lowering/loop_nest.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

constexpr int64_t staged_elements = 512;

template <class T>
Matrix<T> elements_of(const Plane& plane) {
  return {static_cast<T*>(plane.data), plane.row_stride, plane.column_stride};
}

// The usual steps get loops that the compiler vectorises.
template <class T>
void move_line(const T* __restrict from, int64_t from_step, T* __restrict to, int64_t to_step,
               int64_t count) {
  const auto move = [=](auto source_step, auto target_step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) to[i * target_step] = from[i * source_step];
  };
  constexpr std::integral_constant<int64_t, 1> one;
  if (to_step != 1) return move(from_step, to_step);
  if (from_step == 0) return move(std::integral_constant<int64_t, 0>(), one);
  if (from_step == 1) return move(one, one);
  from_step == 2 ? move(std::integral_constant<int64_t, 2>(), one) : move(from_step, one);
}

// Short rows of adjacent elements, each as one element of `Size` bytes.
template <std::size_t Size, class T>
void move_rows(Matrix<T> from, Matrix<T> to, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) std::memcpy(to.at(row, 0), from.at(row, 0), Size);
}

// T is an unsigned integer as large as an element.
template <class T>
void move_plane(const Plane& source, const Plane& target, int64_t rows, int64_t columns) {
  const auto from = elements_of<T>(source);
  const auto to = elements_of<T>(target);
  if (from.data == to.data) return;
  if (columns >= 12 || rows <= columns) {
    for (int64_t row = 0; row < rows; ++row) {
      move_line<T>(from.at(row, 0), from.column_stride, to.at(row, 0), to.column_stride, columns);
    }
    return;
  }
  const int64_t row_bytes =
      from.column_stride == 1 && to.column_stride == 1 ? columns * int64_t{sizeof(T)} : 0;
  if (row_bytes == 8) return move_rows<8>(from, to, rows);
  if (row_bytes == 16) return move_rows<16>(from, to, rows);
  if (row_bytes == 32) return move_rows<32>(from, to, rows);
  for_each_piece(rows, staged_elements / 4, [&](Range some) {
    for (int64_t column = 0; column < columns; ++column) {
      move_line<T>(from.at(some.begin, column), from.row_stride, to.at(some.begin, column),
                   to.row_stride, some.size());
    }
  });
}

void move_plane(DType dtype, const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  with_bits_of(dtype, [&]<class T>(T) { move_plane<T>(from, to, rows, columns); });
}

// Whether a vector kernel could take the copy, and did.
template <class T>
bool copy_in_vectors(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  if constexpr (compute_type(dtype_of<T>()) == dtype_of<T>()) {
    if (to.column_stride != 1) return false;
    if (from.column_stride <= 1 && (columns >= short_row || rows <= columns)) {
      kernels<T>().maps.copy(from, from, from, to, rows, columns);
      return true;
    }
    if (std::is_floating_point_v<T> && from.row_stride == 1 && from.column_stride > 1) {
      const int64_t source_rows = columns;
      const int64_t source_columns = rows;
      kernels<T>().transpose(static_cast<const T*>(from.data), from.column_stride, source_rows,
                             source_columns, static_cast<T*>(to.data), to.row_stride);
      return true;
    }
  }
  return false;
}

// Conversion kernels take runs, so whatever has gaps passes through a small dense block.
void convert_in_blocks(Stream from, Stream to, int64_t rows, int64_t columns) {
  const ConvertKernel run = convert_run(from.dtype, to.dtype);
  const bool is_direct = from.plane.column_stride == 1 && to.plane.column_stride == 1;
  const int64_t width = is_direct ? columns : std::min(columns, staged_elements);
  const int64_t height =
      is_direct && columns >= 32 ? 1 : std::max<int64_t>(staged_elements / width, 1);
  alignas(pool::alignment) std::array<std::array<std::uint64_t, staged_elements>, 2> room;
  for_each_piece(rows, height, [&](Range down) {
    for_each_piece(columns, width, [&](Range across) {
      const auto place = [&](const Stream& stream, void* spare) {
        const Plane own = stream.from(down.begin, across.begin);
        const bool is_run =
            own.column_stride == 1 && (down.size() == 1 || own.row_stride == across.size());
        return std::pair(own, is_run ? own : Plane{spare, across.size(), 1});
      };
      const auto [source, read] = place(from, room[0].data());
      const auto [target, written] = place(to, room[1].data());
      move_plane(from.dtype, source, read, down.size(), across.size());
      run(read.data, written.data, down.size() * across.size());
      move_plane(to.dtype, written, target, down.size(), across.size());
    });
  });
}

template <class From, class To>
void convert_plane(const Plane& from, const Plane& /*unused*/, const Plane& /*unused*/,
                   const Plane& to, int64_t rows, int64_t columns) {
  if (from.row_stride == columns * from.column_stride &&
      to.row_stride == columns * to.column_stride) {
    columns *= std::exchange(rows, 1);
  }
  if constexpr (!std::is_same_v<From, To>) {
    convert_in_blocks({from, dtype_for<From>, sizeof(From), false},
                      {to, dtype_for<To>, sizeof(To), false}, rows, columns);
  } else {
    if constexpr (!Half<To>) {
      if (copy_in_vectors<To>(from, to, rows, columns)) return;
    }
    move_plane(dtype_for<To>, from, to, rows, columns);
  }
}

}  // namespace

MapKernel converter(DType from, DType to) {
  return with_type(from, [&]<class From>(From) {
    return with_type(to, []<class To>(To) -> MapKernel { return convert_plane<From, To>; });
  });
}

}  // namespace tapewind::detail::cpu_backend
