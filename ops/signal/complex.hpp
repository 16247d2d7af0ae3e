#pragma once

#include "ops/common/precision.hpp"
#include "tapewind/ops/complex.hpp"

namespace tapewind::detail {

// Refuses parts that are undefined, or not alike.
void require_complex(const char* op, const Complex& z);

inline Complex widened(const Complex& z) { return {widened(z.real), widened(z.imag)}; }

// Rounds a result that was worked out in float32, if its type is to be 16-bit.
inline Tensor rounded_to(DType dtype, const Tensor& x) { return is_half(dtype) ? x.to(dtype) : x; }
inline Complex rounded_to(DType dtype, const Complex& z) {
  return {rounded_to(dtype, z.real), rounded_to(dtype, z.imag)};
}

}  // namespace tapewind::detail
