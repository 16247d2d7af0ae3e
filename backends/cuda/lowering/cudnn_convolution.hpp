#pragma once

#include "backends/cuda/lowering/launcher.hpp"
#include "core/convolution.hpp"

namespace tapewind::detail::cuda_backend {

// False if cuDNN has no algorithm for the case that gives the same bits on every run.
bool convolve_by_cudnn(const ConvolutionCase& work, Launcher& launcher);

}  // namespace tapewind::detail::cuda_backend
