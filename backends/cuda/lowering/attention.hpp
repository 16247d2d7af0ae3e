#pragma once

#include "backends/cuda/lowering/launcher.hpp"

namespace tapewind::detail::cuda_backend {

// Whether the tiles of heads this wide fit a block's shared memory.
bool fits_attention_kernels(DType dtype, int64_t width, const Target& target);

}  // namespace tapewind::detail::cuda_backend
