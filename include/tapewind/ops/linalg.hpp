#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

/// The matrix product over the last two axes; the axes before them broadcast. A vector counts as a
/// row on the left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x [..., in] times the transpose of weight [out, in], plus bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace tapewind
