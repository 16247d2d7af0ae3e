// What the calls of kernels/images.cuh share.
#pragma once

#include "backends/cuda/lowering/call.hpp"

namespace tapewind::detail::cuda_backend {

// The kernels' `Int`, with room to spare for padding and for the end of the last block.
inline DType signed_index_type(int64_t extent) {
  return extent < (int64_t{1} << 30) ? DType::int32 : DType::int64;
}

inline void fix_image_axis(Call& call, int64_t size, int64_t window, int64_t windows,
                           Sliding sliding) {
  call.fix(size, window, windows, sliding.stride, sliding.padding, sliding.dilation);
}

}  // namespace tapewind::detail::cuda_backend
