// Comparing, and choosing by the outcome.
#include "ops/operands.hpp"
#include "ops/pointwise.hpp"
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

}  // namespace tapewind
