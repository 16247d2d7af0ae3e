// Forward and backward through recurrent networks, as a user's loop over a cell and as a layer.
#include <memory>

#include "harness.hpp"

namespace bench {
namespace {

struct Sizes {
  int64_t steps = 64;
  int64_t batch = 16;
  int64_t input = 64;
  int64_t hidden = 128;
};

void zero_grads(std::vector<tw::Tensor>& leaves) {
  for (tw::Tensor& leaf : leaves) leaf.zero_grad();
}

// With `every_output`, the loss reads each step's state and not only the last. That keeps the
// gradients of a long sequence from fading into subnormal numbers, whose cost would be all we time.
template <class Cell>
Setup cell_loop(Sizes sizes = {}, bool every_output = false) {
  return [=](tw::Device device) -> Step {
    const auto cell = std::make_shared<Cell>(sizes.input, sizes.hidden);
    cell->to(device);
    const tw::Tensor x = tw::randn({sizes.steps, sizes.batch, sizes.input}, {.device = device});
    return [=, leaves = cell->parameters()]() mutable {
      zero_grads(leaves);
      tw::Tensor h = tw::zeros({sizes.batch, sizes.hidden}, {.device = device});
      tw::Tensor total = h;
      for (int64_t t = 0; t < sizes.steps; ++t) {
        h = (*cell)(x[t], h);
        total = every_output ? total + h : h;
      }
      const tw::Tensor loss = tw::sum(total);
      loss.backward();
      return loss.detach();
    };
  };
}

template <class Layer>
Step whole_layer(tw::Device device) {
  const Sizes sizes;
  const auto layer = std::make_shared<Layer>(sizes.input, sizes.hidden);
  layer->to(device);
  const tw::Tensor x =
      tw::randn({sizes.steps, sizes.batch, sizes.input}, {.device = device, .requires_grad = true});
  const tw::Tensor upstream =
      tw::randn({sizes.steps, sizes.batch, sizes.hidden}, {.device = device});
  std::vector<tw::Tensor> leaves = layer->parameters();
  leaves.push_back(x);
  return [=]() mutable {
    zero_grads(leaves);
    const tw::Tensor output = (*layer)(x).output;
    output.backward(upstream);
    return output.detach();
  };
}

}  // namespace

void add_recurrent_workloads() {
  add_throughput("rnn_cell_loop", On::both, cell_loop<tw::nn::RNNCell>());
  add_throughput("gru_cell_loop", On::both, cell_loop<tw::nn::GRUCell>());
  add_throughput("rnn_layer", On::both, whole_layer<tw::nn::RNN>);
  add_throughput("lstm_layer", On::both, whole_layer<tw::nn::LSTM>);
  for (const int64_t steps : {1'000, 10'000, 100'000}) {
    const Sizes sizes{.steps = steps, .batch = 4, .input = 16, .hidden = 32};
    add_throughput("long_loop_" + std::to_string(steps), On::cpu,
                   cell_loop<tw::nn::RNNCell>(sizes, /*every_output=*/true));
  }
}

}  // namespace bench
