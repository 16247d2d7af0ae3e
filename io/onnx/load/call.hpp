// What operators are written with.
#pragma once

#include <limits>

#include "core/instructions/layout.hpp"
#include "core/support/fail.hpp"
#include "io/onnx/load/machine.hpp"
#include "io/onnx/load/operator.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/indexing.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind::detail::onnx::loading {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr int64_t to_the_end = std::numeric_limits<int64_t>::max();

// A node that is being run. Numbers name its inputs and outputs, and words its attributes.
class Call {
 public:
  Call(Machine& machine, const Node& node, bool is_on_host)
      : machine(machine), node(node), is_on_host_(is_on_host) {}

  bool has(std::size_t input) const;
  const Datum& datum(std::size_t input) const;
  // Where the node runs.
  Tensor placed(const Datum& datum) const;
  Tensor operator[](std::size_t input) const { return placed(datum(input)); }
  Tensor optional(std::size_t input) const { return has(input) ? (*this)[input] : Tensor(); }
  Tensors all_inputs() const;

  // These read an input on the host.
  Integers integers(std::size_t input) const;
  std::vector<double> reals(std::size_t input) const;
  int64_t integer(std::size_t input, int64_t otherwise = 0) const;
  double real(std::size_t input, double otherwise = 0) const;

  bool has(std::string_view name) const { return node.attribute(name) != nullptr; }
  int64_t integer(std::string_view name, int64_t otherwise = 0) const;
  double real(std::string_view name, double otherwise) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  Integers integers(std::string_view name) const;
  // An attribute that became an input in a later operator set.
  Integers integers(std::string_view name, std::size_t input) const;
  // One of `choices`, by default the first.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  DType dtype(std::string_view name, DType otherwise) const;
  // The attribute "axis" of x, counted from the front.
  int64_t axis(const Tensor& x, int64_t otherwise) const;

  // For a new tensor.
  TensorOptions options(DType dtype) const;
  bool wants(std::size_t output) const;
  void give(std::size_t output, Tensor tensor) { give(output, {std::move(tensor), is_on_host_}); }
  void give(std::size_t output, Datum datum);

  Machine& machine;
  const Node& node;

 private:
  bool is_on_host_;
};

// One of `rank` axes, counted from the front.
int64_t from_front(int64_t axis, int64_t rank);
// All of them if the list is empty.
Integers axes_or_all(Integers axes, int64_t rank);
// Axes `first` up to `last`.
Shape part_of(const Shape& shape, int64_t first, int64_t last = to_the_end);
Shape joined(Shape front, const Shape& back);
int64_t count_of(const Shape& shape);
// A list, shaped so as to broadcast along one of `rank` axes.
Tensor laid_along(const Tensor& list, int64_t axis, int64_t rank);
// 0, 1, 2 and so on along one of x's axes, likewise.
Tensor positions_along(const Tensor& x, int64_t axis);
// Integers as float64, for ops that take only floating point.
Tensor as_real(const Tensor& x);
Tensor padded_along(const Tensor& x, int64_t axis, int64_t before, int64_t after, Number value = 0);
void require_count(const char* what, std::size_t count, std::size_t wanted);
void require_rank(const char* what, const Tensor& x, int64_t least, int64_t most = max_rank);
// For a size or a step that is multiplied or divided by.
int64_t within(const char* what, int64_t number, int64_t least, int64_t most = 1 << 30);

}  // namespace tapewind::detail::onnx::loading
