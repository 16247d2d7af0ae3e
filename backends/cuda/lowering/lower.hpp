#pragma once

#include "backends/cuda/lowering/launcher.hpp"

namespace tapewind::detail::cuda_backend {

void lower(const Instruction& instruction, Launcher& launcher);

void lower(Map kind, const Instruction& instruction, Launcher& launcher);

}  // namespace tapewind::detail::cuda_backend
