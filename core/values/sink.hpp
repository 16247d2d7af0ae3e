#pragma once

#include <memory>

#include "core/values/input.hpp"

namespace tapewind::detail {

class ReplayCache;

// A point among the instructions that wait in a sink. It means nothing once those have run.
struct Mark {
  std::uint64_t recording = 0;  // 0 for none. No two in a process are the same.
  std::uint32_t results = 0;
};

// All that a run of instructions takes from outside. The same value may stand in it many times.
struct Sources {
  std::span<const Value* const> values;
  std::span<const Parameter> parameters;
  // An earlier run that still waits, and whose results it may read though nobody holds them.
  Mark earlier_begin{}, earlier_end{};
};

// Instructions that a sink was given one by one, and can take again all at once.
class Fragment {
 public:
  virtual ~Fragment() = default;
  // Submits them for other sources, and makes new results. It does nothing, and returns false,
  // unless the sources have the types of the first ones, and share buffers wherever those did.
  // A parameter that no instruction took may have decided something, and so must be the same.
  virtual bool replay(Sources sources, std::span<ValueRef> results) const = 0;
  virtual std::size_t bytes() const = 0;
};

// Takes a thread's instructions in place of the backends, to run them later. It does not hold their
// results, and so is told when one goes.
class Sink {
 public:
  virtual ~Sink() = default;
  // The work is for the device of its outputs.
  virtual void accept(const Action& action, Inputs inputs, Outputs outputs) = 0;
  // Runs everything that waits.
  virtual void flush() = 0;
  // The host is about to read the buffer.
  virtual void before_read(const Buffer& buffer) = 0;

  // Nobody holds this waiting buffer any more. If that is another thread's, it is left for its sink
  // to destroy, and the answer is false.
  static bool forget(Buffer& buffer);
  // The buffer waits no longer. False if it was left to the sink, which must now destroy it.
  static bool stop_waiting(Buffer& buffer);

  // A hash of the instructions since it was last taken, which is the same for like steps.
  virtual std::uint64_t take_fingerprint() { return 0; }
  virtual Mark mark() const { return {}; }
  virtual void begin_fragment() {}
  virtual void drop_fragment() noexcept {}
  // Null if the instructions since then were not all that happened, or read more than the sources.
  // Some results may be null.
  virtual std::unique_ptr<Fragment> end_fragment(Sources /*sources*/,
                                                 std::span<const ValueRef> /*results*/) {
    return nullptr;
  }
  // The fragments that backward passes have made. They last no longer than this pointer does.
  std::shared_ptr<ReplayCache> replays;

  // The waiting buffers by slot, each of which is made null when it goes.
  Buffer** awaited = nullptr;
};

inline constinit thread_local Sink* current_sink = nullptr;

}  // namespace tapewind::detail
