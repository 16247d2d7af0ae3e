#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel distances_kernel{"distances.cuh", "Distances"};

}  // namespace

void lower(Distances /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const Operand& a = instruction.inputs[0];
  const Operand& result = instruction.outputs[0];
  const Shape& shape = result.shape();
  Call call(distances_kernel, a.dtype);
  call.pass(a, instruction.inputs[1], result).fix(shape[1], shape[2], a.shape()[2]);
  call.blocks =
      shape[0] * ceil_div(shape[1], DistanceTile::side) * ceil_div(shape[2], DistanceTile::side);
  call.shared_bytes = size_of(a.dtype) * 2 * DistanceTile::depth * DistanceTile::pitch;
  launcher.launch(call);
}

}  // namespace tapewind::detail::cuda_backend
