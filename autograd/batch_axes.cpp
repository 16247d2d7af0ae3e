#include "autograd/batch_axes.hpp"

#include "ops/common/precision.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind::detail {
namespace {

template <class Rule>
Tensor record_move(ValueRef value, const Tensor& x, const Rule& rule) {
  const BatchScope scope;
  Tensor result = make_tensor(std::move(value));
  const Use input(x);
  if (needs_entry({&input, 1})) {
    Ref<Entry> entry = make_ref<RuleEntry<Rule>>("vmap", 1, 1, rule);
    entry->annotate().batch_axes = batch_axes(value_of("vmap", result));
    entry->notes->hides_last_axis = result.ndim() < x.ndim();
    connect(std::move(entry), {&input, 1}, {&result, 1}, KeepResult::no);
  }
  return announced("vmap", std::move(result), {input});
}

// The gradient of one member alone is zero in the others' places.
Tensor in_own_place(const Tensor& gradient, BatchAxis axis) {
  const Tensor members = arange(axis.size, {.device = gradient.device()});
  Shape column{axis.size};
  while (std::ssize(column) <= gradient.ndim()) column.push_back(1);
  return where(eq(reshape(members, column), conceal(members, axis)), gradient, 0);
}

Tensors call_in_turn(const MultiFunction& function, const Tensors& arguments, BatchAxis axis) {
  BatchScope scope;
  std::erase(scope.drawn, axis);
  std::vector<Tensors> parts;
  for (int64_t member = 0; member < axis.size; ++member) {
    Tensors own;
    for (const Tensor& x : arguments) own.push_back(x.defined() ? reveal(x, axis)[member] : x);
    const Tensors results = call_for_members(function, own);
    parts.resize(std::max(parts.size(), results.size()));
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].defined()) parts[i].push_back(results[i]);
    }
  }
  Tensors results;
  for (const Tensors& each : parts) {
    if (!each.empty() && std::ssize(each) != axis.size) {
      fail("vmap: a custom op gave a tensor for some members of the batch, and none for others");
    }
    results.push_back(each.empty() ? Tensor() : conceal(stack(each), axis));
  }
  return results;
}

}  // namespace

Tensor reveal(const Tensor& x, BatchAxis axis) {
  return record_move(revealed(value_of("vmap", x), axis), x,
                     [axis](Backward& step) { return conceal(step.grad(), axis); });
}

Tensor conceal(const Tensor& stacked, BatchAxis axis) {
  return record_move(concealed(value_of("vmap", stacked), axis), stacked, [axis](Backward& step) {
    return is_open(axis) ? in_own_place(step.grad(), axis) : reveal(step.grad(), axis);
  });
}

BatchedRule::BatchedRule(const Notes& notes) : axes_(notes.batch_axes.value()) {
  if (notes.hides_last_axis) axes_.pop_back();
  scope_.open.include(axes_);
  scope_.defers = !recording && scope_.open.size() > open_before_.size();
}

Tensor BatchedRule::gradient_for(const Entry& source, Tensor gradient) {
  BatchAxes axes = axes_;
  axes.include(batch_axes(value_of("backward", gradient)));
  for (const BatchAxis axis : axes) {
    const bool is_shared =
        !source.notes || !source.notes->batch_axes || !source.notes->batch_axes->has(axis);
    if (!is_shared || open_before_.has(axis)) continue;
    BatchScope closed;
    closed.open = open_before_;
    const ValueRef total = deferred_sum(value_of("backward", gradient), axis);
    gradient = total ? make_tensor(total) : sum(widened(reveal(gradient, axis)), 0);
  }
  return gradient;
}

Tensors call_for_members(const MultiFunction& function, const Tensors& arguments) {
  try {
    return function(arguments);
  } catch (const BatchedRead&) {
    for (const Tensor& x : arguments) {
      if (!x.defined() || !is_batched(value_of("vmap", x))) continue;
      const BatchAxis axis = batch_axes(value_of("vmap", x)).back();
      if (axis.size > 0) return call_in_turn(function, arguments, axis);
    }
    throw;
  }
}

}  // namespace tapewind::detail
