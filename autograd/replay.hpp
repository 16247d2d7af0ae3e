// A backward pass is not the user's code. Inside `fused`, one over a tape that is built like an
// earlier one would submit the same instructions, so those are submitted whole and no rule runs.
#pragma once

#include <memory>

#include "autograd/stretch.hpp"
#include "autograd/tape_pattern.hpp"
#include "autograd/walk.hpp"
#include "core/values/sink.hpp"

namespace tapewind::detail {

struct Replay {
  std::size_t bytes() const { return pattern.bytes() + fragment->bytes(); }

  std::uint64_t fingerprint;
  bool allows_tf32;
  std::uint32_t root_result;
  TapePattern pattern;
  // Where each gradient belongs: a visit, and which of its results.
  PooledVector<std::pair<std::uint32_t, std::uint32_t>> ends{};
  bool to_leaves = false;
  std::unique_ptr<Fragment> fragment{};
};

class ReplayCache {
 public:
  void insert(std::unique_ptr<Replay> replay);

  std::vector<std::unique_ptr<Replay>> replays;  // The most recently used first.
  Sightings misses;
  std::uint32_t miss_count = 0;
  TapeMatch match;  // Kept for its memory.
  StretchCache stretches;

  // Those of a traced function, for sources that lie in different ways.
  struct OfRoutine {
    std::weak_ptr<const void> routine;
    std::vector<std::unique_ptr<Fragment>> fragments{};
  };
  std::unordered_map<const void*, OfRoutine> of_routines;
};

// One backward pass, which is either replayed, or walked and perhaps kept.
class Replayer {
 public:
  struct Gradient {
    Entry* entry;
    Tensor tensor;  // Undefined if nothing flowed there.
  };

  // With no targets, the pass is to the leaves.
  Replayer(std::span<const Root> roots, std::span<const Tensor> targets, std::uint64_t earliest,
           BackwardOptions options);
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;
  ~Replayer();

  // The gradient of each target, or of each collecting leaf; nothing if the tape must be walked.
  std::optional<PooledVector<Gradient>> replay();

  // A walk calls these before its first rule, and after its last with the gradients as above.
  // Visits are numbered in the order in which a breadth-first search from the root finds them.
  void begin(std::span<const Visit> visits, std::span<const std::uint32_t> sources);
  void end(std::span<const Gradient> gradients);
  // Once it has begun: whether the walk may replay parts of the tape.
  bool looks_for_stretches() const;

 private:
  struct Capture;

  std::span<const Root> roots_;
  std::span<const Tensor> targets_;
  std::uint64_t earliest_;
  bool retains_;
  Sink* sink_ = nullptr;  // Null if this pass is neither replayed nor kept.
  std::uint64_t fingerprint_ = 0;
  bool wants_capture_ = false;
  std::unique_ptr<Capture> capture_;
};

}  // namespace tapewind::detail
