// Cross-entropy, the optimizers and gradient clipping against PyTorch's.
#include "tests/reference/cases.hpp"

namespace tapewind::test {
namespace {

void check_cross_entropy(const std::string& family, Reduction reduction, Device device) {
  for_each_case("cross_entropy", family, device, [&](const ReferenceCase& reference) {
    const Tensor logits = reference.leaf("logits");
    const Tensor probabilities = reference.leaf("probabilities");
    const Tensor loss = cross_entropy(
        logits,
        probabilities.defined() ? probabilities : reference.input("classes").to(DType::int64),
        {.reduction = reduction,
         .ignore_index = static_cast<int64_t>(reference.option("ignore_index", -100)),
         .label_smoothing = reference.option("label_smoothing", 0),
         .weight = reference.input("weight")});
    reference.expect_both_passes({{"logits", logits}, {"probabilities", probabilities}},
                                 {{"loss", loss}});
  });
}

template <class Optimizer, class Options>
void check_steps(const ReferenceCase& reference, Options options,
                 const optim::RateFactor& factor = optim::warm_up(0)) {
  options.lr = reference.option("lr", options.lr);
  options.weight_decay = reference.option("weight_decay", options.weight_decay);
  const double max_norm = reference.option("max_norm", 0);
  const Tensor x = reference.input("x");
  const Tensor y = reference.input("y");
  const Tensor weight = reference.input("weights")[0].set_requires_grad();
  const Tensor bias = reference.input("biases")[0].set_requires_grad();
  Optimizer optimizer({weight, bias}, options);
  optim::Schedule schedule(optimizer, factor);

  for (int64_t step = 0; step < 20; ++step) {
    const Tensor error = tanh(linear(x, weight, bias)) - y;
    mean(error * error).backward();
    const Tensor norm = max_norm > 0 ? nn::clip_grad_norm({weight, bias}, max_norm) : Tensor();
    optimizer.step();
    optimizer.zero_grad();
    schedule.step();
    if (norm.defined()) reference.expect("norms", step, norm);
    reference.expect("weights", step + 1, weight);
    reference.expect("biases", step + 1, bias);
  }
}

TAPEWIND_SUITE(TrainingReference, all_places());

TEST_P(TrainingReference, CrossEntropy) {
  check_cross_entropy("mean", Reduction::mean, device());
  check_cross_entropy("sum", Reduction::sum, device());
  check_cross_entropy("none", Reduction::none, device());
}

TEST_P(TrainingReference, Sgd) {
  for_each_case("optimizers", "sgd", device(), [](const ReferenceCase& reference) {
    const optim::SgdOptions options{.momentum = reference.option("momentum", 0),
                                    .nesterov = reference.flag("nesterov", false)};
    check_steps<optim::SGD>(reference, options);
  });
}

TEST_P(TrainingReference, Adam) {
  for_each_case("optimizers", "adam", device(), [](const ReferenceCase& reference) {
    optim::AdamOptions options;
    options.beta1 = reference.option("beta1", options.beta1);
    options.beta2 = reference.option("beta2", options.beta2);
    options.eps = reference.option("eps", options.eps);
    check_steps<optim::Adam>(reference, options);
  });
}

TEST_P(TrainingReference, AdamWAndRmsProp) {
  for_each_case("optimizers", "adamw", device(), [](const ReferenceCase& reference) {
    check_steps<optim::AdamW>(reference, optim::AdamWOptions());
  });
  for_each_case("optimizers", "rmsprop", device(), [](const ReferenceCase& reference) {
    optim::RmsPropOptions options{.momentum = reference.option("momentum", 0),
                                  .centered = reference.flag("centered", false)};
    options.alpha = reference.option("alpha", options.alpha);
    check_steps<optim::RMSprop>(reference, options);
  });
}

TEST_P(TrainingReference, Schedules) {
  const auto check = [&](const char* family, const optim::RateFactor& factor) {
    for_each_case("optimizers", family, device(), [&](const ReferenceCase& reference) {
      check_steps<optim::SGD>(reference, optim::SgdOptions(), factor);
    });
  };
  check("step_decay", optim::step_decay(6, 0.5));
  check("cosine", optim::cosine(20, 0.1));
  check("warm_up", optim::warm_up(8));
}

// In float64 only: the method divides by differences of gradients, which magnifies rounding.
TEST_P(TrainingReference, Lbfgs) {
  const auto check = [&](const char* family, optim::LbfgsOptions options) {
    for_each_case("optimizers", family, device(), [&](const ReferenceCase& reference) {
      if (reference.dtype() != DType::float64) return;
      options.lr = reference.option("lr", 1);
      options.history_size = static_cast<int64_t>(reference.option("history_size", 100));
      const Tensor weight = reference.input("weights")[0].set_requires_grad();
      const Tensor bias = reference.input("biases")[0].set_requires_grad();
      optim::LBFGS optimizer({weight, bias}, options);
      for (int64_t step = 1; step <= 20; ++step) {
        optimizer.step([&] {
          return mse_loss(tanh(linear(reference.input("x"), weight, bias)), reference.input("y"));
        });
        reference.expect("weights", step, weight);
        reference.expect("biases", step, bias);
      }
    });
  };
  check("lbfgs_searching", {.max_iter = 1, .max_eval = 25});
  check("lbfgs_plain", {.max_iter = 2, .strong_wolfe = false});
}

}  // namespace
}  // namespace tapewind::test
