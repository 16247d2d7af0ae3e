#include "core/term.hpp"
#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

bool is_fill(const Step& step) {
  return step.is<Map>() && step.action.formula == &identity_formula() && !step.inputs[0].is_array();
}

bool takes_number(const Step& step, std::size_t input) {
  if (step.takes_formula()) return input >= step.first_formula_input();
  if (step.is<CrossEntropyBackward>()) return input + 1 == step.inputs.size();
  return step.is<Patch>() && input == 0;
}

}  // namespace

void fold_fills(Graph& graph) {
  const std::vector<Id> producers = graph.producers();
  for (Step& step : graph.steps) {
    for (std::size_t index = 0; index < step.inputs.size(); ++index) {
      View& input = step.inputs[index];
      if (!input.is_array() || producers[input.array] == no_id) continue;
      const Step& fill = graph.steps[producers[input.array]];
      // The number must be converted once, to the same type, either way.
      const bool same_types =
          input.dtype == step.action.compute && input.dtype == fill.action.compute;
      if (is_fill(fill) && same_types && takes_number(step, index)) input = fill.inputs[0];
    }
  }
}

}  // namespace tapewind::detail
