// Calling a routine. The first call submits its statements one by one. `fused` keeps those as a
// fragment, which later calls append whole, and plans it like any other work.
#include <algorithm>

#include "autograd/replay.hpp"
#include "compile/routine.hpp"
#include "ops/common/update.hpp"
#include "tapewind/fused.hpp"

namespace tapewind::detail {

ValueRef value_in(const Arrays& arrays, const Reference& reference) {
  if (!reference.type) return {};
  if (reference.type->numel == 0) return new_value(*reference.type);
  const ValueRef& array = arrays[reference.array];
  if (reference.offset == 0 && array->type.get() == reference.type.get()) return array;
  return make_ref<const Value>(array->buffer, array->offset + reference.offset, *reference.type);
}

void run_statement(const Statement& statement, Arrays& arrays, std::span<const int64_t> draws) {
  if (!statement.action) {
    const Reference& output = statement.outputs[0];
    arrays[output.array] = transferred(*value_in(arrays, statement.inputs[0]), output.type->device);
    return;
  }
  SmallArray<ValueRef, 4> views(statement.inputs.size());
  SmallArray<Input, 4> inputs(statement.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Reference& input = statement.inputs[i];
    if (input.type) {
      inputs[i] = views[i] = value_in(arrays, input);
    } else {
      inputs[i] = input.drawn ? Input::parameter(draws[*input.drawn]) : input.number;
    }
  }
  SmallArray<const Value*, 2> outputs(statement.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Reference& output = statement.outputs[i];
    if (output.type) outputs[i] = (arrays[output.array] = new_value(*output.type)).get();
  }
  submit(*statement.action, inputs, outputs);
}

// One run of a routine's statements.
class Routine::Call {
 public:
  // Where its instructions lie in a sink, while they wait.
  struct Span {
    bool is_waiting() const {
      return begin.recording != 0 && current_sink != nullptr &&
             current_sink->mark().recording == begin.recording;
    }
    Mark begin, end;
  };

  Call(const Routine& routine, const Tensors& sources, std::span<const int64_t> draws)
      : results(routine.results_.size()), routine_(routine), draws_(draws) {
    for (const Tensor& source : sources) {
      const Value& value = value_of(routine.op_, source);
      const bool is_plain =
          value.layout.contiguous && !value.buffer->is_exposed.load(std::memory_order_relaxed);
      sources_.push_back(is_plain ? share(value) : stored_as(value, value.dtype, value.device));
    }
    for (const auto& [array, value] : routine.constants_) sources_.push_back(value);
  }

  // The arrays are kept only if no fragment can stand for them.
  void run() {
    if (!has_fragments()) return submit_all(routine_.statements_);
    span.begin = current_sink->mark();
    if (!replay(routine_.statements_, {})) keep(routine_.statements_, {});
    span.end = current_sink->mark();
    arrays.clear();
  }

  // For a derivative whose parent's call left these, or this.
  void run_after(Arrays given) {
    arrays = std::move(given);
    submit_all(routine_.beyond_parent_);
  }
  void run_after(const Routine& parent, Span earlier) {
    if (!has_fragments() || !earlier.is_waiting()) return run();
    if (replay(routine_.beyond_parent_, earlier)) return;
    // A fragment is made from values, which the parent must be run again to give.
    earlier.begin = current_sink->mark();
    arrays.resize(routine_.array_count_);
    for (const auto& [array, value] : parent.constants_) arrays[array] = value;
    submit_statements(parent.statements_);
    earlier.end = current_sink->mark();
    earlier.is_waiting() ? keep(routine_.beyond_parent_, earlier)
                         : submit_all(routine_.beyond_parent_);
    arrays.clear();
  }

  // What is held when the instructions run must be written out, and cannot be written over.
  void let_go() {
    arrays.clear();
    sources_.clear();
  }

  Arrays arrays;
  Arrays results;
  Span span;

