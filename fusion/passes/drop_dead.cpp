#include <algorithm>

#include "fusion/passes/passes.hpp"

namespace tapewind::detail {

void drop_dead(Graph& graph) {
  std::vector<bool> needed(graph.arrays.size());
  const auto is_needed = [&](const View& output) {
    return output.is_array() && (graph.arrays[output.array].held || needed[output.array]);
  };
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    if (can_fault(step->action.operation) ||
        std::any_of(step->outputs.begin(), step->outputs.end(), is_needed)) {
      step->for_each_dependency([&](Id array) { needed[array] = true; });
    } else {
      step->outputs.clear();
    }
  }
  graph.tidy();
}

}  // namespace tapewind::detail
