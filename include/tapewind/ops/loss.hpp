#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

enum class Reduction { mean, sum, none };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  int64_t ignore_index = -100;  ///< Rows of this class count for nothing.
  double label_smoothing = 0;   ///< The share of each target that is spread over all classes.
  Tensor weight{};              ///< One per class.
};

/// The loss of `logits`, which are [C], [N, C] or [N, C, ...], against either class indices (shaped
/// like the logits without C) or probabilities (shaped like the logits). A class out of range is an
/// error: at once on the CPU, at the next wait on a GPU.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options = {});

}  // namespace tapewind
