#include <algorithm>
#include <unordered_map>

#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

std::uint64_t hash_of(const Step& step) {
  std::uint64_t hash = step.action.operation.index();
  for (const View& input : step.inputs)
    hash = mix_hash(mix_hash(hash, input.array), input.argument);
  return hash;
}

// Views name their arguments, so numbers and offsets that merely happen to be equal never match.
bool repeats(const Step& step, const Step& earlier) {
  const auto alike = [](const View& a, const View& b) {
    return a.kind == b.kind && a.dtype == b.dtype && a.layout == b.layout;
  };
  return step.action == earlier.action && step.inputs == earlier.inputs &&
         step.after == earlier.after &&
         std::equal(step.outputs.begin(), step.outputs.end(), earlier.outputs.begin(),
                    earlier.outputs.end(), alike);
}

}  // namespace

void drop_repeats(Graph& graph) {
  std::unordered_multimap<std::uint64_t, const Step*> seen;
  std::vector<Graph::Move> moves(graph.arrays.size());
  const auto is_held = [&](const View& view) {
    return view.is_array() && graph.arrays[view.array].held;
  };
  for (Step& step : graph.steps) {
    Graph::follow(moves, step);
    const std::uint64_t hash = hash_of(step);
    const auto [first, last] = seen.equal_range(hash);
    const auto match =
        std::find_if(first, last, [&](const auto& entry) { return repeats(step, *entry.second); });
    if (match == last) {
      seen.emplace(hash, &step);
    } else if (std::none_of(step.outputs.begin(), step.outputs.end(), is_held)) {
      for (std::size_t i = 0; i < step.outputs.size(); ++i) {
        if (step.outputs[i].is_array())
          moves[step.outputs[i].array] = {match->second->outputs[i].array};
      }
      step.outputs.clear();
    }
  }
  graph.tidy();
}

}  // namespace tapewind::detail
