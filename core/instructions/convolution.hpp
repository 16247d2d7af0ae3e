// A Convolution instruction's arrays by their roles, and its sizes.
#pragma once

#include "core/instructions/instruction.hpp"

namespace tapewind::detail {

struct ConvolutionCase : Convolution {
  struct Extent {
    int64_t area() const { return height * width; }
    int64_t height, width;
  };

  ConvolutionCase(const Convolution& convolution, const Instruction& instruction)
      : Convolution(convolution), instruction(instruction) {}

  const Operand& array(Role role) const {
    if (role == result) return instruction.outputs[0];
    return instruction.inputs[role < result ? role : role - 1];
  }
  Extent extent_of(Role role) const { return {array(role).shape()[2], array(role).shape()[3]}; }

  // Each channel has one filter to itself.
  bool is_depthwise() const { return in_channels == 1 && out_channels == 1; }

  const Instruction& instruction;
  int64_t batch = array(x).shape()[0];
  int64_t in_channels = array(filters).shape()[1];  // Of one group.
  int64_t groups = array(x).shape()[1] / in_channels;
  int64_t out_channels = array(y).shape()[1] / groups;  // Likewise.
  Extent image = extent_of(x);
  Extent window = extent_of(filters);
  Extent windows = extent_of(y);
  int64_t filter_size = in_channels * window.area();
};

}  // namespace tapewind::detail
