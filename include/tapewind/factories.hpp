/// Making tensors from data, constants and random numbers. Each is a leaf; unless the options or a
/// comment say otherwise, it is float32, on the CPU, and needs no gradient. A negative size is an
/// error, and so is a value that an integer type cannot hold.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

#include "tapewind/tensor.hpp"

namespace tapewind {
namespace detail {

Tensor copy_elements(const void* first, std::size_t count, DType dtype, const Shape& shape,
                     TensorOptions options);

template <class Range>
Tensor copy_range(const Range& values, const Shape& shape, TensorOptions options) {
  using T = typename Range::value_type;
  if constexpr (std::same_as<T, Stored<T>>) {
    return copy_elements(std::data(values), values.size(), dtype_of<T>(), shape, options);
  } else {
    const std::vector<Stored<T>> stored(values.begin(), values.end());
    return copy_elements(stored.data(), stored.size(), dtype_of<T>(), shape, options);
  }
}

}  // namespace detail

/// These copy their values, which are row-major, and keep their type: `double` gives float64. The
/// values must fill the shape, of which one size may be -1.
template <class T>
Tensor tensor(const std::vector<T>& values, const Shape& shape, TensorOptions options = {}) {
  return detail::copy_range(values, shape, options);
}

template <class T, std::size_t Extent>
Tensor tensor(std::span<T, Extent> values, const Shape& shape, TensorOptions options = {}) {
  return detail::copy_range(values, shape, options);
}

/// Literals in braces become float32, int64 or bool unless the options say otherwise.
template <class T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape, TensorOptions options = {}) {
  if (!options.dtype && !std::same_as<T, bool>) {
    options.dtype = std::floating_point<T> ? DType::float32 : DType::int64;
  }
  return detail::copy_range(values, shape, options);
}

namespace detail {

// Values with no shape. Since they need converting, `tensor(values, {})` takes `{}` for a shape.
struct Listed {
  template <class T>
  Listed(const std::vector<T>& values)
      : make([&values](TensorOptions options) { return tensor(values, {-1}, options); }) {}
  template <class T, std::size_t Extent>
  Listed(std::span<T, Extent> values)
      : make([values](TensorOptions options) { return tensor(values, {-1}, options); }) {}
  template <class T>
  Listed(std::initializer_list<T> values)
      : make([values](TensorOptions options) { return tensor(values, {-1}, options); }) {}

  std::function<Tensor(TensorOptions)> make;
};

}  // namespace detail

/// With no shape, any of those gives one axis: `tensor(samples)`, `tensor({1, 2, 3})`.
inline Tensor tensor(const detail::Listed& values, TensorOptions options = {}) {
  return values.make(options);
}

/// `full({}, value)`
Tensor scalar(Number value, TensorOptions options = {});
Tensor zeros(const Shape& shape, TensorOptions options = {});
Tensor ones(const Shape& shape, TensorOptions options = {});
/// Its type does not follow the value's: `full({2}, 1)` is float32.
Tensor full(const Shape& shape, Number value, TensorOptions options = {});

/// With the shape, type and device of `model`.
Tensor zeros_like(const Tensor& model);
Tensor ones_like(const Tensor& model);
Tensor full_like(const Tensor& model, Number value);

/// start, start + step, ... before stop; empty if the step leads away from it. Unless told, it is
/// int64 if all three are integers. A step of 0 is an error.
Tensor arange(Number start, Number stop, Number step = 1, TensorOptions options = {});
/// From 0, in steps of 1.
Tensor arange(Number stop, TensorOptions options = {});
/// `count` numbers, evenly spaced, from exactly `first` to exactly `last`.
Tensor linspace(double first, double last, int64_t count, TensorOptions options = {});
/// The identity matrix, [size, size].
Tensor eye(int64_t size, TensorOptions options = {});

/// Restarts `default_generator()`. A seed gives the same draws on every device and at any thread
/// count, normal ones up to rounding. Until this is called the seed is 0.
void manual_seed(std::uint64_t seed);
/// Uniform in [0, 1). This and `randn` give floating-point types only.
Tensor rand(const Shape& shape, TensorOptions options = {});
/// Standard normal.
Tensor randn(const Shape& shape, TensorOptions options = {});
/// With the shape, type and device of `model`.
Tensor rand_like(const Tensor& model);
Tensor randn_like(const Tensor& model);
/// Uniform in [low, high), which must not be empty; int64 unless told.
Tensor randint(int64_t low, int64_t high, const Shape& shape, TensorOptions options = {});
/// 0 to count - 1 in random order; int64 unless told.
Tensor randperm(int64_t count, TensorOptions options = {});

/// In place of a shape, a number is the size of the only axis: `zeros(3)`.
Tensor zeros(std::integral auto size, TensorOptions options = {}) {
  return zeros(Shape{size}, options);
}
Tensor ones(std::integral auto size, TensorOptions options = {}) {
  return ones(Shape{size}, options);
}
Tensor full(std::integral auto size, Number value, TensorOptions options = {}) {
  return full(Shape{size}, value, options);
}
Tensor rand(std::integral auto size, TensorOptions options = {}) {
  return rand(Shape{size}, options);
}
Tensor randn(std::integral auto size, TensorOptions options = {}) {
  return randn(Shape{size}, options);
}
Tensor randint(int64_t low, int64_t high, std::integral auto size, TensorOptions options = {}) {
  return randint(low, high, Shape{size}, options);
}

/// Draws `count` positions from each row of `weights`, which is [classes] or [rows, classes] and
/// need not sum to 1. The result is int64, with `count` in place of `classes`. It waits for the
/// device, since a negative or non-finite weight is an error, and so is a row with too few above 0.
Tensor multinomial(const Tensor& weights, int64_t count = 1, bool replacement = false);

}  // namespace tapewind
