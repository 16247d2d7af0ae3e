/// Ops on each element. Those with several operands broadcast them, take a number in place of a
/// tensor, and promote types as PyTorch does. A CPU tensor with no axes may join GPU tensors.
/// Subtraction, negation, `abs`, `relu` and `pow` refuse to compute in bool.
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

Tensor operator+(const Tensor& a, TensorOrNumber b);
Tensor operator+(Number a, const Tensor& b);
Tensor operator-(const Tensor& a, TensorOrNumber b);
Tensor operator-(Number a, const Tensor& b);
Tensor operator*(const Tensor& a, TensorOrNumber b);
Tensor operator*(Number a, const Tensor& b);
/// True division: integers give float32.
Tensor operator/(const Tensor& a, TensorOrNumber b);
Tensor operator/(Number a, const Tensor& b);
/// An integer tensor to the power of a negative whole number is an error.
Tensor pow(const Tensor& a, TensorOrNumber b);
Tensor pow(Number a, const Tensor& b);
/// Python's `a % b`, which has the sign of b. An integer over the number 0 is an error, and over an
/// element that is 0 gives 0.
Tensor remainder(const Tensor& a, TensorOrNumber b);
Tensor remainder(Number a, const Tensor& b);
/// NaN if either is. Equal operands share the gradient.
Tensor maximum(const Tensor& a, TensorOrNumber b);
Tensor maximum(Number a, const Tensor& b);
Tensor minimum(const Tensor& a, TensorOrNumber b);
Tensor minimum(Number a, const Tensor& b);
/// The angle of the point (x, y), from -π to π.
Tensor atan2(const Tensor& y, TensorOrNumber x);
Tensor atan2(Number y, const Tensor& x);
/// An element that equals a bound keeps its gradient. If the bounds cross, the result is `high`.
Tensor clamp(const Tensor& x, TensorOrNumber low, TensorOrNumber high);
Tensor clamp_min(const Tensor& x, TensorOrNumber low);
Tensor clamp_max(const Tensor& x, TensorOrNumber high);

/// Comparisons give bool tensors, and have no gradient.
Tensor operator<(const Tensor& a, TensorOrNumber b);
Tensor operator<(Number a, const Tensor& b);
Tensor operator>(const Tensor& a, TensorOrNumber b);
Tensor operator>(Number a, const Tensor& b);
Tensor operator<=(const Tensor& a, TensorOrNumber b);
Tensor operator<=(Number a, const Tensor& b);
Tensor operator>=(const Tensor& a, TensorOrNumber b);
Tensor operator>=(Number a, const Tensor& b);
/// In place of == and !=, which tensors do not have.
Tensor eq(const Tensor& a, TensorOrNumber b);
Tensor eq(Number a, const Tensor& b);
Tensor ne(const Tensor& a, TensorOrNumber b);
Tensor ne(Number a, const Tensor& b);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
/// Whatever is not 0 counts as true.
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);
/// Not, and, and or, of bool tensors only: `(x > 0) & !isnan(y)`.
Tensor operator!(const Tensor& x);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);

/// `a` where the bool `condition` holds, else `b`. All three broadcast.
Tensor where(const Tensor& condition, TensorOrNumber a, TensorOrNumber b);
/// x, with `value` where the bool `mask` holds. The mask broadcasts to x.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Number value);

/// These keep the type. At 0, the gradients of `abs` and `relu` are 0.
Tensor operator-(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor floor(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);

/// These turn integers into float32. Outside their domains they give NaN, and do not throw.
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor erf(const Tensor& x);
/// log |Γ(x)|
Tensor lgamma(const Tensor& x);
/// The exact form, by `erf`.
Tensor gelu(const Tensor& x);

/// While training, zeroes each element of a floating-point x with probability `p`, from 0 to 1, and
/// scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p, bool training = true);

}  // namespace tapewind
