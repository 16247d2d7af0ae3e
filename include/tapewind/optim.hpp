#pragma once

#include <memory>
#include <vector>

#include "tapewind/nn/module.hpp"

namespace tapewind {
namespace detail {
class UpdateRule;
}

namespace optim {

/// A handle to an optimizer; copies share its state. A parameter listed twice moves once.
class Optimizer {
 public:
  /// Holds no optimizer until one is assigned to it.
  Optimizer() = default;

  /// Updates every parameter that has a gradient, in place where nothing else holds its value.
  void step();
  void zero_grad();
  /// `loss.backward(); step(); zero_grad();`
  void minimize(const Tensor& loss);

  double lr() const;
  void set_lr(double lr);

  /// The rate as "lr", and each parameter's state by its position: "state.0.exp_avg".
  StateDict state_dict() const;
  /// All or nothing.
  void load_state_dict(const StateDict& state);

 protected:
  explicit Optimizer(std::shared_ptr<detail::UpdateRule> rule) : rule_(std::move(rule)) {}

 private:
  detail::UpdateRule& rule() const;

  std::shared_ptr<detail::UpdateRule> rule_;
};

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct SGD : Optimizer {
  SGD(const std::vector<Tensor>& parameters, SgdOptions options = {});
};

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient, as an L2 penalty.
};

struct Adam : Optimizer {
  Adam(const std::vector<Tensor>& parameters, AdamOptions options = {});
};

}  // namespace optim

namespace nn {

/// Scales the gradients so that their joint Euclidean norm is at most `max_norm`, and returns the
/// norm that they had. It does not wait for the device.
Tensor clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm);

}  // namespace nn
}  // namespace tapewind
