#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

enum class SoftmaxAlgorithm {
  accurate,  ///< Subtracts the maximum first, so that nothing overflows.
  fast,      ///< Skips the maximum. Inputs must be small enough for `exp`.
  log,       ///< `log_softmax`
};

/// exp(x) / sum(exp(x)) along the axis of a floating-point x, and shaped like it.
Tensor softmax(const Tensor& x, int64_t axis = -1,
               SoftmaxAlgorithm algorithm = SoftmaxAlgorithm::accurate);
/// Its logarithm, which stays accurate where `softmax` would round to 0.
Tensor log_softmax(const Tensor& x, int64_t axis = -1);

}  // namespace tapewind
