#include "io/onnx/lowering.hpp"

#include <cmath>

namespace tapewind::detail::onnx {

Array Lowering::array(std::size_t input) const {
  return each_run(runs_, [input](const Captured* run) { return run->inputs[input].array.get(); });
}

Array Lowering::result(std::size_t output) const {
  return each_run(runs_, [output](const Captured* run) { return run->outputs[output].get(); });
}

Size Lowering::integer(std::size_t input) const {
  return each_run(runs_, [&](const Captured* run) {
    const Operand& number = run->inputs[input].number;
    const auto real = number.as<double>();
    if (number.dtype != DType::int64 && !(real == std::trunc(real) && std::abs(real) < 0x1p53)) {
      graph.refuse("uses a fraction that changes with a free axis; divide by the size itself");
    }
    return number.as<int64_t>();
  });
}

Wire Lowering::operand(std::size_t index) const {
  if (has_array(index)) return arrays_.unexpanded(array(index));
  const Operand& number = instruction.inputs[index].number;
  const bool is_fixed = std::all_of(runs_.begin(), runs_.end(), [&](const Captured* run) {
    return run->inputs[index].number.word == number.word;
  });
  return is_fixed && is_floating(instruction.compute)
             ? graph.scalar(number.as<double>(), instruction.compute)
             : graph.scalar(integer(index), instruction.compute);
}

void Lowering::give(const Wire& wire, std::size_t output) const {
  const Wire converted = graph.cast(wire, instruction.outputs[output]->dtype);
  arrays_.define(result(output), graph.expand(converted, output_shape(output)));
}

void Lowering::give(const std::string& name, std::size_t output) const {
  give({name, instruction.outputs[output]->dtype, output_shape(output)}, output);
}

}  // namespace tapewind::detail::onnx
