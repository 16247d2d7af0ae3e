#pragma once

#include <concepts>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tapewind/device.hpp"
#include "tapewind/dtype.hpp"
#include "tapewind/error.hpp"
#include "tapewind/shape.hpp"

namespace tapewind {

class Tensor;

namespace detail {

class Place;
struct Subscript;
struct Variable;
struct TensorAccess;

// The C++ type that has the bytes of dtype_of<T>().
template <class T>
using Stored = std::conditional_t<
    std::floating_point<T>, std::conditional_t<dtype_of<T>() == DType::float32, float, double>,
    std::conditional_t<size_of(dtype_of<T>()) == 1, std::uint8_t,
                       std::conditional_t<dtype_of<T>() == DType::int32, std::int32_t, int64_t>>>;

[[noreturn]] void refuse_vector(std::size_t bytes);

// `count` zeros, or OutOfMemory.
template <class T>
std::vector<T> vector_of(int64_t count) {
  try {
    return std::vector<T>(static_cast<std::size_t>(count));
  } catch (const std::exception&) {  // bad_alloc or length_error
    refuse_vector(static_cast<std::size_t>(count) * sizeof(T));
  }
}

// An integer type such as short holds less than the type that stores it.
template <class T>
T from_stored(const char* caller, Stored<T> element) {
  const auto narrowed = static_cast<T>(element);
  if constexpr (std::integral<T>) {
    if (std::cmp_not_equal(+narrowed, element)) {
      throw Error(std::string(caller) + ": " + std::to_string(element) +
                  " does not fit in the type asked for");
    }
  }
  return narrowed;
}

}  // namespace detail

/// An argument that may be a tensor or a plain number. It only refers to the tensor.
class TensorOrNumber {
 public:
  template <std::convertible_to<const Tensor&> T>
  TensorOrNumber(const T& tensor) : tensor_(&static_cast<const Tensor&>(tensor)) {}
  template <std::convertible_to<Number> T>
  TensorOrNumber(T number) : number_(number) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Number number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  Number number_;
};

/// For the functions that make tensors: `tw::zeros({2, 3}, {.device = tw::cuda()})`.
struct TensorOptions {
  std::optional<DType> dtype{};  ///< Unset: the type of the data given, else float32.
  Device device{};               ///< The CPU by default.
  bool requires_grad = false;    ///< For floating-point types only.
};

struct BackwardOptions {
  bool retain_graph = false;  ///< Keep what the ops saved, for another backward pass.
  bool create_graph = false;  ///< Record the pass, for higher derivatives. Implies retain_graph.
  bool allow_unused = false;  ///< In `grad`, an input that is not used gets an undefined gradient.
};

/// Python's `start:stop:step`. Negative bounds count from the end, and those outside are clamped.
struct Slice {
  std::optional<int64_t> start{}, stop{};
  int64_t step = 1;  ///< It may be negative.
};
/// Python's `None` and `...`, as indices.
inline constexpr struct NewAxis {
} new_axis;
inline constexpr struct Ellipsis {
} ellipsis;

/// A handle to a variable: a value, and its place on the tape. Copies of the handle name the same
/// variable; every op returns a new one. A value never changes once made, so `assign` and `+=` are
/// seen through the variable's handles, and never through its views or by an earlier forward pass.
class Tensor {
 public:
  /// Undefined: stands for "none" in optional arguments.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept;
  Tensor(Tensor&& other) noexcept : variable_(std::exchange(other.variable_, nullptr)) {}
  /// Rebinds this handle. It needs an lvalue, since `x[0] = y` could not reach `x`: for that, see
  /// `at`.
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(variable_, other.variable_);
    return *this;
  }
  ~Tensor() {
    if (variable_ != nullptr) release();
  }

  /// False once moved from, too. Reading anything else from such a tensor is an error.
  bool defined() const { return variable_ != nullptr; }
  Shape shape() const;
  int64_t size(int64_t axis) const;  ///< A negative axis counts from the end.
  int64_t ndim() const;              ///< The number of axes; 0 for a scalar.
  int64_t numel() const;             ///< The number of elements.
  DType dtype() const;
  Device device() const;
  TensorOptions options() const { return {dtype(), device()}; }  ///< Its type and device.

  /// Both are differentiable, and copy nothing if there is nothing to change. A change of type does
  /// not check that the values fit.
  Tensor to(Device device) const;
  Tensor to(DType dtype) const;

  /// The one element, converted to `T`. Waits for the device. It is an error if there is not
  /// exactly one, or if `T` is an integer type that cannot hold it.
  template <class T>
  T item() const {
    detail::Stored<T> element{};
    read("item", dtype_of<T>(), &element, 1);
    return detail::from_stored<T>("item", element);
  }

  /// All elements in row-major order, converted as by `item`. Waits for the device.
  template <class T>
  std::vector<T> to_vector() const {
    auto elements = detail::vector_of<detail::Stored<T>>(numel());
    read("to_vector", dtype_of<T>(), elements.data(), numel());
    if constexpr (std::same_as<T, detail::Stored<T>>) {
      return elements;
    } else {
      auto converted = detail::vector_of<T>(numel());
      for (std::size_t i = 0; i < elements.size(); ++i) {
        converted[i] = detail::from_stored<T>("to_vector", elements[i]);
      }
      return converted;
    }
  }

