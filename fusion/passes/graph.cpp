#include "fusion/passes/graph.hpp"

#include <algorithm>
#include <queue>

#include "core/instructions/term.hpp"

namespace tapewind::detail {
namespace {

std::size_t bytes_of(const View& view) {
  return static_cast<std::size_t>(view.layout.numel) * size_of(view.dtype);
}

View view_of(const Graph& graph, const Cursor::Use& use) {
  const OperandType& type = use.type;
  View view{type.kind, type.dtype, type.aligned};
  if (type.has_argument()) view.argument = use.argument;
  if (!type.is_array()) return view;
  view.layout = *type.array;
  view.array = graph.array_of(use.slot);
  return view;
}

// What a node's result updates, followed back to an input of the whole graph that nobody holds.
Id original_of(const Graph& graph, const GraphNode& node, std::size_t result) {
  const std::optional<std::size_t> replaced =
      node.is<SliceUpdate>() ? 0 : replaced_input(node.action, result);
  if (!replaced) return no_id;
  const View& old = node.inputs[*replaced];
  if (!old.is_array() || old.argument != no_id || old.layout != node.outputs[result].layout)
    return no_id;
  const Array& array = graph.arrays[old.array];
  return old.array < graph.input_count && !array.held ? old.array : array.original;
}

}  // namespace

bool GraphNode::takes_formula() const {
  const auto* reduce = std::get_if<Reduce>(&action.operation);
  if (reduce != nullptr) return !finds_position(reduce->kind);
  return is<Map>() || first_formula_input() != 0;
}

bool GraphNode::is_copy() const {
  return is<Map>() && *action.formula == identity_formula() && inputs[0].is_array() &&
         inputs[0].shape() == outputs[0].shape();
}

void GraphNode::set_formula(Formula formula) {
  own_formula = std::make_shared<const Formula>(std::move(formula));
  action.formula = own_formula.get();
}

Graph::Graph(const Block& block)
    : backend(backend_for(block.device())),
      input_count(block.input_count),
      is_loop(block.is_loop),
      arrays(input_count + block.extent.results),
      nodes(block.instructions.size()) {
  for (Id input = 0; input < input_count; ++input) arrays[input].held = true;
  for (const Slot slot : block.dead_inputs) arrays[array_of(slot)].held = false;
  for (const Slot slot : block.live_results) arrays[array_of(slot)].held = true;
  for (Cursor at(block); at; ++at) {
    GraphNode& node = nodes[at.position().instructions];
    node.action = at.signature();
    node.inputs.reserve(at.signature().input_count);
    at.for_each_input([&](std::size_t /*position*/, const Cursor::Use& use) {
      node.inputs.push_back(view_of(*this, use));
    });
    at.for_each_output([&](std::size_t /*position*/, const Cursor::Use& use) {
      const View& output = node.outputs.emplace_back(view_of(*this, use));
      if (!output.is_array()) return;
      arrays[output.array].bytes = bytes_of(output);
      arrays[output.array].original = original_of(*this, node, node.outputs.size() - 1);
    });
  }
  for (const auto [input, result] : block.carries) {
    arrays[array_of(input)].held = false;
    arrays[array_of(result)].original = array_of(input);
  }
}

View Graph::add_temporary(const Shape& shape, DType dtype) {
  View view{Operand::Kind::array, dtype, true, Layout(shape), static_cast<Id>(arrays.size())};
  arrays.push_back({.bytes = bytes_of(view)});
  return view;
}

bool Graph::is_whole(const View& view) const {
  return view.is_array() && view.layout.contiguous && bytes_of(view) == arrays[view.array].bytes;
}

PooledVector<Id> Graph::producers() const {
  PooledVector<Id> result(arrays.size(), no_id);
  for (Id index = 0; index < nodes.size(); ++index) {
    for (const View& output : nodes[index].outputs) {
      if (output.is_array()) result[output.array] = index;
    }
  }
  return result;
}

PooledVector<Id> Graph::use_counts() const {
  PooledVector<Id> counts(arrays.size());
  for (const GraphNode& node : nodes) node.for_each_dependency([&](Id array) { ++counts[array]; });
  return counts;
}

PooledVector<std::size_t> Graph::earliest_stages() const {
  const PooledVector<Id> producer = producers();
  PooledVector<std::size_t> stages(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    nodes[index].for_each_dependency([&](Id array) {
      if (producer[array] != no_id)
        stages[index] = std::max(stages[index], stages[producer[array]] + 1);
    });
  }
  return stages;
}

PooledVector<std::size_t> Graph::latest_stages() const {
  if (nodes.empty()) return {};
  const PooledVector<Id> producer = producers();
  PooledVector<std::size_t> stages = earliest_stages();
  stages.assign(nodes.size(), std::size_t{*std::max_element(stages.begin(), stages.end())});
  for (std::size_t index = nodes.size(); index-- > 0;) {
    nodes[index].for_each_dependency([&](Id array) {
      if (producer[array] == no_id) return;
      stages[producer[array]] = std::min(stages[producer[array]], stages[index] - 1);
    });
  }
  return stages;
}

void Graph::follow(std::span<const Move> moves, GraphNode& node) {
  const auto moved = [&](Id array) { return array < moves.size() && moves[array].array != no_id; };
  for (View& input : node.inputs) {
    if (!moved(input.array)) continue;
    input.shift += moves[input.array].shift;
    input.array = moves[input.array].array;
  }
  for (Id& array : node.after) {
    if (moved(array)) array = moves[array].array;
  }
}

// A node that stands too early is put off. Bringing its sources forward instead would make a whole
// backward pass overtake the nodes that let go of its activations.
void Graph::tidy() {
  std::erase_if(nodes, [](const GraphNode& node) { return node.outputs.empty(); });
  const PooledVector<Id> producer = producers();
  bool is_in_order = true;
  for (Id index = 0; index < nodes.size(); ++index) {
    nodes[index].for_each_dependency(
        [&](Id array) { is_in_order &= producer[array] == no_id || producer[array] < index; });
  }
  if (is_in_order) return;

  PooledVector<Id> unmet(nodes.size());
  PooledVector<PooledVector<Id>> dependents(nodes.size());
  std::priority_queue<Id, PooledVector<Id>, std::greater<>> ready;
  for (Id index = 0; index < nodes.size(); ++index) {
    nodes[index].for_each_dependency([&](Id array) {
      if (producer[array] == no_id) return;
      dependents[producer[array]].push_back(index);
      ++unmet[index];
    });
    if (unmet[index] == 0) ready.push(index);
  }
  PooledVector<GraphNode> ordered;
  ordered.reserve(nodes.size());
  while (!ready.empty()) {
    const Id index = ready.top();
    ready.pop();
    ordered.push_back(std::move(nodes[index]));
    for (const Id dependent : dependents[index]) {
      if (--unmet[dependent] == 0) ready.push(dependent);
    }
  }
  nodes = std::move(ordered);
}

View transposed(View matrix) {
  matrix.layout = transposed(matrix.layout, 0, 1);
  return matrix;
}

}  // namespace tapewind::detail
