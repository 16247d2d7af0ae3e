#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

/// `mean` and `sum` give a scalar; `none` keeps one loss for each example or element.
enum class Reduction { mean, sum, none };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  int64_t ignore_index = -100;  ///< Rows of this class count for nothing.
  double label_smoothing = 0;   ///< The share of each target that is spread over all classes.
  Tensor weight{};              ///< [C]. Against class indices, the mean divides by their weights.
};

/// The loss of `logits`, which are [C], [N, C] or [N, C, ...], against either class indices (shaped
/// like the logits without C) or probabilities (shaped like the logits). A class out of range is an
/// error: at once on the CPU, at the next wait on a GPU.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options = {});

/// As in `CrossEntropyOptions`.
struct NllOptions {
  Reduction reduction = Reduction::mean;
  int64_t ignore_index = -100;
  Tensor weight{};
};
/// `cross_entropy` against class indices, for what has already been through `log_softmax`.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const NllOptions& options = {});

// In those that follow, the prediction is floating point, and the target must have its shape.

struct LossOptions {
  Reduction reduction = Reduction::mean;
};
/// (x - target)²
Tensor mse_loss(const Tensor& x, const Tensor& target, LossOptions options = {});
/// |x - target|
Tensor l1_loss(const Tensor& x, const Tensor& target, LossOptions options = {});

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;  ///< The error at which the loss turns from quadratic to linear.
};
/// Half the squared error up to `delta`, which is above 0; then delta (|error| - delta / 2).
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
/// The cross-entropy of sigmoid(logits) against a target from 0 to 1, with no overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

}  // namespace tapewind
