// Training steps of feed-forward models. Every step takes the next batch of a data set.
#include <memory>
#include <vector>

#include "harness.hpp"

namespace bench {
namespace {

constexpr int64_t examples = 16384;

using Activation = tw::Tensor (*)(const tw::Tensor&);

struct Mlp : tw::nn::Module {
  Mlp(const std::vector<int64_t>& widths, Activation activation) : activation(activation) {
    for (std::size_t i = 1; i < widths.size(); ++i) layers.emplace_back(widths[i - 1], widths[i]);
  }
  tw::Tensor loss(tw::Tensor x, const tw::Tensor& classes) const {
    for (std::size_t i = 0; i + 1 < layers.size(); ++i) x = activation(layers[i](x));
    return tw::cross_entropy(layers.back()(x), classes);
  }
  void visit(tw::nn::Visitor& visitor) override { visitor("layers", layers); }

  std::vector<tw::nn::Linear> layers;
  Activation activation;
};

struct ResidualMlp : tw::nn::Module {
  ResidualMlp() {
    for (int block = 0; block < 3; ++block) {
      inner.emplace_back(128, 128);
      outer.emplace_back(128, 128);
    }
  }
  tw::Tensor loss(const tw::Tensor& x, const tw::Tensor& target) const {
    tw::Tensor h = first(x);
    for (std::size_t i = 0; i < inner.size(); ++i) h = h + outer[i](tw::relu(inner[i](h)));
    const tw::Tensor error = last(h) - target;
    return tw::mean(error * error);
  }
  void visit(tw::nn::Visitor& visitor) override {
    visitor("first", first);
    visitor("inner", inner);
    visitor("outer", outer);
    visitor("last", last);
  }

  tw::nn::Linear first{32, 128}, last{128, 8};
  std::vector<tw::nn::Linear> inner, outer;
};

template <class Optimizer, class Model, class Options>
Step training(Model untrained, Options options, const tw::Tensor& inputs, const tw::Tensor& targets,
              int64_t batch) {
  const auto model = std::make_shared<Model>(std::move(untrained));
  model->to(inputs.device());
  return [=, optimizer = Optimizer(model->parameters(), options), start = int64_t{0}]() mutable {
    const tw::Tensor loss = model->loss(tw::slice(inputs, 0, start, start + batch),
                                        tw::slice(targets, 0, start, start + batch));
    optimizer.minimize(loss);
    start = (start + batch) % examples;
    return loss.detach();
  };
}

template <class Optimizer, class Options>
Setup classifier(const std::vector<int64_t>& widths, Activation activation, Options options,
                 int64_t batch) {
  return [=](tw::Device device) {
    const tw::Tensor inputs = tw::rand({examples, widths.front()}, {.device = device});
    const tw::Tensor classes = tw::randint(0, widths.back(), {examples}, {.device = device});
    return training<Optimizer>(Mlp(widths, activation), options, inputs, classes, batch);
  };
}

Setup relu_mlp(const std::vector<int64_t>& widths, int64_t batch) {
  return classifier<tw::optim::SGD>(widths, tw::relu, tw::optim::SgdOptions{.lr = 0.003}, batch);
}

Setup in_bfloat16(const Setup& setup) {
  return [setup](tw::Device device) -> Step {
    return [step = setup(device)] {
      const tw::Autocast autocast;
      return step();
    };
  };
}

Step residual_mlp(tw::Device device) {
  const tw::Tensor inputs = tw::rand({examples, 32}, {.device = device});
  const tw::Tensor targets = tw::rand({examples, 8}, {.device = device});
  const tw::optim::SgdOptions options{.lr = 0.003, .momentum = 0.9};
  return training<tw::optim::SGD>(ResidualMlp(), options, inputs, targets, 64);
}

}  // namespace

void add_feedforward_workloads() {
  add_throughput("mlp_b16", On::both, relu_mlp({784, 300, 100, 10}, 16));
  add_throughput("mlp_b256", On::both, relu_mlp({784, 300, 100, 10}, 256));
  add_throughput("mlp_tiny", On::both, relu_mlp({8, 64, 64, 4}, 32));
  const Setup wide = relu_mlp({4096, 4096, 4096, 10}, 4096);
  add_throughput("mlp_wide", On::gpu, wide);
  add_throughput("mlp_wide_bfloat16", On::gpu, in_bfloat16(wide));
  add_throughput(
      "tanh_mlp_adam", On::both,
      classifier<tw::optim::Adam>({101, 257, 129, 67, 11}, tw::tanh, tw::optim::AdamOptions{}, 32));
  add_throughput("residual_mlp", On::both, residual_mlp);
}

}  // namespace bench
