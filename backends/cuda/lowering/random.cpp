#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel random_kernel{"random.cuh", "Random"};

}  // namespace

void lower(Random kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& result = instruction.outputs[0];
  Call call(random_kernel, kind.kind, instruction.compute, result.dtype, Word(result).is_aligned());
  call.pass(result).fix(result.layout->numel);
  for (const Operand& number : instruction.inputs) call.pass(number);
  for (std::size_t unused = instruction.inputs.size(); unused < 4; ++unused) call.fix(0);

  const auto per_thread = static_cast<int64_t>(16 / size_of(instruction.compute));
  call.blocks = ceil_div(result.layout->numel, per_thread * default_threads);
  launcher.launch(call);
}

}  // namespace tapewind::detail::cuda_backend
