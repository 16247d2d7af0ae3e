// Ops that put tensors together.
#include "ops/shaping/joining.hpp"

#include <algorithm>

#include "ops/common/update.hpp"
#include "ops/shaping/views.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

constexpr std::size_t few_parts = 8;

// As in PyTorch, a part of shape [0] joins anything.
bool joins_anything(const Shape& shape) { return shape.size() == 1 && shape[0] == 0; }

void require_parts(const char* op, std::span<const Tensor> parts) {
  if (parts.empty()) fail("{}: there is nothing to join", op);
}

void submit_slice_update(Input base, const Value& part, Window window, Input start, bool adds,
                         const ValueRef& result) {
  submit({SliceUpdate{static_cast<std::uint8_t>(window.axis), adds}, compute_type(part.dtype)},
         {base, part, start, window.step}, result);
}

bool differ_only_at(std::size_t axis, const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return false;
  for (std::size_t other = 0; other < a.size(); ++other) {
    if (other != axis && a.begin()[other] != b.begin()[other]) return false;
  }
  return true;
}

TypeRef joined_type(const char* op, std::span<const Tensor> parts, const Value& model,
                    std::size_t axis) {
  Shape shape = model.shape();
  DType dtype = model.dtype;
  shape[axis] = 0;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const Value& part = value_of(op, parts[index]);
    require_same_device(op, "one part", part, "another", model);
    dtype = promote(dtype, part.dtype);
    if (joins_anything(part.shape())) continue;
    if (!differ_only_at(axis, part.shape(), model.shape())) {
      fail("{}: part {} is {} but another is {}; they may differ on axis {} only", op, index,
           part.shape(), model.shape(), axis);
    }
    if (__builtin_add_overflow(shape[axis], part.shape()[axis], &shape[axis])) {
      fail("{}: the result has too many elements to address", op);
    }
  }
  return type_of(shape, dtype, model.device);
}

// The rule reads each part's length from its edge, so a part with no gradient gets a leaf that
// collects nothing.
Tensor with_idle_leaf(const Tensor& part) {
  const Value& value = value_of("cat", part);
  return make_tensor(share(value), {make_ref<Leaf>(value)});
}

void record_concat(const char* op, const Tensor& result, std::span<const Tensor> parts,
                   std::size_t axis) {
  if (!recording || std::none_of(parts.begin(), parts.end(), has_edge))
    return announce(op, {&result, 1});
  SmallArray<Tensor, few_parts> stand_ins(parts.size());
  SmallArray<Use, few_parts> uses(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    uses[i] = has_edge(parts[i]) ? parts[i] : stand_ins[i] = with_idle_leaf(parts[i]);
  }
  record_all(op, {&result, 1}, uses, [axis](Backward& step) {
    SliceBounds slice{{axis}};
    for (std::size_t index = 0; index < step.input_count(); ++index) {
      const Shape& shape = step.input_shape(index);
      const bool placeless = joins_anything(shape);
      slice = {{axis, slice.window.start + slice.count}, placeless ? 0 : shape[axis]};
      if (!step.needs(index)) continue;
      Tensor part = take_slice(step.grad(), slice);
      step.give(index, placeless ? reshape(part, shape) : std::move(part));
    }
  });
}

Tensor stack_all(std::span<const Tensor> parts, int64_t axis) {
  require_parts("stack", parts);
  const Shape& shape = value_of("stack", parts.front()).shape();
  const auto added = static_cast<int64_t>(axis_index("stack", axis, shape, 1));
  PooledVector<Tensor> widened;
  widened.reserve(parts.size());
  for (const Tensor& part : parts) {
    if (value_of("stack", part).shape() != shape) {
      fail("stack: part {} is {} but part 0 is {}; they must be alike", widened.size(),
           part.shape(), shape);
    }
    widened.push_back(unsqueeze(part, added));
  }
  return concatenate("stack", widened, added);
}

// A base that is given up is written over, if nobody else can see it. One that is replaced is about
// to get the result as its value, so its other handles do not count.
enum class Base : std::uint8_t { kept, given_up, replaced };

