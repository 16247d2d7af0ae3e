#include "tapewind/ops/indexing.hpp"

#include "ops/common/precision.hpp"
#include "ops/shaping/indexing.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

void require_somewhere_to_point(const char* op, const Shape& shape, std::uint8_t axis,
                                int64_t index_count) {
  if (shape[axis] != 0 || index_count == 0) return;
  fail("{}: every index is out of range, since axis {} of {} is empty", op, axis, shape);
}

// `indices` is int64, and has been checked.
Tensor pick(const char* op, const Tensor& x, std::uint8_t axis, const Tensor& indices) {
  const Value& source = value_of(op, x);
  const Value& places = value_of(op, indices);
  require_somewhere_to_point(op, source.shape(), axis, places.numel());
  ValueRef result = compute({Gather{axis}, compute_type(source.dtype)}, {source, places},
                            places.shape(), source.dtype, source.device);
  return record(op, std::move(result), {x, kept(indices)}, [axis](Backward& step) {
    return scatter_into_zeros(step.grad(), axis, step.input(1), step.input_shape(0));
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

// A list of indices, repeated along the other axes of x.
Tensor spread_along(const char* op, const Tensor& x, std::size_t axis, const Tensor& indices) {
  const Tensor list = reshape(checked_indices(op, x, indices), {indices.numel()});
  const Value& listed = value_of(op, list);
  Shape shape = x.shape();
  shape[axis] = listed.numel();
  Strides strides{};
  strides[axis] = listed.layout.strides[0];
  return make_tensor(view_of(listed, {shape, strides}));
}

Tensor pick_along(const char* op, const Tensor& x, std::size_t axis, const Tensor& indices) {
  return pick(op, x, static_cast<std::uint8_t>(axis), spread_along(op, x, axis, indices));
}

// The axis, for an op that has an index for each element.
std::uint8_t axis_for_elements(const char* op, const Tensor& x, int64_t axis, const Shape& wanted) {
  const Shape shape = x.shape();
  if (shape.empty()) fail("{}: x has no axes", op);
  const std::size_t along = axis_index(op, axis, shape);
  bool fits = wanted.size() == shape.size();
  for (std::size_t other = 0; fits && other < shape.size(); ++other) {
    fits = other == along || wanted[other] <= shape[other];
  }
  if (!fits) {
    fail(
        "{}: x is {} but indices is {}; they need as many axes, and only on axis {} may "
        "indices be longer",
        op, shape, wanted, axis);
  }
  return static_cast<std::uint8_t>(along);
}

// Likewise, for an op that has a list of them.
std::uint8_t axis_for_list(const char* op, const Tensor& x, int64_t axis, const Tensor& indices) {
  const Shape& shape = value_of(op, x).shape();
  if (shape.empty()) fail("{}: x has no axes", op);
  if (value_of(op, indices).rank() > 1) {
    fail("{}: indices is {}, but must have one axis", op, indices.shape());
  }
  return static_cast<std::uint8_t>(axis_index(op, axis, shape));
}

// `base` is undefined for zeros.
Tensor added_at(const Tensor& base, const Shape& shape, std::uint8_t axis, const Tensor& places,
                const Tensor& values) {
  constexpr const char* op = "scatter_add";
  const Value& added = value_of(op, values);
  ValueRef result = value_or_null(base);
  if (added.numel() != 0) {
    result = compute({ScatterAdd{axis}, added.dtype},
                     {added, value_of(op, places), result ? Input(result) : Input(0)}, shape,
                     added.dtype, added.device);
  } else if (!result) {
    result = filled(shape, 0, added.dtype, added.device);
  }
  return record(op, std::move(result), {values, kept(places), base}, [axis](Backward& step) {
    if (step.needs(0)) step.give(0, pick("gather", step.grad(), axis, step.input(1)));
    if (step.needs(2)) step.give(2, step.grad());
  });
}

// As in PyTorch, each value gets the gradient of its place, even if a later one replaced it.
Tensor placed_at(const Tensor& base, std::uint8_t axis, const Tensor& places,
                 const Tensor& values) {
  constexpr const char* op = "scatter";
  const Value& old = value_of(op, base);
  ValueRef result = values.numel() == 0
                        ? share(old)
                        : compute({Scatter{axis}, compute_type(old.dtype)},
                                  {value_of(op, values), value_of(op, places), old}, old);
  return record(op, std::move(result), {values, kept(places), base}, [axis](Backward& step) {
    const Tensor indices = step.input(1);
    if (step.needs(0)) step.give(0, pick("gather", step.grad(), axis, indices));
    if (!step.needs(2)) return;
    const Tensor nothing = expand(zeros({}, options_of(step.grad())), indices.shape());
    step.give(2, placed_at(step.grad(), axis, indices, nothing));
  });
}

void check_source(const char* op, const Tensor& x, std::uint8_t axis, const Tensor& places,
                  const Tensor& source) {
  require_alike(op, "x", value_of(op, x), "source", value_of(op, source));
  if (source.shape() != places.shape()) {
    fail("{}: source is {}, but the indices ask for {}", op, source.shape(), places.shape());
  }
  require_somewhere_to_point(op, x.shape(), axis, places.numel());
}

Tensor add_at(const char* op, const Tensor& x, std::uint8_t axis, const Tensor& places,
              const Tensor& source) {
  require_floating(op, "x", value_of(op, x));
  check_source(op, x, axis, places, source);
  const auto steps = [&](const Tensor& base, const Tensor& added) {
    return added_at(base, x.shape(), axis, places, added);
  };
  return in_float32(x.dtype(), steps, x, source);
}

// As in PyTorch, what the source has beyond the indices is left out.
Tensor cropped_to(const char* op, const Tensor& places, Tensor source) {
  if (value_of(op, source).rank() != places.shape().size()) return source;
  for (int64_t axis = 0; axis < places.ndim(); ++axis) {
    if (source.size(axis) > places.size(axis)) source = slice(source, axis, 0, places.size(axis));
  }
  return source;
}

}  // namespace

Tensor detail::scatter_into_zeros(const Tensor& values, std::uint8_t axis, const Tensor& indices,
                                  const Shape& shape) {
  return added_at({}, shape, axis, indices, values);
}

Tensor gather(const Tensor& x, int64_t axis, const Tensor& indices) {
  const Tensor places = checked_indices("gather", x, indices);
  return pick("gather", x, axis_for_elements("gather", x, axis, places.shape()), places);
}

Tensor scatter_add(const Tensor& x, int64_t axis, const Tensor& indices, const Tensor& source) {
  constexpr const char* op = "scatter_add";
  const Tensor places = checked_indices(op, x, indices);
  const std::uint8_t along = axis_for_elements(op, x, axis, places.shape());
  return add_at(op, x, along, places, cropped_to(op, places, source));
}

Tensor scatter(const Tensor& x, int64_t axis, const Tensor& indices, const Tensor& source) {
  constexpr const char* op = "scatter";
  const Tensor places = checked_indices(op, x, indices);
  const std::uint8_t along = axis_for_elements(op, x, axis, places.shape());
  const Tensor values = cropped_to(op, places, source);
  check_source(op, x, along, places, values);
  return placed_at(x, along, places, values);
}

Tensor index_select(const Tensor& x, int64_t axis, const Tensor& indices) {
  return pick_along("index_select", x, axis_for_list("index_select", x, axis, indices), indices);
}

Tensor index_add(const Tensor& x, int64_t axis, const Tensor& indices, const Tensor& source) {
  constexpr const char* op = "index_add";
  const std::uint8_t along = axis_for_list(op, x, axis, indices);
  return add_at(op, x, along, spread_along(op, x, along, indices), source);
}

Tensor one_hot(const Tensor& indices, int64_t classes) {
  constexpr const char* op = "one_hot";
  if (classes < 1) fail("{}: classes is {}, but must be at least 1", op, classes);
  Shape shape = value_of(op, indices).shape();
  shape.push_back(classes);
  require_addressable(shape);
  const Tensor every_class = arange(classes, {.device = indices.device()});
  // Looking each index up gives it back, and finds those that are out of range.
  const Tensor checked = reshape(pick_along(op, every_class, 0, indices), indices.shape());
  return eq(unsqueeze(checked, -1), every_class).to(DType::int64);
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
