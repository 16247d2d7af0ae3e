// What all optimizers have in common.
#include "nn/state.hpp"
#include "nn/update_rule.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/optim.hpp"

namespace tapewind {
namespace detail {
namespace {

std::string key(std::size_t parameter, const char* name) {
  return fmt::format("state.{}.{}", parameter, name);
}

// A moment that takes no memory until its first update.
Tensor zero_moment(const Tensor& parameter) {
  const ValueRef zero = filled({}, 0, parameter.dtype(), parameter.device());
  return make_tensor(view_of(*zero, {parameter.shape(), Strides{}}));
}

}  // namespace

UpdateRule::UpdateRule(const char* name, const std::vector<Tensor>& parameters, double lr,
                       std::vector<const char*> moment_names)
    : name_(name), moment_names_(std::move(moment_names)) {
  set_lr(lr);
  if (parameters.empty()) fail("{}: there are no parameters to optimise", name);
  for (const Tensor& parameter : distinct(parameters)) {
    if (!variable_of(name, parameter).is_leaf()) {
      fail(
          "{}: parameter {} is the result of an op, so it never gets a grad(); make it a leaf with "
          "detach().set_requires_grad()",
          name, tracked_.size());
    }
    Tracked& tracked = tracked_.emplace_back();
    tracked.parameter = parameter;
    while (tracked.moments.size() < moment_names_.size()) {
      tracked.moments.push_back(zero_moment(parameter));
    }
  }
}

void UpdateRule::require_within(const char* option, double value, double limit) const {
  if (value >= 0 && value < limit) return;
  fail("{}: {} is {}, but must be at least 0 and below {}", name_, option, value, limit);
}

void UpdateRule::set_lr(double lr) {
  require_within("lr", lr);
  lr_ = lr;
}

void UpdateRule::step() {
  for (Tracked& tracked : tracked_) {
    const Tensor gradient = tracked.parameter.grad();
    if (!gradient.defined()) continue;
    // The model may have changed type or device since the last step.
    for (Tensor& moment : tracked.moments) {
      if (moment.dtype() != gradient.dtype() || moment.device() != gradient.device()) {
        moment = moment.to(gradient.device()).to(gradient.dtype());
      }
    }
    ++tracked.steps;
    apply(tracked, value_of(name_, gradient));
  }
}

void UpdateRule::zero_grad() {
  for (Tracked& tracked : tracked_) tracked.parameter.zero_grad();
}

StateDict UpdateRule::state_dict() const {
  StateDict state{{"lr", scalar(lr_, {DType::float64})}};
  for (std::size_t i = 0; i < tracked_.size(); ++i) {
    state[key(i, "step")] = scalar(tracked_[i].steps, {DType::int64});
    for (std::size_t m = 0; m < moment_names_.size(); ++m) {
      state[key(i, moment_names_[m])] = tracked_[i].moments[m].detach();
    }
  }
  return state;
}

void UpdateRule::load_state_dict(const StateDict& state) {
  require_matching(state_dict(), state);
  std::vector<Tracked> loaded = tracked_;
  for (std::size_t i = 0; i < loaded.size(); ++i) {
    loaded[i].steps = state.at(key(i, "step")).item<int64_t>();
    require_within("a step count", static_cast<double>(loaded[i].steps));
    for (std::size_t m = 0; m < moment_names_.size(); ++m) {
      loaded[i].moments[m] = loaded[i].parameter.detach();
      loaded[i].moments[m].assign(state.at(key(i, moment_names_[m])));
    }
  }
  set_lr(state.at("lr").item<double>());
  tracked_ = std::move(loaded);
}

}  // namespace detail

namespace optim {

detail::UpdateRule& Optimizer::rule() const {
  if (!rule_) detail::fail("Optimizer: this handle is empty; assign an SGD or an Adam to it");
  return *rule_;
}

void Optimizer::step() { rule().step(); }
void Optimizer::zero_grad() { rule().zero_grad(); }
double Optimizer::lr() const { return rule().lr(); }
void Optimizer::set_lr(double lr) { rule().set_lr(lr); }
StateDict Optimizer::state_dict() const { return rule().state_dict(); }
void Optimizer::load_state_dict(const StateDict& state) { rule().load_state_dict(state); }

void Optimizer::minimize(const Tensor& loss) {
  detail::UpdateRule& optimizer = rule();
  loss.backward();
  optimizer.step();
  optimizer.zero_grad();
}

}  // namespace optim
}  // namespace tapewind