 private:
  // Sources that lie in other ways need other fragments. A loop over x[t] meets a few.
  static constexpr std::size_t most_fragments = 12;

  static bool has_fragments() {
    return current_sink != nullptr && current_staging == nullptr && !is_batching() &&
           !Observer::is_any_watching();
  }

  void submit_statements(const Statements& statements) {
    arrays.resize(routine_.array_count_);
    for (std::size_t i = 0; i < routine_.sources_.size(); ++i)
      arrays[routine_.sources_[i].array] = sources_[i];
    for (const auto& [array, value] : routine_.constants_) arrays[array] = value;
    for (const Statement* statement : statements) run_statement(*statement, arrays, draws_);
  }

  void submit_all(const Statements& statements) {
    submit_statements(statements);
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = value_in(arrays, routine_.results_[i]);
  }

  std::vector<std::unique_ptr<Fragment>>& fragments_of(const Statements& statements) const {
    if (!current_sink->replays) current_sink->replays = std::make_shared<ReplayCache>();
    auto& known = current_sink->replays->of_routines;
    auto found = known.find(&statements);
    if (found == known.end() || found->second.routine.expired()) {
      std::erase_if(known, [](const auto& each) { return each.second.routine.expired(); });
      found = known.emplace(&statements, ReplayCache::OfRoutine{routine_.weak_from_this()}).first;
    }
    return found->second.fragments;
  }

  template <class Body>
  auto with_sources(const Statements& statements, Span earlier, const Body& body) const {
    SmallArray<const Value*, 16> values(sources_.size());
    std::transform(sources_.begin(), sources_.end(), values.begin(), std::mem_fn(&ValueRef::get));
    PooledVector<Parameter> parameters;
    for (const std::size_t word : statements.drawn) parameters.push_back(&draws_[word]);
    return body(Sources{values, parameters, earlier.begin, earlier.end});
  }

  bool replay(const Statements& statements, Span earlier) {
    auto& fragments = fragments_of(statements);
    return with_sources(statements, earlier, [&](Sources sources) {
      return std::any_of(fragments.begin(), fragments.end(),
                         [&](const auto& fragment) { return fragment->replay(sources, results); });
    });
  }

  void keep(const Statements& statements, Span earlier) {
    Sink& sink = *current_sink;
    sink.begin_fragment();
    try {
      submit_all(statements);
    } catch (...) {
      sink.drop_fragment();
      throw;
    }
    std::unique_ptr<Fragment> made = with_sources(
        statements, earlier, [&](Sources sources) { return sink.end_fragment(sources, results); });
    if (!made) return;
    auto& fragments = fragments_of(statements);
    fragments.insert(fragments.begin(), std::move(made));
    if (fragments.size() > most_fragments) fragments.pop_back();
  }

  const Routine& routine_;
  std::span<const int64_t> draws_;
  PooledVector<ValueRef> sources_;  // Then the constants.
};

// Its inputs are the call's sources, and then any arrays that the call has left.
class Routine::CallEntry final : public Entry {
 public:
  CallEntry(std::shared_ptr<const Routine> routine, Call& call, PooledVector<int64_t> draws)
      : Entry(routine->op_, routine->sources_.size() + call.arrays.size(),
              routine->output_edges_.size()),
        routine(std::move(routine)),
        span(call.span),
        draws(std::move(draws)) {
    std::transform(call.arrays.begin(), call.arrays.end(), inputs.end() - call.arrays.size(),
                   [](ValueRef& array) {
                     return Argument{{}, std::move(array)};
                   });
    if (is_batching()) drawn_ = BatchScope::current()->drawn;
  }

