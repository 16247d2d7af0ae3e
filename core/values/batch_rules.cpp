// How each kind of instruction takes one more axis.
#include "core/instructions/term.hpp"
#include "core/support/small_array.hpp"
#include "core/values/batching.hpp"
#include "core/values/derived_type.hpp"
#include "core/values/submit.hpp"

namespace tapewind::detail {
namespace {

ValueRef dense(const ValueRef& value) {
  if (value->layout.contiguous) return value;
  ValueRef copy = new_value(*value->type);
  submit({Map{}, compute_type(value->dtype), &identity_formula()}, {value}, copy);
  return copy;
}

ValueRef with_shape(const ValueRef& value, const Shape& shape) {
  const std::optional<Layout> layout = reshaped(value->layout, shape);
  return layout ? view_of(*value, *layout) : view_of(*dense(value), Layout(shape));
}

ValueRef swapped(const ValueRef& value, std::size_t a, std::size_t b) {
  return view_of(*value, *transposed(*value->type, a, b));
}

// The members' values end to end, along one of their own axes.
ValueRef end_to_end(ValueRef stacked, std::size_t axis) {
  Shape shape = stacked->shape();
  shape[axis + 1] *= shape[0];
  shape.erase(0);
  for (std::size_t i = 0; i < axis; ++i) stacked = swapped(stacked, i, i + 1);
  return with_shape(stacked, shape);
}

// One instruction over one hidden axis. Any others are met when it is submitted again.
class BatchedInstruction {
 public:
  BatchedInstruction(const Action& action, Inputs inputs, Outputs outputs, BatchAxis axis)
      : action_(action),
        given_(inputs),
        outputs_(outputs),
        axis_(axis),
        inputs_(inputs.size()),
        held_(inputs.size()) {
    std::copy(inputs.begin(), inputs.end(), inputs_.begin());
  }

  void run() {
    std::size_t rank = 0;
    for (const Input& input : given_)
      rank = std::max(rank, input.value() != nullptr ? input.value()->rank() : 0);
    for (const Value* output : outputs_)
      rank = std::max(rank, output != nullptr ? output->rank() : 0);
    // A MapReduce needs one to spare.
    if (rank + 2 > max_rank) return run_for_each_member();
    std::visit([this](auto& kind) { run(kind); }, action_.operation);
  }

 private:
  void run(Map& /*map*/) {
    align_from(0);
    submit_stacked();
  }
  void run(Reduce& reduce) {
    reduce.axes <<= 1U;
    align_from(1);
    take(0, stacked(0));
    submit_stacked();
  }
  void run(MapReduce& map_reduce) {
    map_reduce.reduce.axes <<= 1U;
    align_from(1, given_[0].value()->rank());
    take(0, stacked(0));
    submit_stacked();
  }
  void run(Softmax& softmax) { run_along(softmax.axis, true); }
  void run(SoftmaxBackward& backward) { run_along(backward.forward.axis, true); }
  void run(Cumsum& cumsum) { run_along(cumsum.axis, true); }
  void run(Sort& /*sort*/) {
    take(0, dense(stacked(0)));
    submit_stacked();
  }
  void run(Concat& concat) { run_along(concat.axis); }
  void run(SliceUpdate& update) { run_along(update.axis); }
  void run(Gather& gather) { run_along(gather.axis); }
  void run(ScatterAdd& scatter) { run_along(scatter.axis); }
  void run(Scatter& scatter) { run_along(scatter.axis); }

  void run(Matmul& /*matmul*/) {
    const Value& a = *given_[0].value();
    const Value& b = *given_[1].value();
    const bool has_shared_epilogue =
        given_.size() == 2 || (given_.size() == 3 && !varies(2) && given_[2].value() != nullptr &&
                               given_[2].value()->rank() < 2);
    if (a.rank() == 2 && !varies(1) && has_shared_epilogue) {
      take(0, end_to_end(stacked(0), 0));
      return submit_folded();
    }
    if (a.rank() == 2 && !varies(0) && action_.formula == nullptr && b.shape()[1] == 1) {
      // A x for many x is X A^T.
      take(0, with_shape(stacked(1), {axis_.size, b.shape()[0]}));
      take(1, view_of(a, *transposed(*a.type, 0, 1)));
      return submit_as([&](const Shape& own) { return Shape{axis_.size, own[0]}; });
    }
    if (a.shape().back() == 1 && action_.formula == nullptr) {
      action_ = {Map{}, action_.compute, &formula([](Term x, Term y) { return x * y; })};
      align_from(0);
      return submit_stacked();
    }
    align_from(2);
    take(0, stacked(0));
    take(1, stacked(1));
    submit_stacked();
  }

