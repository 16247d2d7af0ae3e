#include <algorithm>

#include "io/onnx/load/program.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// Walks backward, so the first use that it meets is the last.
class Liveness {
 public:
  explicit Liveness(std::size_t slot_count) : is_live(slot_count), maker_(slot_count) {}

  // Returns the slots from outside that the block is the last to use.
  Slots sweep(Block& block) {
    for (const Node& node : block.nodes) {
      for (const Slot output : node.outputs) maker_[output] = &block;
    }
    Slots foreign;
    for (const Port& output : block.outputs) {
      if (revive(output.slot) && maker_[output.slot] != &block) foreign.push_back(output.slot);
    }
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      for (Slot& output : node->outputs) output = is_live[output] ? output : no_slot;
      if (is_idle(*node)) continue;
      for (const Slot slot : last_used_by(*node)) {
        (maker_[slot] == &block ? node->last_uses : foreign).push_back(slot);
      }
    }
    std::erase_if(block.nodes, is_idle);
    return foreign;
  }

  std::vector<bool> is_live;

 private:
  static bool is_idle(const Node& node) {
    return std::all_of(node.outputs.begin(), node.outputs.end(),
                       [](Slot output) { return output == no_slot; });
  }

  bool revive(Slot slot) {
    if (slot == no_slot || is_live[slot]) return false;
    is_live[slot] = true;
    return true;
  }

  Slots last_used_by(Node& node) {
    Slots slots;
    for (const Slot input : node.inputs) {
      if (revive(input)) slots.push_back(input);
    }
    for (Block& inner : node.blocks) {
      for (const Slot slot : sweep(inner)) slots.push_back(slot);
    }
    return slots;
  }

  std::vector<const Block*> maker_;  // Null for inputs and stored tensors, which are never freed.
};

}  // namespace

void prune(Program& program) {
  Liveness liveness(program.slot_count);
  liveness.sweep(program.main);
  std::erase_if(program.stored, [&](const Stored& each) { return !liveness.is_live[each.slot]; });
}

}  // namespace tapewind::detail::onnx::loading
