#include "tapewind/autograd/vmap.hpp"

#include <unordered_map>

#include "autograd/batch_axes.hpp"
#include "ops/common/common.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"

namespace tapewind {

using namespace detail;

namespace {

// Sees to it that nothing which outlives the function is left with a value for each member.
class SideEffects final : Observer {
 public:
  explicit SideEffects(BatchAxis axis) : axis_(axis) {}
  SideEffects(const SideEffects&) = delete;
  SideEffects& operator=(const SideEffects&) = delete;
  ~SideEffects() override {
    undo_changes();
    for (const auto& [leaf, before] : gradients_) {
      if (varies(gradient_of(*leaf))) leaf->exchange_gradient(before.gradient);
    }
  }

  // Gradients add up as they would in a loop. Any other change is an error.
  void settle() {
    if (undo_changes()) {
      fail(
          "vmap: the function gives a tensor that it captured a new value for each member of the "
          "batch, as +=, assign, an optimizer and batch norm in training do; return that value, or "
          "pass the tensor as an input");
    }
    for (const auto& [leaf, before] : gradients_) {
      const Tensor each = gradient_of(*leaf);
      if (!leaf->collects || !varies(each)) continue;
      const Tensor& start = before.gradient;
      leaf->exchange_gradient(start.defined() ? start + sum(reveal(each - start, axis_), 0)
                                              : sum(reveal(each, axis_), 0));
    }
  }

 private:
  struct FormerValue {
    Ref<Variable> variable;
    ValueRef value;
    Edge edge;
  };
  struct FormerGradient {
    Ref<Leaf> leaf;
    Tensor gradient;
  };

  static Tensor gradient_of(Leaf& leaf) {
    return leaf.with_gradient([](const Tensor& own) { return own; });
  }
  bool varies(const Value& value) const { return batch_axes(value).has(axis_); }
  bool varies(const Tensor& x) const { return x.defined() && varies(value_of("vmap", x)); }

  void on_change(Variable* variable, const ValueRef& value, const Edge& edge) override {
    if (varies(*variable->value) && !varies(*value)) {
      values_.try_emplace(variable, FormerValue{Ref<Variable>::share(variable), value, edge});
    }
  }
  void on_accumulate(Leaf* leaf, const Tensor& before) override {
    if (!varies(before)) gradients_[leaf] = {Ref<Leaf>::share(leaf), before};
  }

  // Whether there were any that others could see.
  bool undo_changes() {
    bool were_any = false;
    for (auto& [variable, former] : values_) {
      if (variable->has_one_holder() || !varies(*variable->value)) continue;
      variable->value = former.value;
      variable->edge = former.edge;
      were_any = true;
    }
    values_.clear();
    return were_any;
  }

  BatchAxis axis_;
  std::unordered_map<Variable*, FormerValue> values_;
  std::unordered_map<Leaf*, FormerGradient> gradients_;
};

BatchAxis common_axis(const Tensors& inputs) {
  if (inputs.empty()) fail("vmap: there are no inputs to map over");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = value_of("vmap", inputs[i]).shape();
    if (shape.empty())
      fail("vmap: input {} has no axis to map over; capture what all members share", i);
    if (shape[0] == inputs[0].size(0)) continue;
    fail("vmap: input {} is {} but input 0 is {}; their first axes must be as long", i, shape,
         inputs[0].shape());
  }
  return BatchAxis::make(inputs[0].size(0));
}

}  // namespace

Tensors vmap(const MultiFunction& function, const Tensors& inputs) {
  require_callable("vmap", function);
  const BatchAxis axis = common_axis(inputs);
  const BatchScope around;
  SideEffects side_effects(axis);
  Tensors results = [&] {
    Tensors members;
    for (const Tensor& input : inputs) members.push_back(conceal(input, axis));
    BatchScope inside;
    inside.open.push_back(axis);
    inside.drawn.push_back(axis);
    return function(members);
  }();
  for (Tensor& result : results) {
    if (result.defined()) result = reveal(result, axis);
  }
  side_effects.settle();
  return results;
}

Tensor vmap(const Function& function, const Tensor& x) {
  require_callable("vmap", function);
  Tensor result = vmap([&](const Tensors& in) { return Tensors{function(in[0])}; }, Tensors{x})[0];
  if (!result.defined()) refuse_undefined("vmap");
  return result;
}

}  // namespace tapewind
