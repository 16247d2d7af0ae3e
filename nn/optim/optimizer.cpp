// What all optimizers have in common.
#include <algorithm>

#include "nn/optim/update_rule.hpp"
#include "nn/state.hpp"
#include "ops/common/update.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/optim.hpp"

namespace tapewind {
namespace detail {
namespace {

std::string key(std::size_t parameter, const char* name) {
  return fmt::format("state.{}.{}", parameter, name);
}

std::string rate_key(std::size_t group) { return group == 0 ? "lr" : fmt::format("lr.{}", group); }

// A moment that takes no memory until its first update.
Tensor zero_moment(const Tensor& parameter) {
  const ValueRef zero = filled({}, 0, compute_type(parameter.dtype()), parameter.device());
  return make_tensor(view_of(*zero, {parameter.shape(), Strides{}}));
}

}  // namespace

UpdateRule::UpdateRule(const char* name, const std::vector<Tensor>& parameters, Rates rates,
                       std::vector<const char*> moment_names)
    : name_(name), moment_names_(std::move(moment_names)), defaults_(rates) {
  add_group(parameters, {});
}

void UpdateRule::add_group(const std::vector<Tensor>& parameters,
                           const optim::GroupOptions& options) {
  const Rates rates{options.lr.value_or(defaults_.lr),
                    options.weight_decay.value_or(defaults_.weight_decay)};
  require_within("lr", rates.lr);
  require_within("weight_decay", rates.weight_decay);
  if (parameters.empty()) fail("{}: there are no parameters to optimise", name_);
  std::vector<Tracked> added;
  for (const Tensor& parameter : distinct(parameters)) {
    const Variable& variable = variable_of(name_, parameter);
    if (!variable.is_leaf()) {
      fail(
          "{}: parameter {} is the result of an op, so it never gets a grad(); make it a leaf with "
          "detach().set_requires_grad()",
          name_, tracked_.size() + added.size());
    }
    if (variables_.contains(&variable)) fail("{}: a parameter is already in another group", name_);
    added.push_back({parameter, {}, groups_.size()});
    while (added.back().moments.size() < moment_names_.size()) {
      added.back().moments.push_back(zero_moment(parameter));
    }
  }
  steps_.add_parameters(added.size());
  groups_.push_back(rates);
  for (Tracked& tracked : added) {
    variables_.insert(TensorAccess::variable(tracked.parameter));
    tracked_.push_back(std::move(tracked));
  }
}

void UpdateRule::require_within(const char* option, double value, double limit) const {
  if (value >= 0 && value < limit) return;
  fail("{}: {} is {}, but must be at least 0 and below {}", name_, option, value, limit);
}

std::vector<Tensor> UpdateRule::parameters() const {
  std::vector<Tensor> all;
  for (const Tracked& tracked : tracked_) all.push_back(tracked.parameter);
  return all;
}

void UpdateRule::require_group(std::size_t group) const {
  if (group >= groups_.size())
    fail("{}: there is no group {} among {}", name_, group, groups_.size());
}

double UpdateRule::lr(std::size_t group) const {
  require_group(group);
  return groups_[group].lr;
}

void UpdateRule::set_lr(double lr, std::size_t group) {
  require_group(group);
  require_within("lr", lr);
  groups_[group].lr = lr;
}

void UpdateRule::step() {
  if (current_staging != nullptr) {
    fail(
        "step: a traced function would freeze an optimizer's rates and state; return the "
        "gradients, and step outside");
  }
  std::optional<Device> watched;
  moves_.resize(tracked_.size());
  for (std::size_t i = 0; i < tracked_.size(); ++i) {
    const Tensor gradient = tracked_[i].parameter.grad();
    moves_[i] = gradient.defined();
    // With no moments the count affects nothing, and is not worth an instruction.
    if (!gradient.defined() || watched || moment_names_.empty()) continue;
    if (may_be_held_back(gradient.device())) watched = gradient.device();
  }
  if (std::find(moves_.begin(), moves_.end(), true) == moves_.end()) return;
  steps_.advance(moves_, watched);

  for (std::size_t i = 0; i < tracked_.size(); ++i) {
    if (!moves_[i]) continue;
    const Tensor gradient = tracked_[i].parameter.grad();
    // The model may have changed type or device since the last step.
    for (Tensor& moment : tracked_[i].moments) follow(moment, gradient);
    apply(tracked_[i], value_of(name_, gradient), groups_[tracked_[i].group], steps_[i]);
  }
}

void UpdateRule::zero_grad() {
  for (Tracked& tracked : tracked_) tracked.parameter.zero_grad();
}

StateDict UpdateRule::state_dict() const {
  StateDict state;
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    state[rate_key(group)] = scalar(groups_[group].lr, {DType::float64});
  }
  for (std::size_t i = 0; i < tracked_.size(); ++i) {
    state[key(i, "step")] = scalar(steps_.settled()[i], {DType::int64});
    for (std::size_t m = 0; m < moment_names_.size(); ++m) {
      state[key(i, moment_names_[m])] = tracked_[i].moments[m].detach();
    }
  }
  return state;
}

void UpdateRule::load_state_dict(const StateDict& state) {
  require_matching(state_dict(), state);
  std::vector<Tracked> loaded = tracked_;
  std::vector<int64_t> steps;
  for (std::size_t i = 0; i < loaded.size(); ++i) {
    steps.push_back(state.at(key(i, "step")).item<int64_t>());
    require_within("a step count", static_cast<double>(steps[i]), 0x1p62);
    bool was_float16 = false;
    for (std::size_t m = 0; m < moment_names_.size(); ++m) {
      const Tensor& saved = state.at(key(i, moment_names_[m]));
      was_float16 = was_float16 || saved.dtype() == DType::float16;
      loaded[i].moments[m] = state_for(loaded[i].parameter, saved);
    }
    if (was_float16 && steps[i] > 0) mend_float16(loaded[i].moments, steps[i]);
  }
  std::vector<Rates> groups = groups_;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    groups[group].lr = state.at(rate_key(group)).item<double>();
    require_within("lr", groups[group].lr);
  }
  groups_ = std::move(groups);
  tracked_ = std::move(loaded);
  steps_ = StepCounts(std::move(steps));
}

}  // namespace detail

namespace optim {

detail::UpdateRule& Optimizer::rule() const {
  if (!rule_) detail::fail("Optimizer: this handle is empty; assign an SGD or an Adam to it");
  return *rule_;
}

void Optimizer::step() { rule().step(); }
void Optimizer::zero_grad() { rule().zero_grad(); }
std::vector<Tensor> Optimizer::parameters() const { return rule().parameters(); }
std::size_t Optimizer::group_count() const { return rule().group_count(); }
double Optimizer::lr(std::size_t group) const { return rule().lr(group); }
void Optimizer::set_lr(double lr, std::size_t group) { rule().set_lr(lr, group); }
StateDict Optimizer::state_dict() const { return rule().state_dict(); }
void Optimizer::load_state_dict(const StateDict& state) { rule().load_state_dict(state); }

void Optimizer::add_group(const std::vector<Tensor>& parameters, const GroupOptions& options) {
  rule().add_group(parameters, options);
}

void Optimizer::set_lr(double lr) {
  for (std::size_t group = 0; group < group_count(); ++group) set_lr(lr, group);
}

void Optimizer::minimize(const Tensor& loss) {
  detail::UpdateRule& optimizer = rule();
  loss.backward();
  optimizer.step();
  optimizer.zero_grad();
}

}  // namespace optim
}  // namespace tapewind
