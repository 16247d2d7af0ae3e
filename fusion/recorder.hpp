#pragma once

#include <map>
#include <optional>

#include "fusion/arena.hpp"
#include "fusion/plan_cache.hpp"
#include "fusion/recording.hpp"
#include "tapewind/fused.hpp"

namespace tapewind::detail {

// The sink of a thread that is inside `fused`: it records, and at each flush finds or makes a plan.
class Recorder final : public Sink {
 public:
  void accept(const Action& action, Inputs inputs, Outputs outputs) override;
  void flush() override;
  // All that is kept for later steps. It may be called from within any allocation.
  void release_memory() noexcept;

  Fusion mode = Fusion::repeated;
  FusionCounters counters;

 private:
  void run_waiting();
  Plan* plan_for(const Trace& trace);
  void run(Plan& plan);
  void explain_miss(const Trace& trace);
  void reset();

  Recording recording_{*this};
  PlanCache plans_;
  std::map<const Backend*, Arena> arenas_;
  const Plan* running_ = nullptr;
  std::optional<Trace> last_miss_;  // Kept only to explain the next.
};

}  // namespace tapewind::detail
