// Per-example gradients, Jacobians and Hessians. Each step ends with the derivatives themselves.
#include <memory>

#include "harness.hpp"

namespace bench {
namespace {

using Model = std::shared_ptr<tw::nn::Sequential>;

Model tanh_network(const std::vector<int64_t>& widths, tw::Device device) {
  auto model = std::make_shared<tw::nn::Sequential>();
  for (std::size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) model->push_back(tw::nn::Tanh());
    model->push_back(tw::nn::Linear(widths[i - 1], widths[i]));
  }
  model->to(device);
  return model;
}

Step per_example_gradients(const Model& model, const tw::Shape& batch, tw::Device device) {
  const tw::Tensor x = tw::randn(batch, {.device = device});
  const tw::Tensor labels = tw::randint(0, 10, {batch[0], 1}, {.device = device});
  return [=, parameters = model->parameters(), gradients = tw::Tensors()]() mutable {
    const auto of_one = [&](const tw::Tensors& example) {
      return tw::grad(tw::cross_entropy((*model)(example[0]), example[1]), parameters);
    };
    gradients = tw::vmap(of_one, {x, labels});
    return gradients[0];
  };
}

Step per_example_cnn(tw::Device device) {
  namespace nn = tw::nn;
  const auto model = std::make_shared<nn::Sequential>(
      nn::Conv2d(1, 16, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Conv2d(16, 32, 3), nn::ReLU(),
      nn::MaxPool2d(2), nn::Flatten(), nn::Linear(32 * 5 * 5, 10));
  model->to(device);
  return per_example_gradients(model, {64, 1, 1, 28, 28}, device);
}

Setup derivative_of_network(decltype(tw::jacobian)* derivative,
                            const std::vector<int64_t>& widths) {
  return [=](tw::Device device) -> Step {
    return
        [=, model = tanh_network(widths, device), x = tw::randn({widths[0]}, {.device = device})] {
          const tw::NoGrad no_grad;
          return derivative([&](const tw::Tensor& at) { return (*model)(at); }, x);
        };
  };
}

}  // namespace

void add_transform_workloads() {
  add_throughput("per_example_mlp", On::both, [](tw::Device device) {
    return per_example_gradients(tanh_network({64, 128, 128, 10}, device), {64, 1, 64}, device);
  });
  add_throughput("per_example_cnn", On::both, per_example_cnn);
  add_throughput("jacobian_tall", On::both,
                 derivative_of_network(tw::jacobian, {10, 128, 128, 1000}));
  add_throughput("jacobian_wide", On::both,
                 derivative_of_network(tw::jacobian, {100, 128, 128, 10}));
  add_throughput("hessian", On::both, derivative_of_network(tw::hessian, {32, 64, 64, 1}));
}

}  // namespace bench
