#include "fusion/passes/compose.hpp"

#include <algorithm>

#include "core/instructions/term.hpp"

namespace tapewind::detail {
namespace {

const Shape& shape_of(const GraphNode& node) { return node.outputs.front().shape(); }

const Formula& formula_of(const GraphNode& node) {
  return node.action.formula != nullptr ? *node.action.formula : identity_formula();
}

// A map over another shape with as many elements, if its inputs' strides allow.
std::optional<GraphNode> restated(GraphNode map, const Shape& shape) {
  const Shape before = shape_of(map);
  if (map.outputs.front().layout.numel != Layout(shape).numel) return std::nullopt;
  for (View& input : map.inputs) {
    if (!input.is_array() || input.layout.numel == 1) {
      input.layout = {};
      continue;
    }
    const std::optional<Layout> layout =
        reshaped({before, broadcast_strides(input.layout, before.size())}, shape);
    if (!layout) return std::nullopt;
    input.layout = *layout;
  }
  for (View& output : map.outputs) output.layout = Layout(shape);
  return map;
}

// The function that rounds a result as storing it would, if it is stored in 16 bits.
std::optional<Fn> rounding_of(const GraphNode& node, std::size_t result) {
  const DType dtype = node.outputs[result].dtype;
  if (!is_half(dtype) || node.action.compute != DType::float32) return std::nullopt;
  return dtype == DType::bfloat16 ? Fn::as_bfloat16 : Fn::as_float16;
}

// Whether a formula can tell what storing a result and loading it again would give.
bool survives_storing(const GraphNode& node, std::size_t result) {
  if (node.outputs[result].dtype == node.action.compute || rounding_of(node, result)) return true;
  const Formula& body = formula_of(node);
  const Register root = body.results()[result];
  return root >= body.input_count() && is_comparison(body.nodes()[root - body.input_count()].fn);
}

std::optional<std::size_t> result_read_by(const GraphNode& node, const View& input) {
  for (std::size_t result = 0; result < node.outputs.size(); ++result) {
    if (input.is_array() && node.outputs[result].array == input.array) return result;
  }
  return std::nullopt;
}

// Each element of the second may depend only on the same element of the first.
bool reads_element_by_element(const Graph& graph, const GraphNode& first, const GraphNode& second) {
  for (std::size_t index = 0; index < second.inputs.size(); ++index) {
    const View& input = second.inputs[index];
    const std::optional<std::size_t> result = result_read_by(first, input);
    if (result &&
        (index < second.first_formula_input() || *result >= first.formula_output_count() ||
         !graph.is_whole(input) || !survives_storing(first, *result))) {
      return false;
    }
  }
  return std::none_of(first.outputs.begin(), first.outputs.end(), [&](const View& output) {
    return std::find(second.after.begin(), second.after.end(), output.array) != second.after.end();
  });
}

// The host's own inputs, then each input of the two formulas once.
PooledVector<View> joint_inputs(const GraphNode& host, const GraphNode& first,
                                const GraphNode& second) {
  const auto own = static_cast<std::ptrdiff_t>(host.first_formula_input());
  PooledVector<View> inputs;
  inputs.reserve(first.inputs.size() + second.inputs.size());
  inputs.assign(host.inputs.begin(), host.inputs.begin() + own);
  for (const GraphNode* node : {&first, &second}) {
    for (const View& input : std::span(node->inputs).subspan(node->first_formula_input())) {
      const bool known = std::find(inputs.begin() + own, inputs.end(), input) != inputs.end();
      if (!known && !result_read_by(first, input)) inputs.push_back(input);
    }
  }
  return inputs;
}

// Its epilogue would be a kernel of its own, and would keep the library from adding the bias.
bool is_left_to_library(const Graph& graph, const GraphNode& node) {
  constexpr double fewest_multiplications = 1e8;
  if (!node.is<Matmul>() || !graph.backend.has_tensor_cores()) return false;
  const View& left = node.inputs[0];
  return is_half(left.dtype) && static_cast<double>(node.outputs[0].layout.numel) *
                                        static_cast<double>(left.shape().back()) >=
                                    fewest_multiplications;
}

// The two have one shape, and `host` is one of them.
std::optional<GraphNode> joined(const GraphNode& host, const GraphNode& first,
                                const GraphNode& second, const std::function<bool(Id)>& is_needed) {
  GraphNode joint{host.action, joint_inputs(host, first, second), {}, first.after};
  joint.after.insert(joint.after.end(), second.after.begin(), second.after.end());
  const std::span<const View> shared = std::span(joint.inputs).subspan(host.first_formula_input());
  const std::size_t first_shared = host.is<Map>() ? 0 : 1;  // Input 0 is an operation's own result.
  if (first_shared + shared.size() > Formula::max_inputs) return std::nullopt;

  FormulaBuilder builder(first_shared + shared.size());
  PooledVector<Term> first_results;
  const auto as_stored = [&](std::size_t result) {
    const std::optional<Fn> rounding = rounding_of(first, result);
    return rounding ? builder.node(*rounding, {first_results[result]}) : first_results[result];
  };
  PooledVector<Term> kept_results;
  for (const GraphNode* node : {&first, &second}) {
    PooledVector<Term> arguments;
    if (!node->is<Map>()) arguments.push_back(builder.input(0));
    for (const View& input : std::span(node->inputs).subspan(node->first_formula_input())) {
      const std::optional<std::size_t> result = result_read_by(first, input);
      const auto place =
          static_cast<std::size_t>(std::find(shared.begin(), shared.end(), input) - shared.begin());
      arguments.push_back(result ? as_stored(*result) : builder.input(first_shared + place));
    }
    const PooledVector<Term> results = builder.call(formula_of(*node), arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!is_needed(node->outputs[i].array)) continue;
      joint.outputs.push_back(node->outputs[i]);
      kept_results.push_back(results[i]);
    }
    first_results = results;
  }
  if (kept_results.empty() || kept_results.size() > Formula::max_results) return std::nullopt;
  joint.set_formula(builder.finish(kept_results));
  for (const View& own : std::span(host.outputs).subspan(host.formula_output_count()))
    joint.outputs.push_back(own);
  return joint;
}

}  // namespace

std::optional<GraphNode> compose(const Graph& graph, const GraphNode& first,
                                 const GraphNode& second,
                                 const std::function<bool(Id)>& is_needed) {
  const std::size_t most_nodes =
      formula_of(first).nodes().size() + first.outputs.size() + formula_of(second).nodes().size();
  if (!first.takes_formula() || !second.takes_formula() ||
      first.action.compute != second.action.compute || most_nodes > Formula::max_nodes) {
    return std::nullopt;
  }
  // The host keeps its operation and shape, and the other must be a map.
  const GraphNode& host = second.is<Map>() ? first : second;
  const GraphNode& guest = second.is<Map>() ? second : first;
  if (!guest.is<Map>() || is_left_to_library(graph, host) ||
      !reads_element_by_element(graph, first, second)) {
    return std::nullopt;
  }
  if (shape_of(guest) == shape_of(host)) return joined(host, first, second, is_needed);
  const std::optional<GraphNode> alike = restated(guest, shape_of(host));
  if (!alike) return std::nullopt;
  return second.is<Map>() ? joined(host, first, *alike, is_needed)
                          : joined(host, *alike, second, is_needed);
}

}  // namespace tapewind::detail
