// What the ops of `linalg` share: checks, and the way from tensors to stacks of matrices and back.
#pragma once

#include "ops/common/common.hpp"

namespace tapewind::detail {

// Both return the value, which is float32 or float64.
const Value& require_matrices(const char* op, const char* name, const Tensor& a);
const Value& require_squares(const char* op, const char* name, const Tensor& a);

// The axes before the last two, and those followed by others.
Shape batch_of(const Shape& matrices);
Shape followed_by(Shape batch, std::initializer_list<int64_t> sizes);

// The value with its first axes broadcast to `batch` and merged into one, as instructions take it.
// Its last `own_axes` stay.
ValueRef as_items(const Value& value, const Shape& batch, std::size_t own_axes = 2);

// A new tensor for an instruction to fill, as `items`.
struct Stacked {
  Stacked(const Shape& batch, std::initializer_list<int64_t> sizes, DType dtype, Device device);
  Stacked(const Shape& batch, std::initializer_list<int64_t> sizes, const Value& model)
      : Stacked(batch, sizes, model.dtype, model.device) {}

  Tensor tensor;
  ValueRef items;
};

// Runs a kind that takes one stack of matrices.
template <class... Results>
void factorise(const Operation& kind, const Value& a, const Results&... results) {
  const ValueRef items = as_items(a, batch_of(a.shape()));
  submit({kind, a.dtype}, std::array{Input(items)}, std::array{results.items.get()...});
}

// `matmul`, whatever Autocast says.
Tensor times(const Tensor& a, const Tensor& b);

// Bools [n, n]: whether the row is the column.
Tensor on_diagonal(const Tensor& squares);
// The symmetric matrices that have this lower triangle.
Tensor mirror_lower(const Tensor& squares);

// The right-hand side of a system with a, checked.
class RightHandSide {
 public:
  RightHandSide(const char* op, const char* name, const Tensor& a, const Tensor& b);

  // As matrices. Many that share one a stand side by side, and are then one system.
  const Tensor& columns() const { return columns_; }
  // Their solution, laid out as b was.
  Tensor restore(const Tensor& x) const;

 private:
  Tensor columns_;
  Shape batch_;
  bool is_vector_;
  bool is_side_by_side_ = false;
};

// The solution with a's upper triangle, for the rules of other ops. A zero pivot is no fault.
Tensor solve_upper(const Tensor& a, const Tensor& b);

}  // namespace tapewind::detail
