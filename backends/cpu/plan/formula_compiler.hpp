#pragma once

#include "backends/cpu/plan/assembler.hpp"

namespace tapewind::detail::cpu_backend {

// Compiles a Map's formula, or an epilogue, to a micro-op for each node.
class FormulaCompiler {
 public:
  FormulaCompiler(Assembler& assembler, const Instruction& instruction);

  const Formula& formula() const { return formula_; }
  // The operand that is one of the formula's inputs; not an epilogue's input 0.
  const Operand& operand_of(Register input) const { return instruction_.inputs[input + shift_]; }

  // Where the operation that precedes an epilogue is to put a register: its own result, or a node
  // that it computes as well.
  Place define(Register value);
  void compile();

 private:
  struct Location {
    Place place;
    bool is_scalar = false;  // One element stands for all.
  };

  Location load(Register value);
  Place spread(Register value);
  Place destination(Register value, std::size_t first_later_node);
  bool is_read_later(const Operand& output, std::size_t first_node) const;
  bool compile_pair(const Node& inner, Register value);
  void compile_node(const Node& node, Register target);
  void store_results();

  Assembler& assembler_;
  const Instruction& instruction_;
  const Formula& formula_;
  std::size_t shift_;  // From a formula's input to the instruction's.
  Register first_operand_;
  DType compute_ = instruction_.compute;
  const Layout& layout_ = *instruction_.outputs[0].layout;
  std::array<std::optional<Location>, Formula::max_inputs + Formula::max_nodes> locations_;
  std::array<bool, Formula::max_results> is_stored_{};
};

}  // namespace tapewind::detail::cpu_backend
