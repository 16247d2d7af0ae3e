#pragma once

#include <optional>

#include "backends/cuda/lowering/elementwise.hpp"

namespace tapewind::detail::cuda_backend {

// Either its rows or its columns are contiguous.
struct Matrix {
  Word first;
  Layout layout;
};

// A product's operands, with its batch axes merged where they can be.
struct Factors {
  explicit Factors(const Instruction& instruction);
  Factors(const Matrix& left, const Matrix& right, const Word& result, DType compute);

  Elementwise epilogue;  // Over [batch..., m, n].
  Word a, b;
  Strides a_strides;  // Over [batch..., m, k].
  Strides b_strides;  // Over [batch..., n, k].
  DType dtype;
  bool allows_tf32 = false;
  int64_t batch, m, n, k;
  int64_t extent;
};

// How kernels/matmul.cuh shares out the work; all are powers of two but `depth`.
struct Tiling {
  int tile_m, tile_n, tile_k, depth, threads_m, threads_n, lanes_k;
  int slices() const { return default_threads / (threads_m * threads_n); }
};

Tiling choose_tiling(const Factors& factors, const Target& target);
Call matmul_call(const Factors& factors, const Tiling& tiling, const Target& target);
// To the bits of `matmul_call`, by warps; nothing if the sums are too long, or are cuBLAS's.
std::optional<Call> small_matmul_call(const Factors& factors, const Target& target);

void lower_to_cublas(const Instruction& instruction, Launcher& launcher);
void multiply_by_cublas(const Matrix& a, const Matrix& b, const Word& result, DType dtype,
                        Launcher& launcher);

// cuBLAS's work of replacing each contiguous x [n, columns] by its solution with one triangle of a,
// whose rows or columns are dense.
struct TriangularSystems {
  void operator()(Vendor& vendor) const;

  Word a;
  std::array<int64_t, 3> a_strides;
  bool is_upper, has_unit_diagonal;
  Word x;
  DType dtype;
  int64_t items, n, columns;
};

// A product within another instruction. It is either given to cuBLAS, or returned for launching.
std::optional<Call> multiply(const Matrix& a, const Matrix& b, const Word& result, DType dtype,
                             Launcher& launcher);

}  // namespace tapewind::detail::cuda_backend
