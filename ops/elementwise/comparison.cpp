// Comparing, and choosing by the outcome.
#include "ops/common/operands.hpp"
#include "ops/common/pointwise.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"

namespace tapewind {

using namespace detail;

namespace {

Tensor less(TensorOrNumber x, TensorOrNumber other) {
  static const Pointwise op("operator<", Typing::comparison, [](Term a, Term b) { return a < b; });
  return op(x, other);
}

Tensor greater(TensorOrNumber x, TensorOrNumber other) {
  static const Pointwise op("operator>", Typing::comparison, [](Term a, Term b) { return a > b; });
  return op(x, other);
}

Tensor less_equal(TensorOrNumber x, TensorOrNumber other) {
  static const Pointwise op("operator<=", Typing::comparison,
                            [](Term a, Term b) { return a <= b; });
  return op(x, other);
}

Tensor greater_equal(TensorOrNumber x, TensorOrNumber other) {
  static const Pointwise op("operator>=", Typing::comparison,
                            [](Term a, Term b) { return a >= b; });
  return op(x, other);
}

Tensor equal(TensorOrNumber x, TensorOrNumber other) {
  static const Pointwise op("eq", Typing::comparison, [](Term a, Term b) { return eq(a, b); });
  return op(x, other);
}

Tensor not_equal(TensorOrNumber x, TensorOrNumber other) {
  static const Pointwise op("ne", Typing::comparison, [](Term a, Term b) { return ne(a, b); });
  return op(x, other);
}

const Tensor& checked_bools(const char* op, const char* for_any_type, const Tensor& x) {
  const DType dtype = value_of(op, x).dtype;
  if (dtype != DType::boolean) {
    fail("{}: an operand is {}, but must be bool; compare it first, or use {}", op, dtype,
         for_any_type);
  }
  return x;
}

}  // namespace

Tensor operator<(const Tensor& a, TensorOrNumber b) { return less(a, b); }
Tensor operator<(Number a, const Tensor& b) { return less(a, b); }
Tensor operator>(const Tensor& a, TensorOrNumber b) { return greater(a, b); }
Tensor operator>(Number a, const Tensor& b) { return greater(a, b); }
Tensor operator<=(const Tensor& a, TensorOrNumber b) { return less_equal(a, b); }
Tensor operator<=(Number a, const Tensor& b) { return less_equal(a, b); }
Tensor operator>=(const Tensor& a, TensorOrNumber b) { return greater_equal(a, b); }
Tensor operator>=(Number a, const Tensor& b) { return greater_equal(a, b); }
Tensor eq(const Tensor& a, TensorOrNumber b) { return equal(a, b); }
Tensor eq(Number a, const Tensor& b) { return equal(a, b); }
Tensor ne(const Tensor& a, TensorOrNumber b) { return not_equal(a, b); }
Tensor ne(Number a, const Tensor& b) { return not_equal(a, b); }

Tensor isnan(const Tensor& x) {
  static const Pointwise op("isnan", Typing::comparison, [](Term a) { return ne(a, a); });
  return op(x);
}

// Only what is finite, plus its negation, is 0.
Tensor isfinite(const Tensor& x) {
  static const Pointwise op("isfinite", Typing::comparison, [](Term a) { return eq(a + -a, 0); });
  return op(x);
}

Tensor isinf(const Tensor& x) {
  static const Pointwise op("isinf", Typing::comparison,
                            [](Term a) { return ne(eq(a, a), eq(a + -a, 0)); });
  return op(x);
}

Tensor logical_not(const Tensor& x) {
  static const Pointwise op("logical_not", Typing::logical, [](Term a) { return eq(a, 0); });
  return op(x);
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  static const Pointwise op("logical_and", Typing::logical,
                            [](Term p, Term q) { return ne(p, 0) + ne(q, 0) > 1; });
  return op(a, b);
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  static const Pointwise op("logical_or", Typing::logical,
                            [](Term p, Term q) { return ne(p, 0) + ne(q, 0) > 0; });
  return op(a, b);
}

Tensor logical_xor(const Tensor& a, const Tensor& b) {
  static const Pointwise op("logical_xor", Typing::logical,
                            [](Term p, Term q) { return ne(eq(p, 0), eq(q, 0)); });
  return op(a, b);
}

Tensor operator!(const Tensor& x) {
  return logical_not(checked_bools("operator!", "logical_not", x));
}

Tensor operator&(const Tensor& a, const Tensor& b) {
  return logical_and(checked_bools("operator&", "logical_and", a),
                     checked_bools("operator&", "logical_and", b));
}

Tensor operator|(const Tensor& a, const Tensor& b) {
  return logical_or(checked_bools("operator|", "logical_or", a),
                    checked_bools("operator|", "logical_or", b));
}

Tensor where(const Tensor& condition, TensorOrNumber a, TensorOrNumber b) {
  const Operands operands("where", {condition, a, b}, 1);
  if (condition.dtype() != DType::boolean) {
    fail("where: the condition is {}, but must be bool; make it with a comparison",
         condition.dtype());
  }
  const Formula& choose =
      formula([](Term holds, Term yes, Term no) { return where(holds, yes, no); });
  ValueRef result = compute(map(choose, operands.dtype()),
                            {operands.input(0), operands.input(1), operands.input(2)},
                            operands.shape(), operands.dtype(), operands.device());
  return record("where", std::move(result),
                {operands.use(0, true), operands.use(1), operands.use(2)}, [](Backward& step) {
                  if (step.needs(1)) step.give(1, where(step.input(0), step.grad(), 0));
                  if (step.needs(2)) step.give(2, where(step.input(0), 0, step.grad()));
                });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Number value) {
  const Shape& shape = value_of("masked_fill", x).shape();
  const Value& chosen = value_of("masked_fill", mask);
  if (chosen.dtype != DType::boolean || broadcast(chosen.shape(), shape) != shape) {
    fail("masked_fill: the mask is {} {}, but must be bool and broadcast to {}", chosen.dtype,
         chosen.shape(), shape);
  }
  if (is_floating(x.dtype())) return where(mask, value, x);
  return where(mask, scalar(value, options_of(x)), x);
}

}  // namespace tapewind
