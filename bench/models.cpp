// The training steps of the cnn, pinn and gpt examples, with their default sizes.
#include <memory>

#include "examples/models/cnn.hpp"
#include "examples/models/gpt.hpp"
#include "examples/models/pinn.hpp"
#include "harness.hpp"

namespace bench {
namespace {

constexpr int64_t batch_count = 16;

Step cnn_step(tw::Device device) {
  const auto model = std::make_shared<example::Cnn>();
  model->to(device);
  const tw::Tensor images = tw::rand({batch_count, 64, 784}, {.device = device});
  const tw::Tensor classes = tw::randint(0, 10, {batch_count, 64}, {.device = device});
  return [=, optimizer = tw::optim::AdamW(model->parameters()), next = int64_t{0}]() mutable {
    next = (next + 1) % batch_count;
    const tw::Tensor loss = tw::cross_entropy((*model)(images[next]), classes[next]);
    optimizer.minimize(loss);
    return loss.detach();
  };
}

Step pinn_step(tw::Device device) {
  const auto model = std::make_shared<example::BurgersSolution>();
  model->to(tw::DType::float64);
  model->to(device);
  const tw::Tensor x = 2 * tw::rand({2500, 1}, {tw::DType::float64, device}) - 1;
  const tw::Tensor t = tw::rand_like(x);
  return [=, optimizer = tw::optim::Adam(model->parameters())]() mutable {
    const tw::Tensor loss = example::mean_squared_residual(*model, x, t, 0.003);
    optimizer.minimize(loss);
    return loss.detach();
  };
}

Setup gpt_step(example::GptOptions options) {
  return [=](tw::Device device) -> Step {
    constexpr int64_t alphabet = 65;
    const auto model = std::make_shared<example::Gpt>(alphabet, options);
    model->to(device);
    const tw::Shape shape{batch_count, 32, options.context};
    const tw::Tensor text = tw::randint(0, alphabet, shape, {.device = device});
    const tw::Tensor targets = tw::randint(0, alphabet, shape, {.device = device});
    const std::vector<tw::Tensor> parameters = model->parameters();
    return [=, optimizer = tw::optim::AdamW(parameters), next = int64_t{0}]() mutable {
      next = (next + 1) % batch_count;
      const tw::Tensor loss = tw::cross_entropy((*model)(text[next]), tw::flatten(targets[next]));
      loss.backward();
      tw::nn::clip_grad_norm(parameters, 1);
      optimizer.step();
      optimizer.zero_grad();
      return loss.detach();
    };
  };
}

}  // namespace

void add_example_workloads() {
  add_throughput("cnn", On::both, cnn_step);
  add_throughput("pinn", On::both, pinn_step);
  add_throughput("gpt", On::both, gpt_step({}));
  add_throughput("gpt_recomputed", On::gpu, gpt_step({.recompute = true}));
}

}  // namespace bench
