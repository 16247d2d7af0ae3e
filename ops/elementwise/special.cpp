// Elementwise functions that scientific programs need, and networks seldom do.
#include "ops/common/pointwise.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/ops/elementwise.hpp"

namespace tapewind {

using namespace detail;

namespace {

// The root of 1 - x^2, in a form that does not cancel near the ends.
template <class T>
T other_leg(const T& x) {
  return sqrt((1 - x) * (1 + x));
}

// exp(|x|) overflows sooner than its half does.
Term hyperbolic_cosine(Term x) {
  const Term root = exp(0.5 * abs(x));
  return 0.5 * root * root + 0.5 / (root * root);
}
Term hyperbolic_sine(Term x) { return tanh(x) * hyperbolic_cosine(x); }
Tensor hyperbolic_cosine(const Tensor& x) { return cosh(x); }
Tensor hyperbolic_sine(const Tensor& x) { return sinh(x); }

Tensor polygamma(TensorOrNumber order, const Tensor& x) {
  static const Pointwise op(
      "polygamma", Typing::floating, [](Term n, Term a) { return polygamma(n, a); }, {},
      [](const auto& at) { return at.grad * polygamma(at.x + 1, at.other); });
  return op(order, x);
}

}  // namespace

Tensor tan(const Tensor& x) {
  static const Pointwise op(
      "tan", Typing::floating, [](Term a) { return sin(a) / cos(a); },
      [](const auto& at) { return at.grad * (1 + at.result * at.result); });
  return op(x);
}

Tensor asin(const Tensor& x) {
  static const Pointwise op(
      "asin", Typing::floating, [](Term a) { return atan2(a, other_leg(a)); },
      [](const auto& at) { return at.grad / other_leg(at.x); });
  return op(x);
}

Tensor acos(const Tensor& x) {
  static const Pointwise op(
      "acos", Typing::floating, [](Term a) { return atan2(other_leg(a), a); },
      [](const auto& at) { return -at.grad / other_leg(at.x); });
  return op(x);
}

Tensor atan(const Tensor& x) {
  static const Pointwise op(
      "atan", Typing::floating, [](Term a) { return atan2(a, 1); },
      [](const auto& at) { return at.grad / (1 + at.x * at.x); });
  return op(x);
}

Tensor sinh(const Tensor& x) {
  if (autocast_widens(x)) return sinh(widened(x));
  static const Pointwise op(
      "sinh", Typing::floating, [](Term a) { return hyperbolic_sine(a); },
      [](const auto& at) { return at.grad * hyperbolic_cosine(at.x); });
  return op(x);
}

Tensor cosh(const Tensor& x) {
  if (autocast_widens(x)) return cosh(widened(x));
  static const Pointwise op(
      "cosh", Typing::floating, [](Term a) { return hyperbolic_cosine(a); },
      [](const auto& at) { return at.grad * hyperbolic_sine(at.x); });
  return op(x);
}

Tensor lgamma(const Tensor& x) {
  static const Pointwise op(
      "lgamma", Typing::floating, [](Term a) { return lgamma(a); },
      [](const auto& at) { return at.grad * polygamma(0, at.x); });
  return op(x);
}

}  // namespace tapewind
