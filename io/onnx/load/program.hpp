// A loaded model. Its functions are inlined, and each named value has become a numbered slot.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/onnx/schema.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::detail::onnx::loading {

struct Block;
struct Operator;

using Slot = std::size_t;
using Slots = std::vector<Slot>;
// An input that is left out, or an output that nothing uses.
inline constexpr Slot no_slot = 0;

// One number or text is a list of one.
struct Attribute {
  std::string name;
  Integers integers{};
  std::vector<double> reals{};
  std::vector<std::string> texts{};
  Tensor tensor{};
};

struct Node {
  // Null if it is absent.
  const Attribute* attribute(std::string_view wanted) const;

  const Operator* op = nullptr;
  std::string name;
  int64_t opset = 0;
  Slots inputs, outputs;
  std::vector<Attribute> attributes;
  std::vector<Block> blocks;  // Of If, Loop and Scan.
  Slots last_uses;            // What may be freed once it has run.
  bool is_read = false;       // The host will read its result, or something made from that.
};

// An input or an output of a graph, as far as the file declares it.
struct Port {
  Slot slot = no_slot;
  std::string name{};
  std::optional<DType> dtype{};
  std::optional<Integers> shape{};  // A free axis is -1.
};

struct Block {
  std::string name;  // Of its attribute.
  std::vector<Port> inputs, outputs;
  std::vector<Node> nodes;
};

// A tensor from the file.
struct Stored {
  // A constant stays on the host. The others are parts of the module.
  enum class Role : std::uint8_t { constant, buffer, statistic, parameter };

  Slot slot;
  std::string name;
  Tensor tensor;
  bool is_initializer;
  Role role = Role::constant;
};

// What the program keeps of a tensor that the module holds.
struct Part {
  Slot slot;
  std::string name;
  Stored::Role role;
  DType dtype;  // In the file.
};

struct Program {
  Block main;
  std::size_t slot_count = 1;
  std::vector<Stored> stored;  // In the end, only the constants.
  std::vector<Part> parts;
};

// The steps of loading, in order.
Program read_program(const std::filesystem::path& path);
// Replaces subgraphs that spell out an op which has a kernel of its own.
void recognise_ops(Program& program);
// Drops the nodes and tensors that no output needs, and notes each value's last use.
void prune(Program& program);
// Finds what the host will read, and from that which tensors are weights.
void assign_roles(Program& program);

template <class Visit>
void each_block(Block& block, const Visit& visit) {
  visit(block);
  for (Node& node : block.nodes) {
    for (Block& inner : node.blocks) each_block(inner, visit);
  }
}

template <class Visit>
void each_node(Block& outermost, const Visit& visit) {
  each_block(outermost, [&](Block& block) {
    for (Node& node : block.nodes) visit(node);
  });
}

}  // namespace tapewind::detail::onnx::loading
