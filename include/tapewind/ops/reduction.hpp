/// Ops that sum up axes. With no axes named, or an empty list, they take all and give a scalar;
/// `keepdims` leaves them with size 1. Naming an axis twice is an error.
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
Tensor(max)(const Tensor& x);  // <windows.h> has a macro of that name.
Tensor amax(const Tensor& x, const Axes& axes, bool keepdims = false);
/// The first position of the maximum along the axis, which is dropped, as int64.
Tensor argmax(const Tensor& x, int64_t axis);
/// The same for the minimum.
Tensor(min)(const Tensor& x);
Tensor amin(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor argmin(const Tensor& x, int64_t axis);

/// Integers and bools multiply to int64.
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, const Axes& axes, bool keepdims = false);

/// Whether any element, or every one, is other than 0, as bool.
Tensor any(const Tensor& x);
Tensor any(const Tensor& x, const Axes& axes, bool keepdims = false);
Tensor all(const Tensor& x);
Tensor all(const Tensor& x, const Axes& axes, bool keepdims = false);

struct VarOptions {
  int64_t correction = 1;  ///< The divisor is the count minus this.
  bool keepdims = false;
};
/// The variance, of floating-point tensors only. By default the divisor is the count minus 1.
Tensor var(const Tensor& x);
Tensor var(const Tensor& x, const Axes& axes, VarOptions options = {});
/// The root of `var`. Where it is 0, so is its gradient.
Tensor std(const Tensor& x);
Tensor std(const Tensor& x, const Axes& axes, VarOptions options = {});

struct NormOptions {
  double p = 2;  ///< Above 0. It may be infinite.
  bool keepdims = false;
};
/// The p-norm, by default Euclidean, of floating-point elements as one vector. Where it is 0, so is
/// its gradient.
Tensor norm(const Tensor& x);
Tensor norm(const Tensor& x, const Axes& axes, NormOptions options = {});

/// x over its Euclidean norm along `axis`, or over 1e-12 where that is more.
Tensor normalize(const Tensor& x, int64_t axis = 1);

/// `log(sum(exp(x)))` of a floating-point x, with no overflow.
Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims = false);

/// The running sums along an axis, shaped like x. Integers and bools sum to int64.
Tensor cumsum(const Tensor& x, int64_t axis);
/// Likewise, the running products.
Tensor cumprod(const Tensor& x, int64_t axis);

}  // namespace tapewind
