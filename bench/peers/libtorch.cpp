// The workloads of bench/ in LibTorch. It is a program of its own so that the two libraries never
// share a process, and with it an OpenMP runtime. peers/protocol.py describes its use and method.
#include <torch/torch.h>
#include <torch/version.h>

#include <functional>
#include <iostream>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "stopwatch.hpp"

namespace {

using peer::Step;
using Setup = std::function<Step(torch::Device)>;

constexpr int64_t examples = 16384;
constexpr int64_t steps = 64;
constexpr int64_t sequences = 16;
constexpr int64_t input_width = 64;
constexpr int64_t hidden_width = 128;

template <class Activation>
torch::nn::Sequential mlp(const std::vector<int64_t>& widths) {
  torch::nn::Sequential model;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) model->push_back(Activation());
    model->push_back(torch::nn::Linear(widths[i - 1], widths[i]));
  }
  return model;
}

template <class Loss>
Step training(Loss loss, const std::shared_ptr<torch::optim::Optimizer>& optimizer,
              const torch::Tensor& inputs, const torch::Tensor& targets, int64_t batch,
              bool clips = false) {
  return [=, start = int64_t{0}]() mutable {
    loss(inputs.narrow(0, start, batch), targets.narrow(0, start, batch)).backward();
    if (clips) torch::nn::utils::clip_grad_norm_(optimizer->param_groups()[0].params(), 1);
    optimizer->step();
    optimizer->zero_grad();
    start = (start + batch) % inputs.size(0);
  };
}

template <class Activation, class Optimizer>
Setup classifier(const std::vector<int64_t>& widths, double lr, int64_t batch) {
  return [=](torch::Device device) {
    torch::nn::Sequential model = mlp<Activation>(widths);
    model->to(device);
    const auto loss = [model](const torch::Tensor& x, const torch::Tensor& classes) mutable {
      return torch::cross_entropy_loss(model->forward(x), classes);
    };
    return training(loss, std::make_shared<Optimizer>(model->parameters(), lr),
                    torch::rand({examples, widths.front()}, device),
                    torch::randint(widths.back(), {examples}, torch::kLong).to(device), batch);
  };
}

Setup relu_mlp(const std::vector<int64_t>& widths, int64_t batch) {
  return classifier<torch::nn::ReLU, torch::optim::SGD>(widths, 0.003, batch);
}

Step residual_mlp(torch::Device device) {
  torch::nn::Linear first(32, 128);
  torch::nn::Linear last(128, 8);
  torch::nn::ModuleList all(first, last);
  std::vector<torch::nn::Sequential> blocks;
  for (int block = 0; block < 3; ++block) {
    all->push_back(blocks.emplace_back(mlp<torch::nn::ReLU>({128, 128, 128})));
  }
  all->to(device);
  const auto loss = [=](const torch::Tensor& x, const torch::Tensor& target) mutable {
    torch::Tensor h = first(x);
    for (auto& block : blocks) h = h + block->forward(h);
    return torch::mse_loss(last(h), target);
  };
  const auto options = torch::optim::SGDOptions(0.003).momentum(0.9);
  return training(loss, std::make_shared<torch::optim::SGD>(all->parameters(), options),
                  torch::rand({examples, 32}, device), torch::rand({examples, 8}, device), 64);
}

Step cnn(torch::Device device) {
  namespace nn = torch::nn;
  nn::Sequential model;
  for (const auto& [in, out] : {std::pair(1, 16), std::pair(16, 32)}) {
    model->extend(*nn::Sequential(nn::Conv2d(nn::Conv2dOptions(in, out, 5).padding(2).bias(false)),
                                  nn::BatchNorm2d(out), nn::MaxPool2d(2), nn::ReLU()));
  }
  model->extend(*nn::Sequential(nn::Flatten(), nn::Linear(32 * 7 * 7, 10)));
  model->to(device);
  const auto loss = [model](const torch::Tensor& x, const torch::Tensor& classes) mutable {
    return torch::cross_entropy_loss(model->forward(x), classes);
  };
  return training(loss, std::make_shared<torch::optim::AdamW>(model->parameters()),
                  torch::rand({1024, 1, 28, 28}, device),
                  torch::randint(10, {1024}, torch::kLong).to(device), 64);
}

