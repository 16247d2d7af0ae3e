// Inference on one example at a time, as in a control loop or an audio callback.
#include <memory>

#include "harness.hpp"

namespace bench {
namespace {

Step mlp_inference(tw::Device /*device*/) {
  using tw::nn::Linear, tw::nn::ReLU;
  const auto model = std::make_shared<tw::nn::Sequential>(Linear(8, 64), ReLU(), Linear(64, 64),
                                                          ReLU(), Linear(64, 4));
  return [model, x = tw::rand({1, 8})] {
    const tw::NoGrad no_grad;
    return (*model)(x);
  };
}

Step lstm_cell_inference(tw::Device /*device*/) {
  const auto cell = std::make_shared<tw::nn::LSTMCell>(64, 128);
  tw::RnnState state(tw::zeros({1, 128}), tw::zeros({1, 128}));
  return [cell, state, x = tw::randn({1, 64})]() mutable {
    const tw::NoGrad no_grad;
    state = (*cell)(x, state);
    return state.h;
  };
}

}  // namespace

void add_latency_workloads() {
  add_latency("latency_mlp", mlp_inference);
  add_latency("latency_lstm_cell", lstm_cell_inference);
}

}  // namespace bench