  void pull_back(Backward& step) const override {
    step.fuse_rest();
    const std::size_t count = routine->sources_.size();
    std::vector<bool> key;
    Tensors given;
    given.reserve(count + results.size());
    for (std::size_t i = 0; i < count; ++i) {
      key.push_back(step.needs(i) && routine->sources_[i].edge);
      given.push_back(step.input(i));
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      key.push_back(step.grad(i).defined());
      if (key.back()) given.push_back(step.grad(i));
    }
    key.push_back(recording);
    std::optional<BatchScope> as_at_first;
    if (is_batching()) as_at_first.emplace().drawn = drawn_;
    const Tensors gradients = routine->derivative(key)->call(std::move(given), this);
    as_at_first.reset();
    for (std::size_t i = 0, next = 0; i < count; ++i) {
      if (key[i] && gradients[next++].defined()) step.give(i, gradients[next - 1]);
    }
  }

  Arrays arrays() const {
    Arrays left;
    for (const Argument& input : std::span(inputs).subspan(routine->sources_.size()))
      left.push_back(input.saved);
    return left;
  }

  std::shared_ptr<const Routine> routine;
  Call::Span span;
  PooledVector<int64_t> draws;

 private:
  BatchAxes drawn_;
};

void Routine::check(const Tensors& sources) const {
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Variable& given = variable_of(op_, sources[i]);
    const Value& now = *given.value;
    const Value& traced = *sources_[i].value;
    if (!(now.type->dense() == *traced.type)) {
      fail(
          "{}: {} is {} {} on {}, but was {} {} on {} when the function was traced; compile it "
          "again for that",
          op_, i < input_count_ ? fmt::format("input {}", i) : "a captured tensor", now.shape(),
          now.dtype, now.device, traced.shape(), traced.dtype, traced.device);
    }
    if (i >= input_count_ && recording && given.edge && !sources_[i].edge) {
      fail(
          "{}: a captured tensor of shape {} needs a gradient, but did not when the function was "
          "traced; compile it again",
          op_, now.shape());
    }
  }
}

Tensors Routine::call(Tensors sources, const CallEntry* forward) const {
  if (sources.size() != input_count_)
    fail("{}: there are {} inputs, but the function was traced with {}", op_, sources.size(),
         input_count_);
  sources.insert(sources.end(), captured_.begin(), captured_.end());
  check(sources);
  PooledVector<int64_t> draws = forward != nullptr ? forward->draws : PooledVector<int64_t>();
  while (draws.size() < 2 * draw_count_) {
    const Draw draw = Draw::next();
    draws.insert(draws.end(), {static_cast<int64_t>(draw.seed), static_cast<int64_t>(draw.stream)});
  }

  static constinit char site = 0;
  FusedScope scope(&site);
  Call call(*this, sources, draws);
  if (forward == nullptr) {
    call.run();
  } else if (Arrays left = forward->arrays(); !left.empty()) {
    call.run_after(std::move(left));
  } else {
    call.run_after(*forward->routine, forward->span);
  }

  Tensors outputs;
  SmallArray<Tensor, 4> on_tape(output_edges_.size());
  for (std::size_t i = 0; i < output_edges_.size(); ++i) {
    outputs.push_back(call.results[i] ? make_tensor(std::move(call.results[i])) : Tensor());
    if (output_edges_[i]) on_tape[i] = outputs[i];
  }
  SmallArray<Use, 16> uses(sources.size());
  std::transform(sources.begin(), sources.end(), uses.begin(),
                 [](const Tensor& source) { return kept(source); });
  if (needs_entry(uses) &&
      std::any_of(on_tape.begin(), on_tape.end(), std::mem_fn(&Tensor::defined))) {
    connect(make_ref<CallEntry>(shared_from_this(), call, std::move(draws)), uses, on_tape,
            KeepResult::no);
  }
  call.let_go();
  announce(op_, outputs, uses);
  for (std::size_t i = 0; i < updated_.size() && !RepeatableRun::is_repeat(); ++i) {
    Variable& variable = variable_of(op_, captured_[updated_[i]]);
    change(variable, std::move(call.results[outputs.size() + i]), variable.edge);
  }
  scope.close();
  return outputs;
}

}  // namespace tapewind::detail
