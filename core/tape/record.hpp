// How an op puts itself on the tape, and what its gradient rule sees:
//
//   return record("square", std::move(result), {kept(x)},
//                 [](Backward& step) { return 2 * step.input(0) * step.grad(); });
#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <vector>

#include "core/tape/variable.hpp"
#include "core/values/observer.hpp"

namespace tapewind::detail {

// Whether this thread's ops go on the tape. Inside a rule, it says whether the pass is recorded.
inline constinit thread_local bool recording = true;

class RecordingScope {
 public:
  explicit RecordingScope(bool on) : before_(std::exchange(recording, on)) {}
  RecordingScope(const RecordingScope&) = delete;
  RecordingScope& operator=(const RecordingScope&) = delete;
  ~RecordingScope() { recording = before_; }

 private:
  bool before_;
};

// Positions start, start + step, ... of one axis.
struct Window {
  std::size_t axis = 0;
  int64_t start = 0;
  int64_t step = 1;
};

// The same in a rule, where the start is the parameter: w[word] is replayed for any word.
struct MovingWindow {
  // The window whose parameter this is.
  static const MovingWindow& around(Parameter parameter) {
    return *static_cast<const MovingWindow*>(parameter);
  }
  Window now() const { return {axis, parameter, step}; }

  int64_t parameter = 0;
  std::size_t axis = 0;
  int64_t step = 1;
};

// One entry's turn in a backward pass.
class Backward {
 public:
  // Takes every input that was kept, the others undefined, and returns the op's results.
  using Composition = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  // The gradient of a result. Of several results, those that nothing used have an undefined one.
  const Tensor& grad(std::size_t result = 0) const { return gradients_[result]; }
  std::size_t input_count() const { return entry_->inputs.size(); }
  // Of an input that needs a gradient.
  const Shape& input_shape(std::size_t input) const;

  // What was kept, with its edge if this pass is recorded; undefined if it was not kept.
  Tensor input(std::size_t index) const;
  Tensor result(std::size_t index = 0) const;
  // The same bare, to hand to an instruction.
  const ValueRef& input_value(std::size_t index) const { return entry_->inputs[index].saved; }
  const ValueRef& result_value(std::size_t index = 0) const { return entry_->results[index].saved; }

  bool needs(std::size_t input) const { return destinations_[input] != nowhere; }
  // Hands over the gradient of an input that needs one. It may have the shape, type and device of
  // the result that the input was broadcast to: undoing that is the engine's work.
  virtual void give(std::size_t input, Tensor gradient) = 0;
  // The same for a gradient that is zero outside a window. It costs only the size of `part`.
  // The window is the rule's own.
  virtual void give_window(std::size_t input, Tensor part, const MovingWindow& window) = 0;
  // Gives every gradient by differentiating the op's definition in simpler ops. This is how an op
  // with a backward kernel gets higher derivatives.
  virtual void give_by(const Composition& composition) = 0;
  // Lets the instructions of the rest of the pass wait, as inside `fused`.
  virtual void fuse_rest() {}

 protected:
  ~Backward() = default;

  static constexpr std::uint32_t nowhere = UINT32_MAX;

  Entry* entry_ = nullptr;
  const std::uint32_t* destinations_ = nullptr;  // The engine's number for each input's gradient.
  std::span<const Tensor> gradients_;
  bool attaches_ = true;  // If not, what was kept has no edges even if the pass is recorded.
};

// An op's input on its way to the tape. It may be undefined.
struct Use {
  Use() = default;
  Use(const Tensor& tensor, bool keep = false)
      : variable(TensorAccess::variable(tensor)), keep(keep) {}
  Use(const Variable* variable, bool keep) : variable(variable), keep(keep) {}

  const Variable* variable = nullptr;
  bool keep = false;
};

// An input whose value the rule reads.
inline Use kept(const Tensor& tensor, bool needed = true) { return {tensor, needed}; }

// Whether the rule reads the op's first result.
enum class KeepResult : bool { no, yes };

inline bool needs_entry(std::span<const Use> inputs) {
  if (!recording) return false;
  for (const Use& input : inputs) {
    if (input.variable != nullptr && input.variable->edge) return true;
  }
  return false;
}

// A rule either calls `give` itself, or returns the gradient of the op's only differentiable input,
// which is its first. Its instructions may be replayed in its place, so they must follow from its
// captures and its tensors' types alone.
template <class Rule>
class RuleEntry final : public Entry {
  static_assert(std::is_trivially_copyable_v<Rule>, "a rule captures no tensors: use kept()");

 public:
  RuleEntry(const char* op, std::size_t input_count, std::size_t result_count, const Rule& rule)
      : Entry(op, input_count, result_count), rule_(rule) {}

  void pull_back(Backward& step) const override {
    if constexpr (std::is_void_v<decltype(rule_(step))>) {
      rule_(step);
    } else {
      step.give(0, rule_(step));
    }
  }

