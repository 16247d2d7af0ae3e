#include "core/instructions/term.hpp"
#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

bool is_fill(const GraphNode& node) {
  return node.is<Map>() && node.action.formula == &identity_formula() && !node.inputs[0].is_array();
}

bool takes_number(const GraphNode& node, std::size_t input) {
  if (node.takes_formula()) return input >= node.first_formula_input();
  if (node.is<CrossEntropyBackward>() || node.is<ScatterAdd>())
    return input + 1 == node.inputs.size();
  return node.is<SliceUpdate>() && input == 0;
}

}  // namespace

void fold_constants(Graph& graph) {
  const PooledVector<Id> producers = graph.producers();
  for (GraphNode& node : graph.nodes) {
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      View& input = node.inputs[index];
      if (!input.is_array() || producers[input.array] == no_id) continue;
      const GraphNode& fill = graph.nodes[producers[input.array]];
      // The number must be converted once, to the same type, either way.
      const bool same_types =
          input.dtype == node.action.compute && input.dtype == fill.action.compute;
      if (is_fill(fill) && same_types && takes_number(node, index)) input = fill.inputs[0];
    }
  }
}

}  // namespace tapewind::detail