Step pinn(torch::Device device) {
  torch::nn::Sequential network = mlp<torch::nn::Tanh>({2, 20, 20, 20, 20, 1});
  network->to(device, torch::kDouble);
  const auto loss = [network](torch::Tensor x, torch::Tensor t) mutable {
    x = x.detach().requires_grad_();
    t = t.detach().requires_grad_();
    const auto u = t * (1 - x * x) * network->forward(torch::cat({x, t}, 1)) - torch::sin(M_PI * x);
    const auto slopes = torch::autograd::grad({u.sum()}, {x, t}, {}, true, true);
    const auto u_xx = torch::autograd::grad({slopes[0].sum()}, {x}, {}, true, true)[0];
    return (slopes[1] + u * slopes[0] - 0.003 * u_xx).pow(2).mean();
  };
  const torch::Tensor points = torch::rand({2, 2500, 1}, torch::kDouble).to(device);
  return training(loss, std::make_shared<torch::optim::Adam>(network->parameters()),
                  2 * points[0] - 1, points[1], 2500);
}

struct TransformerBlock : torch::nn::Module {
  static constexpr int64_t width = 128;

  // A norm, and then a perceptron of these widths.
  torch::nn::Sequential normed(const char* name, const std::vector<int64_t>& widths) {
    torch::nn::Sequential layers(torch::nn::LayerNorm(std::vector{width}));
    layers->extend(*mlp<torch::nn::GELU>(widths));
    return register_module(name, layers);
  }
  torch::Tensor forward(torch::Tensor x) {
    const auto heads =
        into_heads->forward(x).unflatten(2, {3, 4, -1}).permute({2, 0, 3, 1, 4}).unbind();
    const auto attended =
        torch::scaled_dot_product_attention(heads[0], heads[1], heads[2], {}, 0, true);
    x = x + from_heads(attended.transpose(1, 2).flatten(2));
    return x + perceptron->forward(x);
  }

  torch::nn::Sequential into_heads = normed("into_heads", {width, 3 * width});
  torch::nn::Linear from_heads = register_module("from_heads", torch::nn::Linear(width, width));
  torch::nn::Sequential perceptron = normed("perceptron", {width, 4 * width, width});
};

Step gpt(torch::Device device) {
  constexpr int64_t width = TransformerBlock::width;
  torch::nn::Sequential body;
  for (int layer = 0; layer < 4; ++layer) body->push_back(std::make_shared<TransformerBlock>());
  body->push_back(torch::nn::LayerNorm(std::vector{width}));
  body->to(device);
  const torch::Tensor symbols = (0.1 * torch::randn({65, width}, device)).requires_grad_();
  const torch::Tensor positions = (0.1 * torch::randn({64, width}, device)).requires_grad_();
  std::vector<torch::Tensor> parameters = body->parameters();
  parameters.insert(parameters.end(), {symbols, positions});
  const auto loss = [=](const torch::Tensor& text, const torch::Tensor& targets) mutable {
    const torch::Tensor features = body->forward(torch::embedding(symbols, text) + positions);
    return torch::cross_entropy_loss(torch::linear(features.flatten(0, 1), symbols),
                                     targets.flatten());
  };
  const torch::Tensor text = torch::randint(65, {2, 16 * 32, 64}, torch::kLong).to(device);
  return training(loss, std::make_shared<torch::optim::AdamW>(parameters), text[0], text[1], 32,
                  /*clips=*/true);
}

Step scalar_chain(torch::Device device) {
  return [a = torch::full({}, 1.1, device).requires_grad_()] {
    a.mutable_grad().reset();
    torch::Tensor v = a;
    for (int i = 0; i < 500; ++i) v = torch::tanh(v * a);
    v.backward();
  };
}

template <class Cell>
Step cell_loop(torch::Device device) {
  Cell cell(input_width, hidden_width);
  cell->to(device);
  return [=, x = torch::randn({steps, sequences, input_width}, device)]() mutable {
    cell->zero_grad();
    torch::Tensor h = torch::zeros({sequences, hidden_width}, device);
    for (int64_t t = 0; t < steps; ++t) h = cell(x[t], h);
    h.sum().backward();
  };
}

