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

struct NllOptions {
  Reduction reduction = Reduction::mean;
  int64_t ignore_index = -100;
  Tensor weight{};
};
/// `cross_entropy` against class indices, for what has already been through `log_softmax`.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const NllOptions& options = {});

// In those that follow, the target has the shape of the prediction.

struct LossOptions {
  Reduction reduction = Reduction::mean;
};
Tensor mse_loss(const Tensor& x, const Tensor& target, LossOptions options = {});
Tensor l1_loss(const Tensor& x, const Tensor& target, LossOptions options = {});

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;  ///< The error at which the loss turns from quadratic to linear.
};
Tensor huber_loss(const Tensor& x, const Tensor& target, HuberOptions options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;
  bool batchmean = false;   ///< The mean is over the first axis only, as in the textbook.
  bool log_target = false;  ///< The target holds logarithms too.
};
/// `target * (log(target) - x)`, where x holds log-probabilities. A target of 0 counts for nothing.
Tensor kl_div(const Tensor& x, const Tensor& target, KlDivOptions options = {});

struct BinaryCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight{};      ///< Of each loss. It broadcasts.
  Tensor pos_weight{};  ///< Likewise, of its term for a target of 1.
};
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

}  // namespace tapewind
