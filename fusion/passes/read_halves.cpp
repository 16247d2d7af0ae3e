#include <algorithm>

#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

// Whether all that the formula asks of the input is whether it is at most 0.
bool tests_only_sign(const Formula& formula, Register input) {
  const auto is_zero = [&](Register value) {
    return value >= formula.input_count() &&
           formula.nodes()[value - formula.input_count()] == Node{Fn::constant};
  };
  const auto is_harmless = [&](const Node& node) {
    const auto operands = std::span(node.operands).first(operand_count(node.fn));
    return std::find(operands.begin(), operands.end(), input) == operands.end() ||
           (node.fn == Fn::less_equal && is_zero(operands[1]));
  };
  return std::all_of(formula.nodes().begin(), formula.nodes().end(), is_harmless) &&
         std::count(formula.results().begin(), formula.results().end(), input) == 0;
}

// Either of a float32 array and a 16-bit one that was converted from the other.
struct Twin {
  Id half = no_id;
  DType dtype = DType::bfloat16;
  bool is_exact = false;
};

}  // namespace

// A rounded twin serves ReLU's gradient: bfloat16 keeps the sign of all but subnormal numbers.
void read_halves(Graph& graph) {
  PooledVector<Twin> twins(graph.arrays.size());  // By the float32 array.
  for (GraphNode& node : graph.nodes) {
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      View& input = node.inputs[index];
      if (!input.is_array() || input.argument != no_id || input.shift != 0) continue;
      const Twin twin = twins[input.array];
      if (twin.half == no_id) continue;
      const std::uint32_t converted = traits_of(node.action.operation).converted_inputs;
      const bool will_do =
          twin.is_exact ? node.is<Map>() || (index < 32 && (converted >> index & 1U) != 0)
                        : node.is<Map>() &&
                              tests_only_sign(*node.action.formula, static_cast<Register>(index));
      if (!will_do) continue;
      input.array = twin.half;
      input.dtype = twin.dtype;
    }

    if (!node.is_copy()) continue;
    const View& from = node.inputs[0];
    const View& to = node.outputs[0];
    if (!from.layout.contiguous || from.argument != no_id || from.shift != 0) continue;
    if (is_half(from.dtype) && to.dtype == DType::float32) {
      twins[to.array] = {from.array, from.dtype, true};
    } else if (from.dtype == DType::float32 && to.dtype == DType::bfloat16 &&
               from.array >= graph.input_count) {
      twins[from.array] = {to.array};
    }
  }
}

}  // namespace tapewind::detail