template <class Layer>
Step whole_layer(torch::Device device) {
  Layer layer(input_width, hidden_width);
  layer->to(device);
  const torch::Tensor x = torch::randn({steps, sequences, input_width}, device).requires_grad_();
  return [=, upstream = torch::randn({steps, sequences, hidden_width}, device)]() mutable {
    layer->zero_grad();
    x.mutable_grad().reset();
    std::get<0>(layer(x)).backward(upstream);
  };
}

Setup softmax(const std::vector<int64_t>& shape, int64_t axis) {
  return [=](torch::Device device) -> Step {
    return [axis, x = torch::randn(shape, device)] { torch::softmax(x, axis); };
  };
}

Step cross_entropy(torch::Device device) {
  const torch::Tensor logits = torch::randn({4096, 50257}, device).requires_grad_();
  return [logits, target = torch::randint(50257, {4096}, torch::kLong).to(device)] {
    logits.mutable_grad().reset();
    torch::cross_entropy_loss(logits, target).backward();
  };
}

Step mlp_inference(torch::Device /*device*/) {
  return [model = mlp<torch::nn::ReLU>({8, 64, 64, 4}), x = torch::rand({1, 8})]() mutable {
    const torch::InferenceMode inference;
    model->forward(x);
  };
}

Step lstm_cell_inference(torch::Device /*device*/) {
  std::tuple state(torch::zeros({1, hidden_width}), torch::zeros({1, hidden_width}));
  return [state, cell = torch::nn::LSTMCell(input_width, hidden_width),
          x = torch::randn({1, input_width})]() mutable {
    const torch::InferenceMode inference;
    state = cell(x, state);
  };
}

std::map<std::string, Setup> workloads() {
  return {
      {"mlp_b16", relu_mlp({784, 300, 100, 10}, 16)},
      {"mlp_b256", relu_mlp({784, 300, 100, 10}, 256)},
      {"mlp_tiny", relu_mlp({8, 64, 64, 4}, 32)},
      {"mlp_wide", relu_mlp({4096, 4096, 4096, 10}, 4096)},
      {"tanh_mlp_adam",
       classifier<torch::nn::Tanh, torch::optim::Adam>({101, 257, 129, 67, 11}, 0.001, 32)},
      {"residual_mlp", residual_mlp},
      {"cnn", cnn},
      {"pinn", pinn},
      {"gpt", gpt},
      {"scalar_chain_1000", scalar_chain},
      {"rnn_cell_loop", cell_loop<torch::nn::RNNCell>},
      {"gru_cell_loop", cell_loop<torch::nn::GRUCell>},
      {"rnn_layer", whole_layer<torch::nn::RNN>},
      {"lstm_layer", whole_layer<torch::nn::LSTM>},
      {"softmax_last", softmax({4096, 1024}, -1)},
      {"softmax_middle", softmax({64, 256, 256}, 1)},
      {"softmax_ten", softmax({419430, 10}, -1)},
      {"cross_entropy", cross_entropy},
      {"latency_mlp", mlp_inference},
      {"latency_lstm_cell", lstm_cell_inference},
  };
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::cerr << "usage: " << argv[0] << " cpu|cuda THREADS WORKLOAD...\n";
    return 2;
  }
  const torch::Device device(argv[1]);
  if (device.is_cuda() && !torch::cuda::is_available()) return 0;
  torch::set_num_threads(std::stoi(argv[2]));
  at::globalContext().setAllowTF32CuDNN(false);
  at::globalContext().setAllowTF32CuBLAS(false);
  std::cout << "ready LibTorch " << TORCH_VERSION << std::endl;
  std::cin.get();

  const peer::Stopwatch stopwatch("libtorch", [&] {
    if (device.is_cuda()) torch::cuda::synchronize();
  });
  const std::map<std::string, Setup> known = workloads();
  for (const char* name : std::span(argv + 3, argv + argc)) {
    const auto found = known.find(name);
    if (found == known.end()) continue;
    torch::manual_seed(0);
    stopwatch.report(name, found->second(device));
  }
} catch (const std::exception& error) {
  std::cerr << "LibTorch: " << error.what() << '\n';
  return 1;
}
