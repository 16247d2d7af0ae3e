// Hidden batch axes. Inside `vmap` a value stands for one value for each member of a batch. Its
// buffer has no memory of its own, so views of it cost what they always do, and ops cannot tell.
// `submit` reveals the hidden axis, and runs each instruction once for all members.
#pragma once

#include <algorithm>
#include <optional>

#include "core/values/input.hpp"
#include "tapewind/error.hpp"

namespace tapewind::detail {

struct BatchAxis {
  static BatchAxis make(int64_t size);
  bool operator==(const BatchAxis&) const = default;

  std::uint64_t id;
  int64_t size;
};

class BatchAxes : public PooledVector<BatchAxis> {
 public:
  bool has(BatchAxis axis) const { return std::find(begin(), end(), axis) != end(); }
  void include(const BatchAxes& others) {
    for (const BatchAxis axis : others) {
      if (!has(axis)) push_back(axis);
    }
  }
};

// What a buffer with hidden axes has in place of memory.
struct Batched {
  // An instruction that runs when its result is first needed.
  struct Deferred {
    Action action;
    std::array<ValueRef, 2> inputs;
    TypeRef type;
  };

  BatchAxes axes;
  PooledVector<int64_t> strides{};  // By axis, in elements.
  Ref<Buffer> storage{};
  std::size_t offset = 0;
  std::optional<Deferred> deferred{};  // If so, there is no storage yet.
};

// Batched values may be used while one lives. It starts out like the one that it is inside.
class BatchScope {
 public:
  BatchScope() : outer_(std::exchange(current_, this)) {
    if (outer_ == nullptr) return;
    open = outer_->open;
    drawn = outer_->drawn;
  }
  // As if there were none.
  struct Suspended {};
  explicit BatchScope(Suspended /*suspended*/) : outer_(std::exchange(current_, nullptr)) {}
  BatchScope(const BatchScope&) = delete;
  BatchScope& operator=(const BatchScope&) = delete;
  ~BatchScope() { current_ = outer_; }

  static const BatchScope* current() { return current_; }

  BatchAxes open;   // Each member of these has gradients of its own. Others' are summed.
  BatchAxes drawn;  // Each member of these draws random numbers of its own.
  // Results are likely to be summed over an axis, so instructions that could do that too wait.
  bool defers = false;

 private:
  static inline constinit thread_local BatchScope* current_ = nullptr;
  BatchScope* outer_;
};

inline bool is_batching() { return BatchScope::current() != nullptr; }
inline bool is_open(BatchAxis axis) {
  return is_batching() && BatchScope::current()->open.has(axis);
}
inline bool draws_for_members() { return is_batching() && !BatchScope::current()->drawn.empty(); }

inline bool is_batched(const Value& value) { return value.buffer->batched() != nullptr; }
const BatchAxes& batch_axes(const Value& value);

// The members' values along a new first axis. It repeats a value that lacks the axis.
ValueRef revealed(const Value& value, BatchAxis axis);
// The way back.
ValueRef concealed(const Value& stacked, BatchAxis axis);
// Makes `output`, which is new, stand for the members of a contiguous value.
void conceal_in(const Value& output, const Value& stacked, BatchAxis axis);
// The same value, as one that has all of these axes.
ValueRef with_batch_axes(const Value& value, const BatchAxes& axes);
// Every member's elements, along a new first axis if there are any hidden ones.
ValueRef of_all_members(const Value& value);

// If the instruction involves a hidden axis, submits it for all members and returns true.
bool submit_if_batched(const Action& action, Inputs inputs, Outputs outputs);
// Gives a buffer whose instruction was deferred its storage.
void run_deferred(Buffer& buffer);
// The sum over the members, if a deferred instruction can give that at once; else null.
ValueRef deferred_sum(const Value& value, BatchAxis axis);

// What reading a batched value on the host throws.
class BatchedRead : public Error {
 public:
  using Error::Error;
};
[[noreturn]] void refuse_batched(const Batched& batched);

}  // namespace tapewind::detail
