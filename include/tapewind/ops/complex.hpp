/// Complex numbers, as pairs of real tensors. Each part has a gradient of its own.
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

/// Two tensors of one shape, type and device. There is no complex DType.
struct Complex {
  Tensor real, imag;
};

/// They broadcast and promote as real ones do. A tensor or a number is real.
Complex operator+(const Complex& a, const Complex& b);
Complex operator+(const Complex& a, TensorOrNumber b);
Complex operator+(TensorOrNumber a, const Complex& b);
Complex operator-(const Complex& a, const Complex& b);
Complex operator-(const Complex& a, TensorOrNumber b);
Complex operator-(TensorOrNumber a, const Complex& b);
Complex operator*(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, TensorOrNumber b);
Complex operator*(TensorOrNumber a, const Complex& b);
Complex operator/(const Complex& a, const Complex& b);
Complex operator/(const Complex& a, TensorOrNumber b);
Complex operator/(TensorOrNumber a, const Complex& b);
Complex operator-(const Complex& z);
Complex conj(const Complex& z);

/// The modulus, whose squares do not overflow. At 0, its gradient and that of `angle` are 0.
Tensor abs(const Complex& z);
/// From -π to π.
Tensor angle(const Complex& z);

}  // namespace tapewind
