// Rent or buy: which parts of a trace have come often enough to repay a plan. It goes by counts
// alone, so a program makes the same choices, and gets the same bits, on every run.
#pragma once

#include <optional>

#include "core/support/sightings.hpp"
#include "fusion/batch/batches.hpp"
#include "fusion/cache.hpp"
#include "fusion/run/program.hpp"

namespace tapewind::detail {

class Planner {
 public:
  // A body has been called, whose traces each stand for `weight` of their kind.
  void begin_call(std::uint32_t weight);
  // It lasts until the next call.
  const Strategy& strategy_for(const Recording& recording, Fusion mode, FusionCounters& counters);
  // The hash of that trace if there was no room for its plan, and otherwise 0.
  std::uint64_t turned_away() const { return turned_away_; }
  // All that is kept for later steps. It may be called from within any allocation.
  void release_memory() const noexcept;

 private:
  class Draft;

  bool has_recurred(std::uint64_t hash);
  bool repays_planning(const Trace& trace);
  bool has_room() const { return !programs_.is_full() && !plans_.is_full(); }

  Cache<Trace, Program> programs_;
  Cache<Block, std::shared_ptr<Plan>> plans_;
  // Those of loops are short, and each batch size has several.
  Cache<Block, std::shared_ptr<Plan>, 4 * most_cache_entries> bodies_;
  Sightings sightings_;
  std::optional<Program> passing_;  // For a trace that has not come often enough to be kept.
  std::optional<Batches> batches_;  // Likewise.
  std::optional<Trace> last_miss_;  // Kept only to explain the next.
  std::uint64_t turned_away_ = 0;
  std::uint32_t calls_ = 0;
  std::uint32_t weight_ = 1;
  std::uint32_t novelty_ = 0;  // It rises with each call that brings a new trace, and else falls.
  bool is_call_novel_ = false;
};

}  // namespace tapewind::detail
