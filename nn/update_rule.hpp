#pragma once

#include <cmath>
#include <vector>

#include "ops/common.hpp"
#include "tapewind/nn/module.hpp"

namespace tapewind::detail {

// What an Optimizer is a handle to: its parameters, their state, and how one of them is updated.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  void step();
  void zero_grad();
  double lr() const { return lr_; }
  void set_lr(double lr);
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 protected:
  struct Tracked {
    Tensor parameter;
    std::vector<Tensor> moments;  // Shaped like the parameter. They start as zeros.
    int64_t steps = 0;            // Including the one under way.
  };

  // `moment_names` are those of PyTorch's optimizer of the same name.
  UpdateRule(const char* name, const std::vector<Tensor>& parameters, double lr,
             std::vector<const char*> moment_names);

  virtual void apply(const Tracked& tracked, const Value& gradient) const = 0;

  // `limit` is exclusive.
  void require_within(const char* option, double value, double limit = INFINITY) const;

 private:
  const char* name_;
  std::vector<const char*> moment_names_;
  std::vector<Tracked> tracked_;
  double lr_ = 0;
};

}  // namespace tapewind::detail
