#pragma once

#include "backends/cuda/lowering/elementwise.hpp"

namespace tapewind::detail::cuda_backend {

// A product's operands, with its batch axes merged where they can be.
struct Factors {
  explicit Factors(const Instruction& instruction);

  Elementwise epilogue;  // Over [batch..., m, n].
  Word a, b;
  Strides a_strides;  // Over [batch..., m, k].
  Strides b_strides;  // Over [batch..., n, k].
  DType dtype;
  int64_t batch, m, n, k;
  int64_t extent;
};

// How kernels/product.cuh shares out the work; all are powers of two but `depth`.
struct Tiling {
  int tile_m, tile_n, tile_k, depth, threads_m, threads_n, lanes_k;
  int slices() const { return usual_threads / (threads_m * threads_n); }
};

Tiling choose_tiling(const Factors& factors, const Target& target);
Call product_call(const Factors& factors, const Tiling& tiling, const Target& target);

void lower_to_cublas(const Instruction& instruction, Launcher& launcher);

}  // namespace tapewind::detail::cuda_backend
