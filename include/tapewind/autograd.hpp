#pragma once

#include <functional>
#include <vector>

#include "tapewind/no_grad.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind {

/// The gradients of a one-element tensor with respect to `inputs`, each shaped like its input. They
/// need not be leaves, and every `.grad()` is left alone. An input that is off the tape, or that
/// the result does not depend on, is an error; with `allow_unused` the second gets an undefined
/// one. A gradient made with `create_graph` counts as depending on all that it is the gradient of,
/// so a higher derivative may be zeros.
std::vector<Tensor> grad(const Tensor& scalar, const std::vector<Tensor>& inputs,
                         BackwardOptions options = {});

using Function = std::function<Tensor(const Tensor&)>;
using FunctionOfMany = std::function<Tensor(const std::vector<Tensor>&)>;
using MultiFunction = std::function<Tensors(const Tensors&)>;

struct GradcheckOptions {
  double eps = 1e-6;   ///< The step of the central differences.
  double atol = 1e-5;  ///< A derivative may be off by this much,
  double rtol = 1e-3;  ///< plus this share of the finite difference.
  int order = 1;       ///< 2 checks the gradient's own gradient as well, and so on.
};

/// Compares the derivative of each element of `function`'s result, with respect to each element of
/// those inputs that require a gradient, with finite differences. Those inputs must be float64.
/// Throws an Error that names the first derivative that is off.
void gradcheck(const FunctionOfMany& function, const std::vector<Tensor>& inputs,
               GradcheckOptions options = {});
void gradcheck(const Function& function, const Tensor& input, GradcheckOptions options = {});

}  // namespace tapewind
