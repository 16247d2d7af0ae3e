// Elementwise arithmetic on two operands.
#include "ops/common/pointwise.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/ops/elementwise.hpp"

namespace tapewind {

using namespace detail;

namespace {

Tensor add(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "add", Typing::any, [](Term a, Term b) { return a + b; },
      [](const auto& at) { return at.grad; }, [](const auto& at) { return at.grad; });
  return op(x, other);
}

Tensor subtract(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "subtract", Typing::numeric, [](Term a, Term b) { return a - b; },
      [](const auto& at) { return at.grad; }, [](const auto& at) { return -at.grad; });
  return op(x, other);
}

Tensor multiply(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "multiply", Typing::any, [](Term a, Term b) { return a * b; },
      [](const auto& at) { return at.grad * at.other; },
      [](const auto& at) { return at.grad * at.x; });
  return op(x, other);
}

Tensor divide(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "divide", Typing::floating, [](Term a, Term b) { return a / b; },
      [](const auto& at) { return at.grad / at.other; },
      [](const auto& at) { return -at.grad * (at.x / at.other / at.other); });
  return op(x, other);
}

Tensor square(const Tensor& x) {
  static const Pointwise op(
      "pow", Typing::any, [](Term a) { return a * a; },
      [](const auto& at) { return at.grad * (2 * at.x); });
  return op(x);
}

// Where x is 0, both textbook derivatives multiply zero by infinity; the limits are 0.
Tensor power(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "pow", Typing::numeric, [](Term a, Term b) { return pow(a, b); },
      [](const auto& at) {
        const auto lowered = where(eq(at.other, 0) * eq(at.x, 0), 0, at.other - 1);
        return at.grad * (at.other * pow(at.x, lowered));
      },
      [](const auto& at) {
        const auto base = where(eq(at.x, 0) * (at.other >= 0), 1, at.x);
        return at.grad * (at.result * log(base));
      });
  return op(x, other);
}

// All of the gradient unless `beaten`, and half of it in a tie.
template <class T>
T winners_share(const Point<T>& at, const T& beaten) {
  return where(beaten, 0, where(eq(at.x, at.other), 0.5 * at.grad, at.grad));
}

Tensor larger(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "maximum", Typing::selection, [](Term a, Term b) { return maximum(a, b); },
      [](const auto& at) { return winners_share(at, at.x < at.other); },
      [](const auto& at) { return winners_share(at, at.other < at.x); });
  return op(x, other);
}

Tensor smaller(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "minimum", Typing::selection, [](Term a, Term b) { return minimum(a, b); },
      [](const auto& at) { return winners_share(at, at.x > at.other); },
      [](const auto& at) { return winners_share(at, at.other > at.x); });
  return op(x, other);
}

// At the origin the gradient is 0. Sides are measured in the longer one, or squares might overflow.
template <class T>
T over_squared_radius(const Point<T>& at, const T& side) {
  const T longer = maximum(abs(at.x), abs(at.other));
  const T unit = where(eq(longer - longer, 0) * (longer > 0), longer, 1);
  const T squared = (at.x / unit) * (at.x / unit) + (at.other / unit) * (at.other / unit);
  return at.grad * (side / unit / where(eq(squared, 0), 1, squared) / unit);
}

Tensor angle(const TensorOrNumber& y, const TensorOrNumber& x) {
  static const Pointwise op(
      "atan2", Typing::floating, [](Term a, Term b) { return atan2(a, b); },
      [](const auto& at) { return over_squared_radius(at, at.other); },
      [](const auto& at) { return over_squared_radius(at, -at.x); });
  return op(y, x);
}

// The quotient follows from the result, so the two agree where x / other rounds to a whole number.
Tensor modulo(const TensorOrNumber& x, const TensorOrNumber& other) {
  static const Pointwise op(
      "remainder", Typing::numeric, [](Term a, Term b) { return remainder(a, b); },
      [](const auto& at) { return at.grad; },
      [](const auto& at) { return at.grad * round((at.result - at.x) / at.other); });
  return op(x, other);
}

}  // namespace

Tensor operator+(const Tensor& a, TensorOrNumber b) { return add(a, b); }
Tensor operator+(Number a, const Tensor& b) { return add(a, b); }
Tensor operator-(const Tensor& a, TensorOrNumber b) { return subtract(a, b); }
Tensor operator-(Number a, const Tensor& b) { return subtract(a, b); }
Tensor operator*(const Tensor& a, TensorOrNumber b) { return multiply(a, b); }
Tensor operator*(Number a, const Tensor& b) { return multiply(a, b); }
Tensor operator/(const Tensor& a, TensorOrNumber b) { return divide(a, b); }
Tensor operator/(Number a, const Tensor& b) { return divide(a, b); }
Tensor maximum(const Tensor& a, TensorOrNumber b) { return larger(a, b); }
Tensor maximum(Number a, const Tensor& b) { return larger(a, b); }
Tensor minimum(const Tensor& a, TensorOrNumber b) { return smaller(a, b); }
Tensor minimum(Number a, const Tensor& b) { return smaller(a, b); }
Tensor atan2(const Tensor& y, TensorOrNumber x) { return angle(y, x); }
Tensor atan2(Number y, const Tensor& x) { return angle(y, x); }
Tensor pow(Number a, const Tensor& b) { return power(a, autocast_widens(b) ? widened(b) : b); }

Tensor pow(const Tensor& a, TensorOrNumber b) {
  if (autocast_widens(a)) return pow(widened(a), b);
  if (b.tensor() == nullptr) {
    const bool floating = is_floating(value_of("pow", a).dtype);
    if (floating && b.number().real() == 2) return square(a);
    if (!floating && b.number().integer() < 0) {
      fail("pow: a tensor of {} has no negative powers; convert it with to(DType::float32)",
           a.dtype());
    }
  }
  return power(a, b);
}

Tensor remainder(Number a, const Tensor& b) { return modulo(a, b); }

Tensor remainder(const Tensor& a, TensorOrNumber b) {
  const bool is_whole = !is_floating(value_of("remainder", a).dtype) && b.number().is_integer();
  if (is_whole && b.tensor() == nullptr && b.number().integer() == 0) {
    fail("remainder: a tensor of {} cannot be divided by 0", a.dtype());
  }
  return modulo(a, b);
}

Tensor clamp_min(const Tensor& x, TensorOrNumber low) {
  static const Pointwise op(
      "clamp", Typing::selection, [](Term a, Term b) { return maximum(a, b); },
      [](const auto& at) { return where(at.x >= at.other, at.grad, 0); },
      [](const auto& at) { return where(at.x < at.other, at.grad, 0); });
  return op(x, low);
}

Tensor clamp_max(const Tensor& x, TensorOrNumber high) {
  static const Pointwise op(
      "clamp", Typing::selection, [](Term a, Term b) { return minimum(a, b); },
      [](const auto& at) { return where(at.x <= at.other, at.grad, 0); },
      [](const auto& at) { return where(at.x > at.other, at.grad, 0); });
  return op(x, high);
}

Tensor clamp(const Tensor& x, TensorOrNumber low, TensorOrNumber high) {
  return clamp_max(clamp_min(x, low), high);
}

}  // namespace tapewind