  // Members that have filters of their own are groups of channels.
  void run(Convolution& convolution) {
    const auto role_of = [&](std::size_t input) {
      return input < convolution.result ? input : input + 1;
    };
    const std::size_t filters = convolution.result == Convolution::x ? 0 : 1;
    if (convolution.result != Convolution::filters && !varies(filters)) {
      take(1 - filters, dense(end_to_end(stacked(1 - filters), 0)));
      return submit_folded();
    }
    for (const std::size_t input : {0U, 1U}) {
      take(input,
           dense(end_to_end(stacked(input), role_of(input) == Convolution::filters ? 0 : 1)));
    }
    if (convolution.result == Convolution::filters) return submit_folded();
    const Value& output = *outputs_[0];
    Shape shape = output.shape();
    shape[1] *= axis_.size;
    const ValueRef all = new_value(shape, output.dtype, output.device);
    submit(action_, inputs_, all);
    shape = output.shape();
    shape.insert(1, axis_.size);
    conceal_in(output, *dense(swapped(with_shape(all, shape), 0, 1)), axis_);
  }

  template <class Kind>
  void run(Kind& /*kind*/) {
    if (!Kind::traits.has_items) return run_for_each_member();
    for (std::size_t i = 0; i < given_.size(); ++i) {
      if (given_[i].value() == nullptr) continue;
      const ValueRef items = end_to_end(stacked(i), 0);
      take(i, given_[i].value()->layout.contiguous ? dense(items) : items);
    }
    submit_folded();
  }

  void run_along(std::uint8_t& axis, bool needs_dense = false) {
    ++axis;
    for (std::size_t i = 0; i < given_.size(); ++i) {
      if (given_[i].value() != nullptr) take(i, needs_dense ? dense(stacked(i)) : stacked(i));
    }
    submit_stacked();
  }

  // Any kind can be run like this, but ops avoid it by using their definitions.
  void run_for_each_member() {
    const auto count = static_cast<std::size_t>(axis_.size);
    SmallArray<PooledVector<ValueRef>, 2> parts(outputs_.size());
    SmallArray<const Value*, 2> outputs(outputs_.size());
    for (std::size_t member = 0; member < count; ++member) {
      for (std::size_t i = 0; i < given_.size(); ++i) {
        if (!varies(i)) continue;
        const Value& value = *given_[i].value();
        const ValueRef firsts = revealed(*view_of(value, Layout()), axis_);
        take(i, view_of(*firsts, *value.type,
                        static_cast<int64_t>(member) * firsts->layout.strides[0]));
      }
      for (std::size_t i = 0; i < outputs_.size(); ++i) {
        if (outputs_[i] != nullptr)
          outputs[i] = parts[i].emplace_back(new_value(*outputs_[i]->type)).get();
      }
      submit(action_, inputs_, outputs);
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i] == nullptr) continue;
      const Value& output = *outputs_[i];
      for (ValueRef& part : parts[i]) part = view_of(*part, Layout({1, output.numel()}));
      const ValueRef all = new_value({axis_.size, output.numel()}, output.dtype, output.device);
      submit({Concat{}, compute_type(output.dtype)},
             PooledVector<Input>(parts[i].begin(), parts[i].end()), all);
      conceal_in(output, *all, axis_);
    }
  }

  bool varies(std::size_t input) const {
    return given_[input].value() != nullptr && batch_axes(*given_[input].value()).has(axis_);
  }
  ValueRef stacked(std::size_t input) const { return revealed(*given_[input].value(), axis_); }
  void take(std::size_t input, ValueRef value) { inputs_[input] = held_[input] = std::move(value); }

  // For inputs that broadcast.
  void align_from(std::size_t first) { align_from(first, outputs_[0]->rank()); }
  void align_from(std::size_t first, std::size_t rank) {
    for (std::size_t i = first; i < given_.size(); ++i) {
      if (!varies(i)) continue;
      const Value& value = *given_[i].value();
      Shape shape = value.shape();
      while (shape.size() < rank) shape.insert(0, 1);
      take(i,
           value.rank() == rank
               ? stacked(i)
               : revealed(*view_of(value, {shape, broadcast_strides(value.layout, rank)}), axis_));
    }
  }

  void submit_stacked() {
    submit_as([&](Shape shape) {
      shape.insert(0, axis_.size);
      return shape;
    });
  }
  void submit_folded() {
    submit_as([&](Shape shape) {
      shape[0] *= axis_.size;
      return shape;
    });
  }

