#include "core/values/batching.hpp"

#include <atomic>

#include "core/instructions/term.hpp"
#include "core/support/fail.hpp"
#include "core/values/submit.hpp"

namespace tapewind::detail {
namespace {

// Where the value's first element lies.
Batched batching_of(const Value& value) {
  if (!is_batched(value)) return {.axes = {}, .storage = value.buffer, .offset = value.offset};
  if (value.buffer->batched()->deferred) run_deferred(*value.buffer);
  Batched batched = *value.buffer->batched();
  batched.offset += value.offset;
  return batched;
}

Batched with_axis_hidden(const Value& stacked, BatchAxis axis) {
  Batched batched = batching_of(stacked);
  batched.axes.push_back(axis);
  batched.strides.push_back(stacked.layout.strides[0]);
  return batched;
}

void give_batching(Buffer& buffer, Batched&& batched) {
  buffer.is_exposed = batched.storage->is_exposed.load();
  buffer.set_batched(std::allocate_shared<Batched>(PoolAllocator<Batched>(), std::move(batched)));
}

ValueRef batched_value(Batched&& batched, const Layout& layout, const Value& model) {
  const TypeRef type = type_of(layout, model.dtype, model.device);
  if (batched.axes.empty()) {
    return make_ref<const Value>(std::move(batched.storage), type->numel == 0 ? 0 : batched.offset,
                                 *type);
  }
  auto buffer = make_ref<Buffer>(type->backend, type->reach);
  give_batching(*buffer, std::move(batched));
  return make_ref<const Value>(std::move(buffer), 0, *type);
}

}  // namespace

BatchAxis BatchAxis::make(int64_t size) {
  static constinit std::atomic<std::uint64_t> count = 0;
  return {++count, size};
}

const BatchAxes& batch_axes(const Value& value) {
  static const auto* const none = new BatchAxes;
  return is_batched(value) ? value.buffer->batched()->axes : *none;
}

ValueRef revealed(const Value& value, BatchAxis axis) {
  if (value.rank() == max_rank)
    fail("vmap: a tensor of {} axes has no room for the batch's", max_rank);
  Batched batched = batching_of(value);
  Shape shape = value.shape();
  shape.insert(0, axis.size);
  Strides strides{};
  std::copy_n(value.layout.strides.begin(), value.rank(), strides.begin() + 1);
  const auto found = std::find(batched.axes.begin(), batched.axes.end(), axis);
  if (found != batched.axes.end()) {
    const auto stride = batched.strides.begin() + (found - batched.axes.begin());
    strides[0] = *stride;
    batched.strides.erase(stride);
    batched.axes.erase(found);
  }
  return batched_value(std::move(batched), {shape, strides}, value);
}

ValueRef concealed(const Value& stacked, BatchAxis axis) {
  Shape shape = stacked.shape();
  shape.erase(0);
  Strides strides{};
  std::copy_n(stacked.layout.strides.begin() + 1, shape.size(), strides.begin());
  return batched_value(with_axis_hidden(stacked, axis), {shape, strides}, stacked);
}

void conceal_in(const Value& output, const Value& stacked, BatchAxis axis) {
  give_batching(*output.buffer, with_axis_hidden(stacked, axis));
}

ValueRef with_batch_axes(const Value& value, const BatchAxes& axes) {
  const auto is_there = [&](BatchAxis axis) { return batch_axes(value).has(axis); };
  if (std::all_of(axes.begin(), axes.end(), is_there)) return ValueRef::share(&value);
  Batched batched = batching_of(value);
  batched.axes.include(axes);
  batched.strides.resize(batched.axes.size());
  return batched_value(std::move(batched), value.layout, value);
}

ValueRef of_all_members(const Value& value) {
  if (!is_batched(value)) return ValueRef::share(&value);
  const BatchScope scope;
  ValueRef all = ValueRef::share(&value);
  Shape shape = value.shape();
  shape.insert(0, 1);
  for (const BatchAxis axis : BatchAxes(batch_axes(value))) {
    const ValueRef stacked = revealed(*all, axis);
    const ValueRef dense = new_value(*stacked->type);
    submit({Map{}, compute_type(value.dtype), &identity_formula()}, {stacked}, dense);
    shape[0] *= axis.size;
    all = view_of(*dense, Layout(shape));
  }
  return all;
}

void refuse_batched(const Batched& batched) {
  if (std::all_of(batched.axes.begin(), batched.axes.end(), is_open)) {
    throw BatchedRead(
        "vmap: this tensor has a value for each member of the batch, so the host cannot read it, "
        "and no shape can depend on it, as with item, printing, nonzero or a mask for an index; "
        "choose with where(), or return the tensor and read it afterwards");
  }
  fail(
      "vmap: this tensor was made inside vmap and has escaped; only what the function returns may "
      "be used outside");
}

}  // namespace tapewind::detail
