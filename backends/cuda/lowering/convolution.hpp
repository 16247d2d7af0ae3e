#pragma once

#include "backends/cuda/lowering/launcher.hpp"
#include "core/instructions/convolution.hpp"

namespace tapewind::detail::cuda_backend {

inline bool suits_tensor_cores(const ConvolutionCase& work) {
  return work.allows_tf32 || is_half(work.array(work.result).dtype);
}

bool prefers_channels_last(const ConvolutionCase& work, const Target& target);

// False if cuDNN has no algorithm for the case that gives the same bits on every run.
bool convolve_by_cudnn(const ConvolutionCase& work, Launcher& launcher);

void convolve_depthwise(const ConvolutionCase& work, Launcher& launcher);

}  // namespace tapewind::detail::cuda_backend
