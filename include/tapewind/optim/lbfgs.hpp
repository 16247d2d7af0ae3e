#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "tapewind/state_dict.hpp"

namespace tapewind::optim {

struct LbfgsOptions {
  double lr = 1;                   ///< Scales the step that is tried first.
  int64_t max_iter = 20;           ///< In one `step`.
  int64_t max_eval = 0;            ///< Likewise, of the loss. 0: a quarter more than `max_iter`.
  double tolerance_grad = 1e-7;    ///< It stops once no element of the gradient is larger.
  double tolerance_change = 1e-9;  ///< Likewise for the change in the loss or the parameters.
  int64_t history_size = 100;      ///< Moves remembered; each is two copies of the weights.
  bool strong_wolfe = true;        ///< Search along each direction; otherwise step by `lr`.
};

/// A quasi-Newton method, for smooth losses that are the same at every evaluation. Its parameters
/// are leaves of one type and device. It is not an `Optimizer`, so it takes no schedule.
class LBFGS {
 public:
  explicit LBFGS(const std::vector<Tensor>& parameters, LbfgsOptions options = {});

  /// `loss` only computes the loss; it is run inside `fused` and differentiated here, and every
  /// `.grad()` is left alone. Returns the loss before the step. If it throws, the parameters stay
  /// where the last whole iteration left them.
  double step(const std::function<Tensor()>& loss);

  StateDict state_dict() const;
  /// All or nothing.
  void load_state_dict(const StateDict& state);

 private:
  // One iteration's move, and what it did to the gradient.
  struct Secant {
    Tensor move, change;
    double curvature;  // Their dot product.
  };

  void remember(const Tensor& gradient);
  Tensor direction_from(const Tensor& gradient) const;

  std::vector<Tensor> parameters_;
  LbfgsOptions options_;
  std::deque<Secant> history_;
  Tensor last_move_, last_gradient_;  // Undefined before the first iteration.
};

}  // namespace tapewind::optim