  /// `select(*this, 0, index)`. A negative index counts from the end, and a fraction is an error.
  Tensor operator[](int64_t index) const;
  template <std::floating_point T>
  Tensor operator[](T index) const {
    return (*this)[detail::whole_number("operator[]", static_cast<double>(index))];
  }

  /// The last two axes swapped: the transpose of each matrix.
  Tensor mT() const;  // NOLINT(readability-identifier-naming): NumPy's and PyTorch's name

  /// NumPy's `x[index...]`. Each is an integer, a Slice, `new_axis`, `ellipsis`, or a tensor of
  /// integers or bools. A mask of bools waits for the device, since it decides the result's shape.
  template <class... Index>
  Tensor operator()(const Index&... index) const {
    return indexed({index...});
  }
  /// The same elements, to write to: `x.at(t, Slice{}) = row`, or `+=` and the like. As `x += y`
  /// does, that gives the variable a new value, and is recorded. With no tensor among the indices
  /// it copies a slice and not the whole, unless something such as a view holds the old value.
  template <class... Index>
  detail::Place at(const Index&... index) &;

  /// Whether it is on the tape: a leaf that collects gradients, or a recorded result of one.
  bool requires_grad() const;
  /// Makes a floating-point leaf collect gradients, or stop doing so. A *leaf* is a tensor that is
  /// not the result of a recorded op; changing any other is an error.
  Tensor& set_requires_grad(bool on = true);
  /// The same value, off the tape.
  Tensor detach() const;
  /// Undefined until a backward pass reaches this leaf.
  Tensor grad() const;
  /// It must have this tensor's shape, type and device. An undefined one is `zero_grad()`.
  void set_grad(const Tensor& gradient);
  /// Makes `grad()` undefined again.
  void zero_grad();

  /// Adds this one-element tensor's gradient to the `grad()` of every leaf that it came from, and
  /// frees what the ops saved. It is an error if this is off the tape, or needs what an earlier
  /// pass has freed.
  void backward(BackwardOptions options = {}) const;
  /// The same for any shape, given the gradient that flows into this tensor, shaped like it.
  void backward(const Tensor& upstream, BackwardOptions options = {}) const;

  /// Gives a leaf a new value of the same shape, converted to its type and device. Not recorded.
  /// Like every update, it is held back if an index out of range has yet to be thrown.
  void assign(const Tensor& value) &;
  /// Recorded, and keep the variable's shape and type: `other` must broadcast to it, and the result
  /// of an integer tensor must be an integer. A leaf that requires a gradient can only be updated
  /// under `NoGrad`. The storage is reused if nothing else holds the old value.
  Tensor& operator+=(TensorOrNumber other) &;
  Tensor& operator-=(TensorOrNumber other) &;
  Tensor& operator*=(TensorOrNumber other) &;
  Tensor& operator/=(TensorOrNumber other) &;

 private:
  friend detail::TensorAccess;
  void release() noexcept;
  Tensor indexed(std::initializer_list<detail::Subscript> subscripts) const;
  void read(const char* caller, DType dtype, void* elements, int64_t count) const;

  detail::Variable* variable_ = nullptr;
};

using Tensors = std::vector<Tensor>;

namespace detail {

// One argument of Tensor::operator().
struct Subscript {
  enum class Kind { integer, slice, new_axis, ellipsis, tensor };

  template <std::convertible_to<Integer> T>
  Subscript(T index) : kind(Kind::integer), position(Integer(index).value) {
    static_assert(!std::same_as<T, bool>, "a bool is no index; a mask is a tensor of them");
  }
  template <std::floating_point T>
  Subscript(T index) : Subscript(whole_number("index", static_cast<double>(index))) {}
  Subscript(const Slice& slice) : kind(Kind::slice), slice(slice) {}
  Subscript(NewAxis /*tag*/) : kind(Kind::new_axis) {}
  Subscript(Ellipsis /*tag*/) : kind(Kind::ellipsis) {}
  Subscript(Tensor indices) : kind(Kind::tensor), indices(std::move(indices)) {}

  Kind kind;
  int64_t position = 0;
  Slice slice;
  Tensor indices;
};

// What Tensor::at gives. A value broadcasts to the elements, and `=` converts it to their type.
class [[nodiscard]] Place {
 public:
  Place(Tensor& whole, std::initializer_list<Subscript> subscripts)
      : whole_(whole), subscripts_(subscripts) {}
  Place(const Place&) = delete;

  void operator=(const Place& other) &&;
  void operator=(TensorOrNumber value) &&;
  void operator+=(TensorOrNumber value) &&;
  void operator-=(TensorOrNumber value) &&;
  void operator*=(TensorOrNumber value) &&;
  void operator/=(TensorOrNumber value) &&;

 private:
  Tensor& whole_;
  std::vector<Subscript> subscripts_;
};

}  // namespace detail

template <class... Index>
detail::Place Tensor::at(const Index&... index) & {
  return {*this, {index...}};
}

/// The values, with the middle of long axes left out, then shape, type and device.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace tapewind
