#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

enum class SoftmaxAlgorithm {
  accurate,  ///< Subtracts the maximum first, so that nothing overflows.
  fast,      ///< Skips the maximum. Inputs must be small enough for `exp`.
  log,       ///< `log_softmax`
};

Tensor softmax(const Tensor& x, int64_t axis = -1,
               SoftmaxAlgorithm algorithm = SoftmaxAlgorithm::accurate);
Tensor log_softmax(const Tensor& x, int64_t axis = -1);

}  // namespace tapewind