Tensor scatter_slice(const Tensor& x, const Tensor& part, SliceBounds slice, Base use) {
  constexpr const char* op = "slice_scatter";
  const ValueRef& base = variable_of(op, x).value;
  const Value& given = value_of(op, part);
  Shape sliced = base->shape();
  sliced[slice.window.axis] = slice.count;
  if (given.shape() != sliced) {
    fail("{}: part is {} but that slice of {} is {}", op, given.shape(), base->shape(), sliced);
  }
  require_same_device(op, "x", *base, "part", given);

  const bool may_overwrite = use == Base::replaced || (use == Base::given_up && is_only_handle(x));
  ValueRef result = given.numel() == 0 ? base
                    : may_overwrite    ? successor_of(base)
                                       : new_value(*base->type);
  if (given.numel() > 0) {
    submit_slice_update(base, *converted(given, base->dtype), slice.window, slice.window.start,
                        false, result);
  }
  return record(op, std::move(result), {x, part}, [slice](Backward& step) {
    if (!step.needs(0)) return step.give(1, take_slice(step.grad(), slice));
    // A copy, since a view would keep the whole gradient from being written over.
    const Tensor inside = cat({take_slice(step.grad(), slice)});
    if (step.needs(1)) step.give(1, inside);
    step.give(0, scatter_slice(step.grad(), zeros_like(inside), slice, Base::given_up));
  });
}

}  // namespace

Tensor detail::concatenate(const char* op, std::span<const Tensor> parts, int64_t axis) {
  require_parts(op, parts);
  const auto shaped = std::find_if(parts.begin(), parts.end(), [op](const Tensor& part) {
    return !joins_anything(value_of(op, part).shape());
  });
  const Value& model = value_of(op, shaped != parts.end() ? *shaped : parts.front());
  if (model.rank() == 0) fail("{}: the parts have no axes; use stack", op);
  const std::size_t index = axis_index(op, axis, model.shape());
  const TypeRef joined = joined_type(op, parts, model, index);

  SmallArray<ValueRef, few_parts> conversions(parts.size());
  SmallArray<Input, few_parts> inputs(parts.size());
  std::size_t count = 0;
  for (const Tensor& tensor : parts) {
    const Value& part = value_of(op, tensor);
    if (part.numel() == 0) continue;
    inputs[count] =
        part.dtype == joined->dtype ? part : *(conversions[count] = converted(part, joined->dtype));
    ++count;
  }
  ValueRef value = new_value(*joined);
  submit({Concat{static_cast<std::uint8_t>(index)}, compute_type(joined->dtype)},
         Inputs(inputs).first(count), value);
  Tensor result = make_tensor(std::move(value));
  record_concat(op, result, parts, index);
  return result;
}

Tensor cat(const std::vector<Tensor>& parts, int64_t axis) {
  return concatenate("cat", parts, axis);
}

Tensor cat(std::initializer_list<Tensor> parts, int64_t axis) {
  return concatenate("cat", parts, axis);
}

Tensor stack(const std::vector<Tensor>& parts, int64_t axis) { return stack_all(parts, axis); }
Tensor stack(std::initializer_list<Tensor> parts, int64_t axis) { return stack_all(parts, axis); }

Tensor slice_scatter(const Tensor& x, const Tensor& part, int64_t axis, int64_t start, int64_t stop,
                     int64_t step) {
  const SliceBounds slice =
      clamp_slice("slice_scatter", value_of("slice_scatter", x).shape(), axis, start, stop, step);
  return scatter_slice(x, part, slice, Base::kept);
}

Tensor slice_scatter(Tensor&& x, const Tensor& part, int64_t axis, int64_t start, int64_t stop,
                     int64_t step) {
  const SliceBounds slice =
      clamp_slice("slice_scatter", value_of("slice_scatter", x).shape(), axis, start, stop, step);
  const bool is_last =
      &x != &part && is_only_handle(x) && variable_of("slice_scatter", x).value->is_expendable();
  Tensor result = scatter_slice(x, part, slice, is_last ? Base::given_up : Base::kept);
  if (is_last) x = {};
  return result;
}

Tensor detail::with_slice_replaced(const Tensor& x, const Tensor& part, const SliceBounds& slice) {
  return scatter_slice(x, part, slice, Base::replaced);
}

Tensor detail::add_to_window(Tensor base, const Shape& shape, const Tensor& part,
                             const MovingWindow& moving) {
  const Window window = moving.now();
  const Value& added = value_of("backward", part);
  if (added.numel() == 0) return base.defined() ? std::move(base) : zeros(shape, options_of(part));
  const Variable* old = TensorAccess::variable(base);
  ValueRef result = old != nullptr && is_only_handle(base)
                        ? successor_of(old->value)
                        : new_value(shape, added.dtype, added.device);
  submit_slice_update(old != nullptr ? Input(old->value) : Input(0), added, window,
                      Input::parameter(moving.parameter), true, result);
  const SliceBounds slice{window, added.shape()[window.axis]};
  return record("add_to_window", std::move(result), {base, part}, [slice](Backward& step) {
    if (step.needs(0)) step.give(0, step.grad());
    if (step.needs(1)) step.give(1, take_slice(step.grad(), slice));
  });
}

}  // namespace tapewind
