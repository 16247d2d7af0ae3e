// The enums of instructions that GPU kernels need too. They compile this file, with no standard
// headers. operation.hpp says what each value means.
#pragma once

namespace tapewind::detail {

enum class ReduceKind : unsigned char { sum, max, min, argmax, argmin };
enum class LossReduction : unsigned char { mean, sum, none };
enum class RandomKind : unsigned char { uniform, normal, integer, bernoulli };
enum class CellType : unsigned char { tanh, relu, lstm, gru };
enum class FourierKind : unsigned char { forward, backward, from_real, to_real };
// Those after `index` are matrices that will not do for the op of that name.
enum class FaultKind : int {
  none,
  label,
  index,
  cholesky,
  cholesky_solve,
  inv,
  solve,
  solve_triangular
};
enum class Factored : unsigned char { lower, upper, cholesky, lu, lu_transposed };

// Roles also serve as indices.
namespace convolution_role {
enum Role : unsigned char { x, filters, y };
}

constexpr bool finds_position(ReduceKind kind) { return kind >= ReduceKind::argmax; }

constexpr int gate_count(CellType cell) {
  if (cell == CellType::lstm) return 4;
  return cell == CellType::gru ? 3 : 1;
}

}  // namespace tapewind::detail
