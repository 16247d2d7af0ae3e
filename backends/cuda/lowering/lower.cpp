#include "backends/cuda/lowering/lower.hpp"

#include "core/fail.hpp"

namespace tapewind::detail::cuda_backend {

void lower(const Instruction& instruction, Launcher& launcher) {
  std::visit(
      [&](auto kind) {
        if constexpr (requires { lower(kind, instruction, launcher); }) {
          lower(kind, instruction, launcher);
        } else {
          fail("cuda: instruction kind {} has no kernel", instruction.operation.index());
        }
      },
      instruction.operation);
}

}  // namespace tapewind::detail::cuda_backend
