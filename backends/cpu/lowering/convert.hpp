// From a DType to its C++ type, and from one type to another.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "backends/cpu/kernels/scalars.hpp"
#include "backends/cpu/kernels/table.hpp"
#include "core/instructions/instruction.hpp"
#include "core/support/scratch.hpp"

namespace tapewind::detail::cpu_backend {

// Each calls body(T()) with the type that `dtype` stands for.
template <class Body>
decltype(auto) with_floating_type(DType dtype, Body body) {
  return dtype == DType::float32 ? body(float{}) : body(double{});
}

template <class Body>
decltype(auto) with_compute_type(DType dtype, Body body) {
  return is_floating(dtype) ? with_floating_type(dtype, body) : body(int64_t{});
}

template <class Body>
decltype(auto) with_type(DType dtype, Body body) {
  if (dtype == DType::bfloat16) return body(BFloat16{});
  if (dtype == DType::float16) return body(Float16{});
  if (dtype >= DType::int64) return with_compute_type(dtype, body);
  if (dtype == DType::int32) return body(std::int32_t{});
  return dtype == DType::uint8 ? body(std::uint8_t{}) : body(bool{});
}

// Calls body(an unsigned integer as large as an element).
template <class Body>
void with_bits_of(DType dtype, Body body) {
  const std::size_t bytes = size_of(dtype);
  if (bytes == 1) return body(std::uint8_t{});
  if (bytes == 2) return body(std::uint16_t{});
  bytes == 4 ? body(std::uint32_t{}) : body(std::uint64_t{});
}

template <class T>
T read_as(const void* element, DType dtype) {
  const auto read = [&]<class From>(From value) {
    std::memcpy(&value, element, sizeof value);
    return convert<T>(value);
  };
  if (dtype == dtype_of<T>()) [[likely]] {
    return read(T{});
  }
  return with_type(dtype, read);
}

template <class T>
void write_as(void* element, DType dtype, T value) {
  const auto write = [&]<class To>(To) { *static_cast<To*>(element) = convert<To>(value); };
  if (dtype == dtype_of<T>()) [[likely]] {
    return write(T{});
  }
  with_type(dtype, write);
}

// A kernel takes longer to start on a shorter row than to run.
inline constexpr int64_t short_row = 8;

// Copies its first operand to `out`. Unlike other map kernels it takes any strides.
MapKernel converter(DType from, DType to);

template <class T>
Plane plane_of(Matrix<T> matrix) {
  return {const_cast<std::remove_const_t<T>*>(matrix.data), matrix.row_stride,
          matrix.column_stride};
}

template <class T>
void copy(Matrix<const T> from, Matrix<T> to, int64_t rows, int64_t columns) {
  const Plane source = plane_of(from);
  converter(dtype_of<T>(), dtype_of<T>())(source, source, source, plane_of(to), rows, columns);
}

// A matrix of any type, from one element of an array on.
inline Plane plane_at(const Operand& array, int64_t first, int64_t row_stride = 0,
                      int64_t column_stride = 1) {
  return {array.data<std::byte>() + first * static_cast<int64_t>(size_of(array.dtype)), row_stride,
          column_stride};
}

// Runs of a contiguous array's elements, as T. They pass through scratch if it has another type.
template <class T>
class Staged {
 public:
  Staged(const Operand& array, int64_t longest_run)
      : array_(array), room_(array.dtype == dtype_of<T>() ? 0 : longest_run) {}

  const T* read(int64_t first, int64_t count) const {
    if (room_.data() != nullptr) {
      convert_run(array_.dtype, dtype_of<T>())(plane_at(array_, first).data, room_.data(), count);
    }
    return place_for(first);
  }
  // What is put there reaches the array by `write`.
  T* place_for(int64_t first) const {
    return room_.data() != nullptr ? room_.data() : array_.data<T>() + first;
  }
  void write(int64_t first, int64_t count) const {
    if (room_.data() == nullptr) return;
    convert_run(dtype_of<T>(), array_.dtype)(room_.data(), plane_at(array_, first).data, count);
  }

 private:
  const Operand& array_;
  Scratch<T> room_;
};

// So many rows of this length fit the first-level cache, or else one.
constexpr int64_t rows_to_stage(int64_t length) { return 1 + 4095 / length; }

}  // namespace tapewind::detail::cpu_backend
