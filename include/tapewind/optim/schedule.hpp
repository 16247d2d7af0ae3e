/// Changing the learning rate as training goes on:
///
///     optim::Schedule schedule(optimizer, optim::warm_up(100, optim::cosine(900)));
///     ... optimizer.step(); schedule.step();
#pragma once

#include <functional>
#include <vector>

#include "tapewind/optim.hpp"

namespace tapewind::optim {

/// What the rate is multiplied by once so many steps have been taken.
using RateFactor = std::function<double(int64_t steps)>;

/// Is multiplied by `gamma` after every `period` steps; `period` is at least 1.
RateFactor step_decay(int64_t period, double gamma = 0.1);
/// Falls from 1 to `last` in `steps` steps, along half a cosine, and stays there.
RateFactor cosine(int64_t steps, double last = 0);
/// Rises evenly from 1 / steps to 1. Then `afterwards`, if there is one, starts from its beginning.
RateFactor warm_up(int64_t steps, RateFactor afterwards = {});

/// Keeps each group's rate at the factor times the rate that it had when this was made.
class Schedule {
 public:
  /// Sets the rates for step 0 at once. Add every group to the optimizer before this.
  Schedule(Optimizer optimizer, RateFactor factor);

  /// Counts a step, and sets the rates. A factor that is negative or not finite is an error.
  void step();
  int64_t steps() const { return steps_; }

  /// "steps" and "base_lr".
  StateDict state_dict() const;
  /// All or nothing. It sets the optimizer's rates too.
  void load_state_dict(const StateDict& state);

 private:
  void move_to(int64_t steps, const std::vector<double>& base_rates);

  Optimizer optimizer_;
  RateFactor factor_;
  std::vector<double> base_rates_;
  int64_t steps_ = 0;
};

}  // namespace tapewind::optim
