#include "fusion/explain.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "core/support/fail.hpp"

namespace tapewind::detail {
namespace {

std::string describe(const Action& action) {
  std::string functions;
  for (const Node& node :
       action.formula != nullptr ? action.formula->nodes() : std::span<const Node>()) {
    if (node.fn != Fn::constant)
      functions += fmt::format("{}{}", functions.empty() ? "" : " ",
                               node.fn == Fn::commit ? "update" : function_name(node.fn));
  }
  if (functions.empty()) return traits_of(action.operation).name;
  return fmt::format("{} ({})", traits_of(action.operation).name, functions);
}

std::string describe(const GraphNode& node, const BufferAssignment& memory) {
  std::string text = describe(node.action);
  if (node.is<Concat>()) text += fmt::format(" of {}", node.inputs.size());
  for (std::size_t i = 0; i < node.first_formula_input(); ++i) {
    if (node.inputs[i].is_array()) text += fmt::format(" {}", to_string(node.inputs[i].shape()));
  }
  text += " ->";
  for (const View& output : node.outputs) {
    if (!output.is_array()) continue;
    const bool in_place = memory.placements[output.array].donor != no_id;
    text += fmt::format(" {}{}", to_string(output.shape()), in_place ? " in place" : "");
  }
  return text;
}

std::string describe(const Cursor::Use& use) {
  const OperandType& type = use.type;
  if (type.kind == Operand::Kind::absent) return "absent";
  if (!type.is_array()) return is_floating(type.dtype) ? "a real number" : "an integer";
  const Layout& layout = *type.array;
  Shape strides = layout.shape;
  std::copy_n(layout.strides.begin(), layout.rank(), strides.begin());
  return fmt::format("{} {}{}{} {} {} {}", to_string(type.dtype), to_string(layout.shape),
                     layout.contiguous ? "" : fmt::format(" with strides {}", to_string(strides)),
                     type.aligned ? "" : ", unaligned,", type.spans_buffer ? "over" : "within",
                     use.slot < 0 ? "input" : "result",
                     use.slot < 0 ? static_cast<Slot>(input_index(use.slot)) : use.slot);
}

std::vector<std::string> describe_operands(const Cursor& at) {
  std::vector<std::string> texts;
  const auto add = [&](std::size_t /*position*/, const Cursor::Use& use) {
    texts.push_back(describe(use));
  };
  at.for_each_input(add);
  at.for_each_output(add);
  return texts;
}

struct Difference {
  std::size_t instructions_alike = 0;
  std::string text;
};

std::string describe_change(const Cursor& now, const Cursor& before) {
  const std::uint32_t index = now.position().instructions;
  const std::vector<std::string> operands = describe_operands(now);
  const std::vector<std::string> earlier = describe_operands(before);
  const auto [is, was] =
      std::mismatch(operands.begin(), operands.end(), earlier.begin(), earlier.end());
  if (static_cast<const Action&>(now.signature()) != before.signature() || is == operands.end() ||
      was == earlier.end()) {
    return fmt::format("instruction {} is {}, not the {} that it was", index,
                       describe(now.signature()), describe(before.signature()));
  }
  return fmt::format("operand {} of instruction {}, {}, is {}; it was {}", is - operands.begin(),
                     index, describe(now.signature()), *is, *was);
}

Difference first_difference(const Trace& now, const Trace& before) {
  if (now.device() != before.device()) {
    return {0, fmt::format("it is on {}", to_string(now.device()))};
  }
  Cursor at(now);
  Cursor other(before);
  for (; at && other; ++at, ++other) {
    if (&at.signature() != &other.signature() ||
        !std::equal(at.reads().begin(), at.reads().end(), other.reads().begin())) {
      return {at.position().instructions, describe_change(at, other)};
    }
  }
  const std::size_t common = at.position().instructions;
  if (at || other) {
    return {common, fmt::format("it has {} instructions, not {}", now.extent.instructions,
                                before.extent.instructions)};
  }
  if (now == before) return {common + 2, "it has been seen, but not planned"};
  return {common + 1, fmt::format("the program holds other {} than it did",
                                  now.live_results != before.live_results ? "results" : "inputs")};
}

void print(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

bool explaining() {
  static const bool on = [] {
    const char* setting = std::getenv("TAPEWIND_EXPLAIN");
    return setting != nullptr && std::string_view(setting) == "1";
  }();
  return on;
}

void explain_plan(const Block& block, const Graph& graph, const BufferAssignment& memory) {
  std::string text = fmt::format(
      "tapewind: new plan {}on {}: {} instructions became {} kernels in {} stages; arena of {} "
      "bytes\n",
      block.is_loop ? "for a loop's body " : "", to_string(block.device()),
      block.instructions.size(), graph.nodes.size(),
      graph.nodes.empty() ? 0 : graph.nodes.back().stage + 1, memory.arena_bytes);
  for (const GraphNode& node : graph.nodes)
    text += fmt::format("  {:4}  {}\n", node.stage, describe(node, memory));
  print(text);
}

void explain_miss(const Trace& trace, std::span<const Trace* const> known) {
  std::optional<Difference> nearest;
  for (const Trace* other : known) {
    Difference difference = first_difference(trace, *other);
    if (!nearest || difference.instructions_alike >= nearest->instructions_alike)
      nearest = std::move(difference);
  }
  print(fmt::format("tapewind: no plan for a step of {} instructions: {}\n",
                    trace.instructions.size(),
                    nearest ? nearest->text : "it is the first on this thread"));
}

}  // namespace tapewind::detail
