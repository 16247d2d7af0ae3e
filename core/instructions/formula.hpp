// Scalar expressions: what a map computes for each element.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/support/hash.hpp"

namespace tapewind::detail {

// Every node of a formula has the instruction's compute type: float32, float64 or int64. Truth is
// 1 or 0 in that type. Edge cases (NaN, infinities, signed zeros, tiny arguments) are PyTorch's.
enum class Fn : std::uint8_t {
  constant,
  // One operand. Those from `exp` on are never computed in int64.
  negate,
  abs,
  sign,  // 0 for NaN
  relu,  // NaN for NaN
  // The nearest number that the 16-bit type holds. Only in float32.
  as_bfloat16,
  as_float16,
  exp,
  log,
  sqrt,
  sin,
  cos,
  tanh,
  sigmoid,
  log1p,
  expm1,
  lgamma,
  erf,
  floor,
  round,  // Halves go to the even neighbour.
  // Two operands. In int64, arithmetic wraps.
  add,
  subtract,
  multiply,
  divide,     // Never in int64.
  pow,        // In int64, a negative exponent gives the result truncated toward zero; 0 for base 0.
  remainder,  // Exact, with the divisor's sign. In int64, 0 for a divisor of 0.
  polygamma,  // Of an order from 0 up, which is digamma, and of x. Never in int64.
  atan2,      // Never in int64.
  maximum,    // NaN if either is.
  minimum,
  less,
  less_equal,
  equal,
  not_equal,
  // The first operand, or the second while the device has a fault that nobody has been told of.
  // Updates are written `commit(new, old)`, so that weights survive a bad label.
  commit,
  // The second operand where the first is not 0, else the third.
  where,
};

constexpr std::size_t operand_count(Fn fn) {
  if (fn == Fn::constant) return 0;
  if (fn < Fn::add) return 1;
  return fn < Fn::where ? 2 : 3;
}

const char* function_name(Fn fn);

constexpr bool is_comparison(Fn fn) { return fn >= Fn::less && fn <= Fn::not_equal; }

// Names a scalar within a formula: first come the inputs, then the nodes.
using Register = std::uint8_t;

struct Node {
  Fn fn = Fn::constant;
  std::array<Register, 3> operands{};  // Each is an input or an earlier node; unused ones are 0.
  double constant = 0;                 // Finite.
  bool operator==(const Node&) const = default;
};

// A straight-line program from some scalars to others. A result may be any register, and an input
// may go unused.
class Formula {
 public:
  // Backends size their scratch space by these; nothing builds a larger formula.
  static constexpr std::size_t max_inputs = 24;
  static constexpr std::size_t max_nodes = 64;
  static constexpr std::size_t max_results = 8;

  Formula(std::size_t input_count, std::vector<Node> nodes, std::vector<Register> results);

  std::size_t input_count() const { return input_count_; }
  std::span<const Node> nodes() const { return nodes_; }
  std::span<const Register> results() const { return results_; }
  // Of the content, so it can key a cache of kernels.
  std::uint64_t hash() const { return hash_; }
  bool operator==(const Formula&) const = default;

  bool uses(std::size_t input) const;
  Formula without_unused_inputs() const;

 private:
  std::uint64_t hash_ = 0;
  std::size_t input_count_;
  std::vector<Node> nodes_;
  std::vector<Register> results_;
};

}  // namespace tapewind::detail
