#pragma once

#include "tapewind/optim.hpp"

namespace tapewind::optim {

struct LossScaleOptions {
  double initial = 65536;  ///< The scale at the start.
  double growth = 2;  ///< The factor after `growth_interval` steps in a row with finite gradients.
  double backoff = 0.5;  ///< The factor after a step without.
  int64_t growth_interval = 2000;
};

/// Keeps float16 gradients from vanishing: the loss is multiplied by a large number, and the
/// weights' gradients divided by it. A step whose gradients overflow is skipped, and the scale
/// lowered. To know that, each step waits once for the device.
///
///     tw::optim::LossScaler scaler(optimizer);
///     const tw::Autocast autocast(tw::DType::float16);
///     scaler.minimize(tw::cross_entropy(model(x), y));
class LossScaler {
 public:
  /// The optimizer's parameters must not be float16 themselves.
  explicit LossScaler(Optimizer optimizer, const LossScaleOptions& options = {});

  /// `backward(loss); step();` and the optimizer's `zero_grad()`. Returns whether it stepped.
  bool minimize(const Tensor& loss);

  /// Adds the loss's gradients, times the scale, to the leaves.
  void backward(const Tensor& loss) const;
  /// Gives the optimizer's parameters their true gradients, as clipping needs. Until the next
  /// `step`, further calls do nothing and `backward` is an error.
  void unscale();
  /// Unscales, and steps the optimizer if every gradient is finite. Returns whether it did.
  bool step();

  double scale() const { return scale_; }
  /// "scale" and "finite_steps".
  StateDict state_dict() const;
  /// All or nothing.
  void load_state_dict(const StateDict& state);

 private:
  Optimizer optimizer_;
  LossScaleOptions options_;
  double scale_;
  int64_t finite_steps_ = 0;
  Tensor gradient_total_;  // Defined from `unscale` to `step`.
};

}  // namespace tapewind::optim
