#include "tapewind/ops/indexing.hpp"

#include "ops/common.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// The two are each other's gradient. `indices` is int64, and has been checked.
Tensor scatter_add(const Tensor& values, std::uint8_t axis, const Tensor& indices,
                   const Shape& shape);

Tensor pick(const char* op, const Tensor& x, std::uint8_t axis, const Tensor& indices) {
  const Value& source = value_of(op, x);
  const Value& places = value_of(op, indices);
  if (source.shape()[axis] == 0 && places.numel() > 0) {
    fail("{}: every index is out of range, since axis {} of {} is empty", op, axis, source.shape());
  }
  ValueRef result = compute({Gather{axis}, compute_type(source.dtype)}, {source, places},
                            places.shape(), source.dtype, source.device);
  return record(op, std::move(result), {x, kept(indices)}, [axis](Backward& step) {
    return scatter_add(step.grad(), axis, step.input(1), step.input_shape(0));
  });
}

Tensor scatter_add(const Tensor& values, std::uint8_t axis, const Tensor& indices,
                   const Shape& shape) {
  constexpr const char* op = "scatter_add";
  const Value& added = value_of(op, values);
  ValueRef result = added.numel() == 0
                        ? filled(shape, 0, added.dtype, added.device)
                        : compute({ScatterAdd{axis}, added.dtype}, {added, value_of(op, indices)},
                                  shape, added.dtype, added.device);
  return record(op, std::move(result), {values, kept(indices)}, [axis](Backward& step) {
    return pick("gather", step.grad(), axis, step.input(1));
  });
}

Tensor checked_indices(const char* op, const Tensor& x, const Tensor& indices) {
  const Value& given = value_of(op, indices);
  if (given.dtype != DType::int64 && given.dtype != DType::int32) {
    fail("{}: indices is {}, but must be int64 or int32", op, given.dtype);
  }
  require_same_device(op, "the source", value_of(op, x), "indices", given);
  return indices.to(DType::int64);
}

Tensor pick_along(const char* op, const Tensor& x, std::size_t axis, const Tensor& indices) {
  const Tensor list = reshape(checked_indices(op, x, indices), {indices.numel()});
  const Value& listed = value_of(op, list);
  Shape shape = x.shape();
  shape[axis] = listed.numel();
  Strides strides{};
  strides[axis] = listed.layout.strides[0];
  return pick(op, x, static_cast<std::uint8_t>(axis),
              make_tensor(view_of(listed, {shape, strides})));
}

}  // namespace

Tensor gather(const Tensor& x, int64_t axis, const Tensor& indices) {
  const Tensor places = checked_indices("gather", x, indices);
  const Shape shape = x.shape();
  const Shape wanted = places.shape();
  if (shape.empty()) fail("gather: x has no axes");
  const std::size_t along = axis_index("gather", axis, shape);
  bool fits = wanted.size() == shape.size();
  for (std::size_t other = 0; fits && other < shape.size(); ++other) {
    fits = other == along || wanted[other] <= shape[other];
  }
  if (!fits) {
    fail(
        "gather: x is {} but indices is {}; they need as many axes, and only on axis {} may "
        "indices be longer",
        shape, wanted, axis);
  }
  return pick("gather", x, static_cast<std::uint8_t>(along), places);
}

Tensor index_select(const Tensor& x, int64_t axis, const Tensor& indices) {
  constexpr const char* op = "index_select";
  const Shape& shape = value_of(op, x).shape();
  if (shape.empty()) fail("{}: x has no axes", op);
  if (value_of(op, indices).rank() > 1) {
    fail("{}: indices is {}, but must have one axis", op, indices.shape());
  }
  return pick_along(op, x, axis_index(op, axis, shape), indices);
}

Tensor embedding(const Tensor& indices, const Tensor& weight) {
  constexpr const char* op = "embedding";
  if (value_of(op, weight).rank() != 2) {
    fail("{}: weight is {}, but must be [count, width]", op, weight.shape());
  }
  Shape shape = value_of(op, indices).shape();
  shape.push_back(weight.size(1));
  return reshape(pick_along(op, weight, 0, indices), shape);
}

}  // namespace tapewind
