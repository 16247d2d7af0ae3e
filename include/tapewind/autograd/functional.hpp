/// Derivatives of a function at a point x; both x and the function's value are floating point. They
/// leave every `.grad()` alone and work under `NoGrad`. Their results are on the tape whenever an
/// op's would be, so they nest, and can be trained on. What does not depend on x gives zeros.
#pragma once

#include <utility>

#include "tapewind/autograd.hpp"

namespace tapewind {

/// The value, and the Jacobian times `tangent`, which is shaped like x. This is forward mode: it
/// keeps no tape unless the results are on one. A function that takes gradients itself needs the
/// tape after all, and may then be called a second time, with the same random numbers.
std::pair<Tensor, Tensor> jvp(const Function& function, const Tensor& x, const Tensor& tangent);

/// The value, and `cotangent`, which is shaped like the value, times the Jacobian.
std::pair<Tensor, Tensor> vjp(const Function& function, const Tensor& x, const Tensor& cotangent);

/// The one-element value, and the Hessian times `vector`, which is shaped like x.
std::pair<Tensor, Tensor> hvp(const Function& function, const Tensor& x, const Tensor& vector);

/// The value's shape, then x's. It takes one batched pass, from whichever of the two is smaller.
Tensor jacobian(const Function& function, const Tensor& x);

/// Of a one-element value: x's shape twice.
Tensor hessian(const Function& function, const Tensor& x);

}  // namespace tapewind