  bool append_key(PooledVector<std::uint64_t>& keys) const override {
    for (const std::uint64_t word : key()) keys.push_back(word);
    return true;
  }
  const std::uint64_t* match_key(const std::uint64_t* other) const override {
    for (const std::uint64_t word : key()) {
      if (*other++ != word) return nullptr;
    }
    return other;
  }
  Parameter parameter() const override {
    if constexpr (has_parameter) return &rule_.parameter;
    return nullptr;
  }

  bool is_elementwise() const override {
    return requires { Rule::is_elementwise; };
  }

 private:
  static constexpr bool has_parameter = requires(Rule rule) { rule.parameter; };
  static inline constinit char code = 0;  // Its address stands for the type.

  using Key = std::array<std::uint64_t, 1 + (std::is_empty_v<Rule> ? 0 : (sizeof(Rule) + 7) / 8)>;

  // Padding that differs only costs a replay.
  Key key() const {
    Key words{std::bit_cast<std::uint64_t>(&code)};
    if constexpr (!std::is_empty_v<Rule>) {
      Rule copy = rule_;
      if constexpr (has_parameter) copy.parameter = 0;
#if __has_builtin(__builtin_clear_padding)
      __builtin_clear_padding(&copy);
#endif
      std::memcpy(&words[1], &copy, sizeof copy);
    }
    return words;
  }

  Rule rule_;
};

// Gives each new entry's results their tangents, before anything else can use them.
class TangentSource {
 public:
  virtual void push_forward(Entry& entry, std::span<const Tensor> results) = 0;

 protected:
  ~TangentSource() = default;
};
inline constinit thread_local TangentSource* tangent_source = nullptr;

class TangentScope {
 public:
  explicit TangentScope(TangentSource* source) : before_(std::exchange(tangent_source, source)) {}
  TangentScope(const TangentScope&) = delete;
  TangentScope& operator=(const TangentScope&) = delete;
  ~TangentScope() { tangent_source = before_; }

 private:
  TangentSource* before_;
};

// Gives all results the batch axes of all inputs, so that each member has gradients of its own.
void note_batch_axes(Entry& entry, std::span<const Use> inputs, std::span<const Tensor> results);

// Puts a new entry on the tape, between the inputs and the results, which have no edges yet.
inline void connect(Ref<Entry> entry, std::span<const Use> inputs, std::span<const Tensor> results,
                    KeepResult keep) {
  Entry& added = *entry;
  Entry::Argument* argument = added.inputs.begin();
  std::uint64_t latest = 0;
  // What is constructed over is empty, which the compiler cannot tell.
  for (const auto& [variable, is_kept] : inputs) {
    Entry::Argument& input = *argument++;
    if (variable == nullptr) continue;
    if (is_kept) std::construct_at(&input.saved, variable->value);
    if (!variable->edge) continue;
    latest = std::max(latest, variable->edge.entry->position());
    std::construct_at(&input.edge, variable->edge);
  }
  added.append_to_tape(latest);
  if (is_batching()) [[unlikely]] {
    note_batch_axes(added, inputs, results);
  }

  const auto attach = [&](std::uint32_t index, Ref<Entry> owner) {
    Variable& result = *TensorAccess::variable(results[index]);
    std::construct_at(&added.results[index].type, result.value->type->dense());
    std::construct_at(&result.edge, Edge{std::move(owner), index});
  };
  for (std::uint32_t index = 1; index < results.size(); ++index) {
    if (results[index].defined()) attach(index, entry);
  }
  if (results[0].defined()) attach(0, std::move(entry));
  if (keep == KeepResult::yes) added.results[0].saved = value_or_null(results[0]);
  if (tangent_source != nullptr) [[unlikely]] {
    tangent_source->push_forward(added, results);
  }
}

// For an op that never joins the tape. `record` and `record_all` do this for the others.
inline void announce(const char* op, std::span<const Tensor> results,
                     std::span<const Use> inputs = {}) {
  Observer::tell(&Observer::on_op, op, inputs, results);
}

inline Tensor announced(const char* op, Tensor result, std::initializer_list<Use> inputs = {}) {
  announce(op, {&result, 1}, inputs);
  return result;
}

// For an op with several results, of which some may be undefined.
template <class Rule>
void record_all(const char* op, std::span<const Tensor> results, std::span<const Use> inputs,
                const Rule& rule, KeepResult keep = KeepResult::no) {
  if (needs_entry(inputs)) {
    connect(make_ref<RuleEntry<Rule>>(op, inputs.size(), results.size(), rule), inputs, results,
            keep);
  }
  announce(op, results, inputs);
}

template <class Rule>
Tensor record(const char* op, ValueRef value, std::initializer_list<Use> inputs, const Rule& rule,
              KeepResult keep = KeepResult::no) {
  const bool differentiable = is_floating(value->dtype);
  Tensor result = make_tensor(std::move(value));
  differentiable ? record_all(op, {&result, 1}, inputs, rule, keep)
                 : announce(op, {&result, 1}, inputs);
  return result;
}

}  // namespace tapewind::detail
