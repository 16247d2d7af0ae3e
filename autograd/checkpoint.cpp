#include <algorithm>
#include <unordered_set>

#include "autograd/dependencies.hpp"
#include "autograd/walk.hpp"
#include "ops/common/common.hpp"
#include "ops/common/draws.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/autograd/custom.hpp"
#include "tapewind/precision.hpp"

namespace tapewind {

using namespace detail;

namespace {

struct RecordedRun {
  RecordedRun(const MultiFunction& function, const Tensors& inputs, std::vector<Draw>& draws,
              RepeatableRun::Turn turn) {
    const RecordingScope scope(true);
    const RepeatableRun run(draws, turn);
    Dependencies watcher;
    results = function(inputs);
    for (Tensor& result : results) result = alias(result);
    dependencies = watcher.take();
  }

  Tensors results;
  Tensors dependencies;
};

// A copy that a plan cannot make before `signal` is ready. Without it, a plan would run the repeat
// early, or see that it is a repeat and keep the first run's results after all.
ValueRef copied_after(const ValueRef& value, const Value& signal) {
  if (current_sink == nullptr || is_batching() || value->device != signal.device ||
      signal.numel() == 0)
    return value;
  const Formula& first = formula([](Term x, Term /*awaited*/) { return x; });
  return compute(map(first, value->dtype), {value, view_of(signal, Layout())}, *value);
}

// Its inputs are the function's dependencies, which get the gradients, and then its arguments.
class CheckpointEntry final : public Entry {
 public:
  CheckpointEntry(MultiFunction function, std::vector<Draw> draws, const RecordedRun& first,
                  std::size_t input_count)
      : Entry("checkpoint", input_count, first.results.size()),
        function_(std::move(function)),
        draws_(std::move(draws)),
        dependency_count_(first.dependencies.size()) {
    if (is_batching()) drawn_ = BatchScope::current()->drawn;
  }

  void pull_back(Backward& step) const override {
    std::size_t used = 0;
    while (!step.grad(used).defined()) ++used;
    std::vector<Tensor> arguments;
    for (const Argument& input : std::span(inputs).subspan(dependency_count_)) {
      arguments.push_back(
          input.saved
              ? make_tensor(copied_after(input.saved, value_of(name, step.grad(used))), input.edge)
              : Tensor());
    }
    std::vector<ValueRef> copies(arguments.size());
    std::transform(arguments.begin(), arguments.end(), copies.begin(), value_or_null);
    std::vector<Draw> draws = draws_;
    const RecordedRun repeat = [&] {
      const Autocast as_at_first(autocast_type_);
      std::optional<BatchScope> batch;
      if (is_batching()) batch.emplace().drawn = drawn_;
      return RecordedRun(function_, arguments, draws, RepeatableRun::Turn::repeat);
    }();
    require_unchanged(repeat, copies);

    std::vector<Root> roots;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (step.grad(i).defined()) roots.push_back({repeat.results[i], step.grad(i)});
    }
    std::vector<Tensor> targets;
    for (std::size_t i = 0; i < dependency_count_; ++i) {
      if (step.needs(i)) targets.push_back(repeat.dependencies[i]);
    }
    const std::vector<Tensor> gradients =
        walk_inside(repeat.dependencies, targets, roots, {.create_graph = recording});
    for (std::size_t i = 0, next = 0; i < dependency_count_; ++i) {
      if (step.needs(i) && gradients[next++].defined()) step.give(i, gradients[next - 1]);
    }
  }

 private:
  void require_unchanged(const RecordedRun& repeat, std::span<const ValueRef> arguments) const {
    std::unordered_set<const Value*> passed;
    for (const ValueRef& argument : arguments) passed.insert(argument.get());
    bool is_same =
        repeat.dependencies.size() == dependency_count_ && repeat.results.size() == results.size();
    for (std::size_t i = 0; is_same && i < results.size(); ++i) {
      const Tensor& result = repeat.results[i];
      is_same = !results[i].type || (has_edge(result) && result.shape() == results[i].type->shape);
    }
    for (std::size_t i = 0; is_same && i < dependency_count_; ++i) {
      const Variable& now = variable_of(name, repeat.dependencies[i]);
      is_same = is_same_edge(now.edge, inputs[i].edge) &&
                (now.value.get() == inputs[i].saved.get() || passed.contains(now.value.get()));
    }
    if (is_same) return;
    fail(
        "checkpoint: the tensors that the function uses have changed since the forward pass; "
        "update weights after the backward pass, and pass what varies as an input");
  }

  MultiFunction function_;
  std::vector<Draw> draws_;
  BatchAxes drawn_;
  std::size_t dependency_count_;
  DType autocast_type_ = autocast_type;
};

}  // namespace

Tensors detail::checkpoint(const MultiFunction& function, const Tensors& inputs) {
  require_callable("checkpoint", function);
  if (!recording || tangent_source != nullptr) return function(inputs);
  // The function may give its arguments new values through their handles.
  const auto copies = [&] {
    std::vector<Tensor> own;
    own.reserve(inputs.size());
    for (const Tensor& input : inputs) own.push_back(input.defined() ? unshared(input) : input);
    return own;
  };
  const std::vector<Tensor> arguments = copies();
  std::vector<Draw> draws;
  const RecordedRun first(function, copies(), draws, RepeatableRun::Turn::first);
  Tensors results;
  Tensors recorded;
  for (const Tensor& result : first.results) {
    results.push_back(result.detach());
    recorded.push_back(has_edge(result) ? results.back() : Tensor());
  }
  if (std::none_of(first.results.begin(), first.results.end(), has_edge) ||
      first.dependencies.empty())
    return results;

  std::vector<Use> uses;
  for (const Tensor& dependency : first.dependencies) uses.push_back(kept(dependency));
  for (const Tensor& argument : arguments) uses.push_back(kept(argument));
  connect(make_ref<CheckpointEntry>(function, std::move(draws), first, uses.size()), uses, recorded,
          KeepResult::no);
  announce("checkpoint", results, uses);
  return results;
}

Tensor detail::checkpoint_of_many(FunctionOfMany function, const Tensors& inputs) {
  require_callable("checkpoint", function);
  return checkpoint(MultiFunction([function = std::move(function)](const Tensors& in) {
                      return Tensors{function(in)};
                    }),
                    inputs)[0];
}

Tensor detail::checkpoint_of_one(Function function, const Tensor& input) {
  require_callable("checkpoint", function);
  return checkpoint_of_many(
      [function = std::move(function)](const Tensors& in) { return function(in[0]); }, {input});
}

}  // namespace tapewind
