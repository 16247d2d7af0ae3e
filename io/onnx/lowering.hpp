// Instructions as ONNX operators. Since every op is made of instructions, an op needs no ONNX form
// of its own.
#pragma once

#include "io/onnx/arrays.hpp"

namespace tapewind::detail::onnx {

// One instruction, as it was in each run.
class Lowering {
 public:
  Lowering(Graph& graph, Arrays& arrays, const PerRun<const Captured*>& runs)
      : graph(graph), instruction(*runs[0]), arrays_(arrays), runs_(runs) {}

  bool has_array(std::size_t input) const {
    return static_cast<bool>(instruction.inputs[input].array);
  }
  Array array(std::size_t input) const;
  Sizes output_shape(std::size_t output = 0) const { return View(result(output)).shape; }
  Size integer(std::size_t input) const;

  Wire input(std::size_t index) const { return arrays_.whole(array(index)); }
  // An array or a number, for an operator that broadcasts.
  Wire operand(std::size_t index) const;

  // Gives an output, from a tensor that converts and broadcasts to it.
  void give(const Wire& wire, std::size_t output = 0) const;
  void give(const std::string& name, std::size_t output = 0) const;

  Graph& graph;
  const Captured& instruction;

 private:
  Array result(std::size_t output) const;

  Arrays& arrays_;
  PerRun<const Captured*> runs_;
};

void lower(const Lowering& at);

// Gives the outputs of the instruction's formula. `own` is the result that an epilogue starts from.
void lower_formula(const Lowering& at, const std::optional<Wire>& own);
void lower_recurrent(const Lowering& at, const Recurrent& layer);
void lower_cholesky(const Lowering& at);
void lower_lu(const Lowering& at);
void lower_solve(const Lowering& at, Factored factored);
void lower_squarings(const Lowering& at);

}  // namespace tapewind::detail::onnx
