#include "ops/linalg/matrices.hpp"

#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/linalg.hpp"
#include "tapewind/ops/shaping.hpp"
#include "tapewind/precision.hpp"

namespace tapewind::detail {
namespace {

Tensor positions_along(const Tensor& squares) {
  return arange(squares.size(-1), {compute_type(squares.dtype()), squares.device()});
}

}  // namespace

const Value& require_matrices(const char* op, const char* name, const Tensor& a) {
  const Value& value = value_of(op, a);
  if (value.rank() < 2) fail("{}: {} is {}, but needs two axes", op, name, value.shape());
  if (value.dtype != DType::float32 && value.dtype != DType::float64) {
    fail("{}: {} is {}, but must be float32 or float64", op, name, value.dtype);
  }
  return value;
}

const Value& require_squares(const char* op, const char* name, const Tensor& a) {
  const Value& value = require_matrices(op, name, a);
  if (a.size(-2) != a.size(-1)) fail("{}: {} is {}, but must be square", op, name, value.shape());
  return value;
}

Shape batch_of(const Shape& matrices) {
  Shape batch;
  for (std::size_t axis = 0; axis + 2 < matrices.size(); ++axis) batch.push_back(matrices[axis]);
  return batch;
}

Shape followed_by(Shape batch, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) batch.push_back(size);
  return batch;
}

ValueRef as_items(const Value& value, const Shape& batch, std::size_t own_axes) {
  Shape whole = batch;
  Shape items{Layout(batch).numel};
  for (std::size_t axis = value.rank() - own_axes; axis < value.rank(); ++axis) {
    whole.push_back(value.shape()[axis]);
    items.push_back(value.shape()[axis]);
  }
  if (items == value.shape()) return share(value);
  const Layout spread(whole, broadcast_strides(value.layout, whole.size()));
  if (const std::optional<Layout> merged = reshaped(spread, items)) return view_of(value, *merged);
  return view_of(*contiguous(*view_of(value, spread)), Layout(items));
}

Stacked::Stacked(const Shape& batch, std::initializer_list<int64_t> sizes, DType dtype,
                 Device device) {
  ValueRef whole = new_value(followed_by(batch, sizes), dtype, device);
  items = batch.size() == 1
              ? whole
              : view_of(*whole, *type_of(followed_by({Layout(batch).numel}, sizes), dtype, device));
  tensor = make_tensor(std::move(whole));
}

Tensor times(const Tensor& a, const Tensor& b) {
  const Autocast suspended(DType::float32);
  return matmul(a, b);
}

Tensor on_diagonal(const Tensor& squares) {
  const Tensor columns = positions_along(squares);
  return eq(unsqueeze(columns, 1), columns);
}

Tensor mirror_lower(const Tensor& squares) {
  const Tensor columns = positions_along(squares);
  return where(unsqueeze(columns, 1) >= columns, squares, squares.mT());
}

RightHandSide::RightHandSide(const char* op, const char* name, const Tensor& a, const Tensor& b) {
  const Shape& left = value_of(op, a).shape();
  const Shape& right = value_of(op, b).shape();
  require_alike(op, name, value_of(op, a), "b", value_of(op, b));
  const int64_t rows = a.size(-2);
  is_vector_ = right.size() == 1 || right == followed_by(batch_of(left), {rows});
  if (right.empty() || b.size(is_vector_ ? -1 : -2) != rows) {
    fail("{}: {} is {} but b is {}; b must be [..., {}, k] or [{}]", op, name, left, right, rows,
         rows);
  }
  columns_ = is_vector_ ? unsqueeze(b, -1) : b;
  const std::optional<Shape> batch = broadcast(batch_of(left), batch_of(columns_.shape()));
  if (!batch) {
    fail("{}: {} is {} but b is {}; the axes before the last two do not broadcast", op, name, left,
         right);
  }
  batch_ = *batch;
  const int64_t count = Layout(batch_).numel;
  is_side_by_side_ = count > 1 && Layout(batch_of(left)).numel == 1;
  if (!is_side_by_side_) return;
  columns_ = reshape(columns_.mT(), {count * columns_.size(-1), rows}).mT();
}

Tensor RightHandSide::restore(const Tensor& x) const {
  if (!is_side_by_side_) return is_vector_ ? squeeze(x, -1) : x;
  const int64_t width = x.size(-1) / Layout(batch_).numel;
  return reshape(x.mT(), followed_by(batch_, {width, x.size(-2)})).mT();
}

}  // namespace tapewind::detail
