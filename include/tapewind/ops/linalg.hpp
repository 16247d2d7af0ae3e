#pragma once

#include <string_view>
#include <vector>

#include "tapewind/tensor.hpp"

namespace tapewind {

/// The matrix product over the last two axes; the axes before them broadcast. A vector counts as a
/// row on the left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x [..., in] times the transpose of weight [out, in], plus bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// A sum of products in Einstein's notation: `einsum("bij,bjk->bik", {a, b})`. As in NumPy, "..."
/// stands for further axes, and the "->" may be left out. Operands are taken from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace tapewind
