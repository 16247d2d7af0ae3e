#include "nn/update_rule.hpp"
#include "ops/update.hpp"
#include "tapewind/optim.hpp"

namespace tapewind::optim {

using namespace detail;

namespace {

// The rates are 1 - beta, worked out in double precision.
const Formula& adam_step() {
  return formula([](Term weight, Term mean, Term square, Term grad, Term decay, Term mean_rate,
                    Term square_rate, Term step_size, Term unbias, Term eps) {
    grad = grad + decay * weight;
    const Term new_mean = mean + mean_rate * (grad - mean);
    const Term new_square = square + square_rate * (grad * grad - square);
    const Term moved = weight - step_size * new_mean / (sqrt(new_square) * unbias + eps);
    return std::array{commit(moved, weight), commit(new_mean, mean), commit(new_square, square)};
  });
}

class AdamRule final : public UpdateRule {
 public:
  AdamRule(const std::vector<Tensor>& parameters, const AdamOptions& options)
      : UpdateRule("Adam", parameters, options.lr, {"exp_avg", "exp_avg_sq"}), options_(options) {
    require_within("beta1", options.beta1, 1);
    require_within("beta2", options.beta2, 1);
    require_within("eps", options.eps);
    require_within("weight_decay", options.weight_decay);
  }

 private:
  void apply(const Tracked& tracked, const Value& gradient) const override {
    const auto steps = static_cast<double>(tracked.steps);
    update(adam_step(), gradient.dtype,
           {&tracked.parameter, &tracked.moments.front(), &tracked.moments.back()},
           {gradient, options_.weight_decay, 1 - options_.beta1, 1 - options_.beta2,
            lr() / (1 - std::pow(options_.beta1, steps)),
            1 / std::sqrt(1 - std::pow(options_.beta2, steps)), options_.eps});
  }

  AdamOptions options_;
};

}  // namespace

Adam::Adam(const std::vector<Tensor>& parameters, AdamOptions options)
    : Optimizer(std::make_shared<AdamRule>(parameters, options)) {}

}  // namespace tapewind::optim
