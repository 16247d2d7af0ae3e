#include "fusion/plan_cache.hpp"

#include <algorithm>

namespace tapewind::detail {

Plan* PlanCache::find_again(const Trace& trace) {
  const bool repeats = !entries_.empty() && entries_[latest_].trace == trace;
  return repeats ? entries_[latest_].plan.get() : nullptr;
}

Plan* PlanCache::find(const Trace& trace, std::uint64_t hash) {
  for (Entry& entry : entries_) {
    if (entry.hash != hash || entry.trace != trace) continue;
    entry.last_use = ++uses_;
    latest_ = static_cast<std::size_t>(&entry - entries_.data());
    return entry.plan.get();
  }
  return nullptr;
}

bool PlanCache::deserves_plan(std::uint64_t hash) {
  // Two cells per hash, so that two traces that alternate cannot keep erasing each other.
  const std::size_t place = hash % seen_.size();
  Sightings* cell = &seen_[place];
  Sightings* other = &seen_[place ^ 1U];
  if (cell->hash != hash) {
    std::swap(*cell, *other);
    if (cell->hash != hash) *cell = {hash};
  }
  // A full cache asks for more, or a cycle of more traces than it holds would be planned for ever.
  const std::uint32_t needed = entries_.size() < most_plans ? 2 : 32;
  if (++cell->count < needed) return false;
  *cell = {};
  return true;
}

Plan& PlanCache::insert(const Trace& trace, std::uint64_t hash, std::unique_ptr<Plan> plan) {
  if (entries_.size() == most_plans) {
    entries_.erase(
        std::min_element(entries_.begin(), entries_.end(),
                         [](const Entry& a, const Entry& b) { return a.last_use < b.last_use; }));
  }
  entries_.push_back({hash, ++uses_, trace, std::move(plan)});
  latest_ = entries_.size() - 1;
  return *entries_.back().plan;
}

void PlanCache::release_memory_except(const Plan* kept) noexcept {
  for (Entry& entry : entries_) {
    if (entry.plan.get() != kept) entry.plan->release_memory();
  }
}

std::vector<const Trace*> PlanCache::traces() const {
  std::vector<const Trace*> all;
  for (const Entry& entry : entries_) all.push_back(&entry.trace);
  return all;
}

}  // namespace tapewind::detail
