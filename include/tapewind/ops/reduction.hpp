/// Ops that sum up axes. With no axes named they take all; `keepdims` leaves them with size 1.
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

/// Integers and bools sum to int64.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Axes& axes, bool keepdims = false);

/// Of floating-point tensors only. The mean of nothing is NaN.
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Axes& axes, bool keepdims = false);

/// NaN if any element is. Equal maxima share the gradient. The maximum of nothing is an error.
Tensor max(const Tensor& x);
Tensor amax(const Tensor& x, const Axes& axes, bool keepdims = false);
/// The first position of the maximum, as int64.
Tensor argmax(const Tensor& x, int64_t axis);

struct VarOptions {
  int64_t correction = 1;  ///< The divisor is the count minus this.
  bool keepdims = false;
};
Tensor var(const Tensor& x, const Axes& axes, VarOptions options = {});

}  // namespace tapewind