  // `shape_for` gives the shape in which all members' outputs lie end to end.
  template <class ShapeFor>
  void submit_as(const ShapeFor& shape_for) {
    SmallArray<ValueRef, 2> results(outputs_.size());
    SmallArray<const Value*, 2> outputs(outputs_.size());
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Value* const own = outputs_[i];
      if (own != nullptr) results[i] = new_value(shape_for(own->shape()), own->dtype, own->device);
      outputs[i] = results[i].get();
    }
    submit(action_, inputs_, outputs);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (!results[i]) continue;
      const Value& own = *outputs_[i];
      const bool is_stacked = results[i]->rank() > own.rank();
      conceal_in(
          own, *(is_stacked ? results[i] : view_of(*results[i], Layout({axis_.size, own.numel()}))),
          axis_);
    }
  }

  Action action_;
  Inputs given_;
  Outputs outputs_;
  BatchAxis axis_;
  SmallArray<Input, 4> inputs_;
  SmallArray<ValueRef, 4> held_;
};

// For each of the first two inputs, the axis that the instruction sums over. These are the ways to
// a weight's gradient.
std::optional<std::array<std::size_t, 2>> summed_axes(const Action& action, Inputs inputs) {
  const Operation& operation = action.operation;
  if (std::holds_alternative<Matmul>(operation) && action.formula == nullptr &&
      inputs[0].value()->rank() == 2 && is_batched(*inputs[0].value()) &&
      is_batched(*inputs[1].value())) {
    return {{1, 0}};
  }
  if (const auto* convolution = std::get_if<Convolution>(&operation)) {
    if (convolution->result == Convolution::filters) return {{0, 0}};
  }
  if (const auto* scatter = std::get_if<ScatterAdd>(&operation)) {
    if (inputs[2].value() == nullptr && inputs[0].value()->rank() < max_rank)
      return {{scatter->axis, scatter->axis}};
  }
  return std::nullopt;
}

// A ScatterAdd's base is 0.
PooledVector<Input> inputs_with(const Action& action, const std::array<ValueRef, 2>& arrays) {
  PooledVector<Input> inputs(arrays.begin(), arrays.end());
  if (std::holds_alternative<ScatterAdd>(action.operation)) inputs.emplace_back(0);
  return inputs;
}

void defer(const Action& action, Inputs inputs, const Value& output) {
  Batched batched{.axes = {}, .deferred = {{action, {}, output.type}}};
  for (const std::size_t i : {0U, 1U}) {
    const Value& input = *inputs[i].value();
    // Or running the last of a long chain would recurse.
    if (is_batched(input) && input.buffer->batched()->deferred) run_deferred(*input.buffer);
    batched.deferred->inputs[i] = ValueRef::share(&input);
    batched.axes.include(batch_axes(input));
  }
  output.buffer->set_batched(
      std::allocate_shared<Batched>(PoolAllocator<Batched>(), std::move(batched)));
}

void draw_for_members(const Action& action, Inputs inputs, const Value& output) {
  const BatchAxis axis = BatchScope::current()->drawn.back();
  BatchScope others;
  others.drawn.pop_back();
  const ValueRef all = new_value({axis.size, output.numel()}, output.dtype, output.device);
  submit(action, inputs, all);
  conceal_in(output, *all, axis);
}

}  // namespace

bool submit_if_batched(const Action& action, Inputs inputs, Outputs outputs) {
  if (std::holds_alternative<Random>(action.operation) && draws_for_members()) {
    draw_for_members(action, inputs, *outputs[0]);
    return true;
  }
  const auto batched = std::find_if(inputs.begin(), inputs.end(), [](const Input& input) {
    return input.value() != nullptr && is_batched(*input.value());
  });
  if (batched == inputs.end()) return false;
  if (BatchScope::current()->defers && summed_axes(action, inputs)) {
    defer(action, inputs, *outputs[0]);
  } else {
    const BatchScope at_once;
    BatchedInstruction(action, inputs, outputs, batch_axes(*batched->value()).back()).run();
  }
  return true;
}

void run_deferred(Buffer& buffer) {
  const auto [action, arrays, type] = *buffer.batched()->deferred;
  const BatchScope at_once;
  submit(action, inputs_with(action, arrays),
         make_ref<const Value>(Ref<Buffer>::share(&buffer), 0, *type));
}

ValueRef deferred_sum(const Value& value, BatchAxis axis) {
  if (!batch_axes(value).has(axis) || !value.buffer->batched()->deferred || axis.size == 0)
    return {};
  auto [action, arrays, type] = *value.buffer->batched()->deferred;
  const std::array along = *summed_axes(action, inputs_with(action, arrays));
  for (const std::size_t i : {0U, 1U}) {
    arrays[i] = end_to_end(revealed(*arrays[i], axis), along[i]);
    if (std::holds_alternative<Convolution>(action.operation)) arrays[i] = dense(arrays[i]);
  }
  const ValueRef total = new_value(*type);
  submit(action, inputs_with(action, arrays), total);
  return make_ref<const Value>(total->buffer, value.offset, *value.type);
}

}  // namespace tapewind::detail
