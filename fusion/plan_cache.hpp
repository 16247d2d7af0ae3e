#pragma once

#include <memory>
#include <vector>

#include "fusion/plan.hpp"

namespace tapewind::detail {

// One thread's plans, and a count of the traces that it has seen but not planned.
class PlanCache {
 public:
  static constexpr std::size_t most_plans = 64;

  // The plan that was used last, if it is for this trace. A loop's steps need no more than this.
  Plan* find_again(const Trace& trace);
  // Null if there is none. A matching hash is confirmed by comparing the traces.
  Plan* find(const Trace& trace, std::uint64_t hash);
  // Counts a sighting, and says whether the trace has now come often enough to repay a plan.
  bool deserves_plan(std::uint64_t hash);
  // The plan that has gone unused the longest makes room.
  Plan& insert(const Trace& trace, std::uint64_t hash, std::unique_ptr<Plan> plan);
  void release_memory_except(const Plan* kept) noexcept;
  void clear() { entries_.clear(); }

  std::vector<const Trace*> traces() const;

 private:
  struct Entry {
    std::uint64_t hash;
    std::uint64_t last_use;
    Trace trace;
    std::unique_ptr<Plan> plan;
  };
  struct Sightings {
    std::uint64_t hash = 0;
    std::uint32_t count = 0;
  };

  std::vector<Entry> entries_;
  std::vector<Sightings> seen_ = std::vector<Sightings>(4096);
  std::uint64_t uses_ = 0;
  std::size_t latest_ = 0;  // In entries_, unless that is empty.
};

}  // namespace tapewind::detail
