#include "ops/signal/complex.hpp"

#include "ops/common/operands.hpp"
#include "ops/common/pointwise.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// An imaginary part, in the shape and type that a real operand has given the real one.
Complex with_real_part(const Tensor& real, const Tensor& imag) {
  return {real, expand(imag.to(real.dtype()).to(real.device()), real.shape())};
}

// Takes the steps in float32 if the result is 16-bit, and rounds that once.
template <class Steps>
Complex combined(const char* op, const Complex& a, const Complex& b, const Steps& steps) {
  require_complex(op, a);
  require_complex(op, b);
  const DType dtype = Operands(op, {a.real, b.real}).dtype();
  return rounded_to(dtype, steps(widened(a), widened(b)));
}

Complex complex_product(const Complex& a, const Complex& b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

// The divisor is measured in its longer side, or its squares might overflow.
Complex complex_quotient(const Complex& a, const Complex& b) {
  const Tensor unit = maximum(abs(b.real.detach()), abs(b.imag.detach()));
  const Complex near_one = b / unit;
  return complex_product(a, conj(near_one)) /
         ((pow(near_one.real, 2) + pow(near_one.imag, 2)) * unit);
}

Term modulus(Term real, Term imag) {
  const Term longer = maximum(abs(real), abs(imag));
  const Term shorter = minimum(abs(real), abs(imag));
  const Term ratio = where(shorter < longer, shorter / longer, 1);
  return longer * sqrt(1 + ratio * ratio);
}

template <class T>
T through_modulus(const Point<T>& at, const T& side) {
  const T is_zero = eq(at.result, 0);
  return where(is_zero, 0, at.grad) * (side / where(is_zero, 1, at.result));
}

}  // namespace

void detail::require_complex(const char* op, const Complex& z) {
  const Value& real = value_of(op, z.real);
  const Value& imag = value_of(op, z.imag);
  require_alike(op, "the real part", real, "the imaginary part", imag);
  if (real.shape() != imag.shape()) {
    fail("{}: the real part is {} but the imaginary part is {}", op, real.shape(), imag.shape());
  }
}

Complex operator+(const Complex& a, const Complex& b) {
  require_complex("operator+", a);
  require_complex("operator+", b);
  return {a.real + b.real, a.imag + b.imag};
}

Complex operator+(const Complex& a, TensorOrNumber b) {
  require_complex("operator+", a);
  return with_real_part(a.real + b, a.imag);
}

Complex operator+(TensorOrNumber a, const Complex& b) { return b + a; }

Complex operator-(const Complex& z) {
  require_complex("operator-", z);
  return {-z.real, -z.imag};
}

Complex operator-(const Complex& a, const Complex& b) {
  require_complex("operator-", a);
  require_complex("operator-", b);
  return {a.real - b.real, a.imag - b.imag};
}

Complex operator-(const Complex& a, TensorOrNumber b) {
  require_complex("operator-", a);
  return with_real_part(a.real - b, a.imag);
}

Complex operator-(TensorOrNumber a, const Complex& b) { return -b + a; }

Complex operator*(const Complex& a, const Complex& b) {
  return combined("operator*", a, b, complex_product);
}

Complex operator*(const Complex& a, TensorOrNumber b) {
  require_complex("operator*", a);
  return {a.real * b, a.imag * b};
}

Complex operator*(TensorOrNumber a, const Complex& b) { return b * a; }

Complex operator/(const Complex& a, const Complex& b) {
  return combined("operator/", a, b, complex_quotient);
}

Complex operator/(const Complex& a, TensorOrNumber b) {
  require_complex("operator/", a);
  return {a.real / b, a.imag / b};
}

Complex operator/(TensorOrNumber a, const Complex& b) {
  const DType dtype =
      operand_type("operator/", Typing::floating, value_of("operator/", b.real).dtype);
  const Tensor real =
      a.tensor() != nullptr ? *a.tensor() : scalar(a.number(), {dtype, b.real.device()});
  return Complex{real, zeros_like(real)} / b;
}

Complex conj(const Complex& z) {
  require_complex("conj", z);
  return {z.real.to(z.real.dtype()), -z.imag};
}

Tensor abs(const Complex& z) {
  require_complex("abs", z);
  static const Pointwise op(
      "abs", Typing::floating, [](Term real, Term imag) { return modulus(real, imag); },
      [](const auto& at) { return through_modulus(at, at.x); },
      [](const auto& at) { return through_modulus(at, at.other); });
  return op(z.real, z.imag);
}

Tensor angle(const Complex& z) {
  require_complex("angle", z);
  return atan2(z.imag, z.real);
}

}  // namespace tapewind
