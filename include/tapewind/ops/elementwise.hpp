/// Ops on each element. Those with several operands broadcast them, take a number in place of a
/// tensor, and promote types as PyTorch does. A CPU tensor with no axes may join GPU tensors.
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
Tensor pow(const Tensor& a, TensorOrNumber b);
Tensor pow(Number a, const Tensor& b);
/// NaN if either is. Equal operands share the gradient.
Tensor maximum(const Tensor& a, TensorOrNumber b);
Tensor maximum(Number a, const Tensor& b);
Tensor minimum(const Tensor& a, TensorOrNumber b);
Tensor minimum(Number a, const Tensor& b);

/// Comparisons give bool tensors, and have no gradient.
Tensor operator<(const Tensor& a, TensorOrNumber b);
Tensor operator<(Number a, const Tensor& b);
Tensor operator>(const Tensor& a, TensorOrNumber b);
Tensor operator>(Number a, const Tensor& b);
Tensor operator<=(const Tensor& a, TensorOrNumber b);
Tensor operator<=(Number a, const Tensor& b);
Tensor operator>=(const Tensor& a, TensorOrNumber b);
Tensor operator>=(Number a, const Tensor& b);
Tensor eq(const Tensor& a, TensorOrNumber b);
Tensor eq(Number a, const Tensor& b);
Tensor ne(const Tensor& a, TensorOrNumber b);
Tensor ne(Number a, const Tensor& b);

/// `a` where the bool `condition` holds, else `b`.
Tensor where(const Tensor& condition, TensorOrNumber a, TensorOrNumber b);

Tensor operator-(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor relu(const Tensor& x);

/// These turn integers into float32.
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor erf(const Tensor& x);
/// The exact form, by `erf`.
Tensor gelu(const Tensor& x);

/// While training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p, bool training = true);

}  // namespace tapewind
