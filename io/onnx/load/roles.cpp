// A file does not say which of its tensors are weights, so that is told from how they are used.
#include <algorithm>

#include "io/onnx/load/call.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// Anything larger that the host does not read lives on the model's device.
constexpr int64_t largest_constant = 64;

// For each slot, those one step from it.
using Links = std::vector<Slots>;

std::vector<bool> reached(Slots from, const Links& links, const std::vector<bool>& is_barred) {
  std::vector<bool> is_reached(links.size());
  while (!from.empty()) {
    const Slot slot = from.back();
    from.pop_back();
    if (slot == no_slot || is_reached[slot] || is_barred[slot]) continue;
    is_reached[slot] = true;
    from.insert(from.end(), links[slot].begin(), links[slot].end());
  }
  return is_reached;
}

// How elements flow from slot to slot. Each node is a further slot, between its inputs and outputs.
struct Flow {
  explicit Flow(Program& program)
      : onward(program.slot_count), back(program.slot_count), is_statistic(program.slot_count) {
    each_node(program.main, [this](const Node& node) { add(node); });
  }

  void add(const Node& node) {
    if (node.op->site == Site::host) return;
    const Slot hub = onward.size();
    onward.emplace_back();
    back.emplace_back();
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const char kind = node.op->kind_of(i);
      if (kind == 'h') read.push_back(node.inputs[i]);
      if (kind == 's') is_statistic[node.inputs[i]] = true;
      link(node.inputs[i], hub);
    }
    for (const Slot output : node.outputs) link(hub, output);
    for (const Block& block : node.blocks) {
      for (const Port& input : block.inputs) link(hub, input.slot);
      for (const Port& output : block.outputs) link(output.slot, hub);
    }
  }

  void link(Slot from, Slot to) {
    onward[from].push_back(to);
    back[to].push_back(from);
  }

  Links onward, back;
  Slots read;
  std::vector<bool> is_statistic;
};

// A lone number is an exponent or an epsilon, and what holds infinities is a mask.
bool looks_like_weight(const Stored& stored) {
  const Tensor& x = stored.tensor;
  return stored.is_initializer && is_floating(x.dtype()) && x.ndim() > 0 && x.numel() > 0 &&
         all(isfinite(x)).item<bool>();
}

}  // namespace

void assign_roles(Program& program) {
  const Flow flow(program);
  Slots inputs;
  for (const Port& input : program.main.inputs) inputs.push_back(input.slot);
  // What depends on an input's elements comes from the device anyway, and so may its weights.
  const auto is_data = reached(inputs, flow.onward, std::vector<bool>(flow.onward.size()));
  const auto is_read = reached(flow.read, flow.back, is_data);

  each_node(program.main, [&](Node& node) {
    for (const Slot output : node.outputs) node.is_read = node.is_read || is_read[output];
  });
  for (Stored& stored : program.stored) {
    if (is_read[stored.slot]) continue;
    if (flow.is_statistic[stored.slot]) {
      stored.role = Stored::Role::statistic;
    } else if (looks_like_weight(stored)) {
      stored.role = Stored::Role::parameter;
    } else if (stored.tensor.numel() > largest_constant) {
      stored.role = Stored::Role::buffer;
    }
  }
}

}  // namespace tapewind::detail::onnx::loading
