#include <utility>

#include "fusion/passes/passes.hpp"

namespace tapewind::detail {

void order_faults(Graph& graph) {
  // The two kinds come in alternating runs, and each run waits for the one before it.
  std::vector<Id> previous_run;
  std::vector<Id> run;
  bool run_updates = false;
  for (Step& step : graph.steps) {
    const bool updates = replaced_input(step.action, 0).has_value();
    if (!updates && !can_fault(step.action.operation)) continue;
    if (updates != std::exchange(run_updates, updates)) previous_run = std::exchange(run, {});
    step.after = previous_run;
    run.push_back(step.outputs.front().array);
  }
}

}  // namespace tapewind::detail
