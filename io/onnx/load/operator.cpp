#include "io/onnx/load/operator.hpp"

#include <algorithm>

#include "io/onnx/load/program.hpp"

namespace tapewind::detail::onnx::loading {

char Operator::kind_of(std::size_t input) const {
  for (const char letter : inputs) {
    if (letter == '*') return 'x';
    if (letter != '|' && input-- == 0) return letter;
  }
  return 0;
}

std::size_t Operator::required_inputs() const {
  return std::min(inputs.find_first_of("|*"), inputs.size());
}

bool Operator::takes(std::string_view attribute) const {
  for (std::size_t start = 0; start < attributes.size();) {
    const std::size_t end = std::min(attributes.find(' ', start), attributes.size());
    if (attributes.substr(start, end - start) == attribute) return true;
    start = end + 1;
  }
  return false;
}

const Operator* find_operator(std::string_view type) {
  for (const Operators family :
       {elementwise_operators(), shaping_operators(), source_operators(), indexing_operators(),
        reducing_operators(), network_operators(), attention_operators(), window_operators(),
        recurrent_operators(), sampling_operators(), signal_operators(), quantizing_operators(),
        control_operators()}) {
    for (const Operator& op : family) {
      if (op.type == type) return &op;
    }
  }
  return nullptr;
}

const char* objection_to(const Node& node) {
  const std::string_view type = node.op->type;
  const auto has = [](const Slots& slots, std::size_t i) {
    return i < slots.size() && slots[i] != no_slot;
  };
  const auto given = [&](std::string_view name) {
    return node.attribute(name) != nullptr ? *node.attribute(name) : Attribute();
  };
  const auto says = [&](std::string_view name, const char* word) {
    return given(name).texts == std::vector<std::string>{word};
  };
  if (says("reduction", "mul")) return "a reduction that multiplies";
  if (type == "RoiAlign" && says("mode", "max")) return "the mode max";
  if (type == "LinearAttention" && has(node.outputs, 2)) return "each step's state";
  // No two runtimes draw alike from it. A Dropout that cannot train draws nothing.
  if (node.attribute("seed") != nullptr && (type != "Dropout" || has(node.inputs, 2)))
    return "a seed of its own";
  // ONNX's releases disagree on whether the mask or the cap comes first.
  if (type == "Attention" && has(node.outputs, 3) &&
      (has(node.inputs, 3) || given("is_causal").integers == Integers{1})) {
    const Integers stage = given("qk_matmul_output_mode").integers;
    const bool is_capped = given("softcap").reals > std::vector{0.0};
    if (stage == Integers{1} || (stage == Integers{2} && is_capped))
      return "that qk_matmul_output_mode and a mask";
  }
  return nullptr;
}

}  // namespace tapewind::detail::onnx::loading
