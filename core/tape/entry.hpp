// The tape: a graph of entries, each owned by the results and later entries that depend on it.
// Entries hold values and edges, never variables, so there are no cycles, and a backward pass sees
// the values of its forward pass whatever has been assigned since.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "core/support/small_array.hpp"
#include "core/values/batching.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::detail {

class Backward;
class Entry;

// Where a gradient goes: to one result of one entry.
struct Edge {
  explicit operator bool() const { return static_cast<bool>(entry); }

  Ref<Entry> entry;
  std::uint32_t result = 0;
};

// Sees the gradient of each of an entry's results once it is complete, and may replace it.
class Hooks {
 public:
  virtual ~Hooks() = default;
  virtual Tensor apply(std::uint32_t result, Tensor gradient) const = 0;
};

// What few entries have. No backward pass over such an entry is replayed.
struct Notes : Pooled {
  // Of one result, in one forward pass.
  struct Tangent {
    std::uint64_t pass;
    std::uint32_t result;
    bool is_needed;  // Whether anything but that pass may want the entry.
    Tensor tensor;   // Undefined for zeros.
  };

  std::unique_ptr<Hooks> hooks;
  std::optional<BatchAxes> batch_axes;  // Of its results, if it was recorded while batching.
  bool hides_last_axis = false;         // Then that is an ordinary axis of its input.
  PooledVector<Tangent> tangents;
  std::uint64_t cut_by = 0;  // The forward pass that has dropped its inputs, if any has.
};

// One recorded op.
class Entry : public Counted {
 public:
  struct Argument {
    Edge edge;       // Empty if the input needs no gradient.
    ValueRef saved;  // Null unless the rule reads it.
  };
  struct Result {
    TypeRef type;  // Of its gradient.
    ValueRef saved;
  };

  Entry(const char* name, std::size_t input_count, std::size_t result_count)
      : name(name), inputs(input_count), results(result_count) {
    ++census.entries;
  }
  virtual ~Entry();
  // A loop, so that dropping a long tape cannot overflow the stack.
  static void destroy(Entry* entry);

  // The gradient rule.
  virtual void pull_back(Backward& step) const = 0;
  // A key is all that decides which instructions the rule submits, but for its tensors' types. The
  // user's own code has none, and so runs every time.
  virtual bool append_key(PooledVector<std::uint64_t>& /*keys*/) const { return false; }
  // The end of the key if it is this rule's, else null.
  virtual const std::uint64_t* match_key(const std::uint64_t* /*key*/) const { return nullptr; }
  // A number that the rule only hands on, as an Input::parameter, and so is not in its key.
  virtual Parameter parameter() const { return nullptr; }
  // Whether each element of its result depends on one of each input. The rule is then its own
  // transpose.
  virtual bool is_elementwise() const { return false; }

  Notes& annotate() { return *(notes ? notes : notes = std::make_unique<Notes>()); }
  const Hooks* hooks() const { return notes ? notes->hooks.get() : nullptr; }

  // Gives the entry its position, which comes after `latest`, that of its latest input.
  void append_to_tape(std::uint64_t latest) { position_ = clock_ = std::max(clock_, latest) + 1; }
  bool is_leaf() const { return position_ == 0; }
  // Greater than that of every entry that this one depends on.
  std::uint64_t position() const { return position_; }

  // Frees what was saved. If there was anything, the rule cannot run again.
  void release_saved() {
    const auto release = [this](auto& operand) {
      if (!operand.saved) return;
      spent_ = true;
      operand.saved = {};
    };
    inputs.for_each(release);
    results.for_each(release);
  }
  bool is_spent() const { return spent_; }

 private:
  bool spent_ = false;  // Here it fills a gap.

 public:
  const char* name;
  SmallArray<Argument, 2> inputs;
  SmallArray<Result, 1> results;
  std::unique_ptr<Notes> notes;

 private:
  static void destroy_waiting();

  // A logical clock: it also jumps past entries from other threads, so no shared counter is needed.
  static inline constinit thread_local std::uint64_t clock_ = 0;

  union {
    std::uint64_t position_ = 0;
    Entry* next_to_destroy_;
  };
};

// Where the tape ends at a variable, and where that variable's gradient is kept. It does not hold
// the variable, which tells it when it goes.
class Leaf final : public Entry {
 public:
  explicit Leaf(const Value& value) : Entry("leaf", 0, 1) { results[0].type = value.type->dense(); }
  void pull_back(Backward& /*step*/) const override {}

  // Calls `change` on the gradient. Threads that share weights may all be adding to it.
  template <class Change>
  auto with_gradient(Change change) {
    const std::lock_guard lock(mutex_);
    return change(gradient_);
  }
  Tensor exchange_gradient(Tensor gradient) {
    return with_gradient([&](Tensor& own) { return std::exchange(own, std::move(gradient)); });
  }

  // False once the variable is gone or frozen.
  std::atomic<bool> collects = false;

 private:
  std::mutex mutex_;
  Tensor gradient_;
};

}  // namespace tapewind::detail
