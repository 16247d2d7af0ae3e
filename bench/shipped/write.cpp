// Writes the models that time.cpp runs into the current folder, each with a function that gives its
// weights.
#include <iostream>
#include <tapewind/tapewind.hpp>

namespace tw = tapewind;

namespace {

void save_weights(const char* file, const tw::Tensors& weights) {
  tw::Tensors flat;
  for (const tw::Tensor& weight : weights) flat.push_back(tw::flatten(weight));
  tw::io::save_c(file, [&](const tw::Tensors& /*none*/) { return tw::Tensors{tw::cat(flat)}; }, {});
}

void write_lstm() {
  tw::nn::LSTMCell cell(1, 16);
  tw::nn::Linear mix(16, 1);
  const auto step = [&](const tw::Tensors& in) {
    const tw::RnnState next = cell(in[0], {in[1], in[2]});
    return tw::Tensors{mix(next.h), next.h, next.c};
  };
  tw::io::save_c("lstm.c", step, {tw::zeros({1, 1}), tw::zeros({1, 16}), tw::zeros({1, 16})});
  tw::Tensors weights = cell.parameters();
  for (const tw::Tensor& weight : mix.parameters()) weights.push_back(weight);
  save_weights("lstm_weights.c", weights);
}

void write_mlp() {
  using tw::nn::Linear, tw::nn::ReLU;
  tw::nn::Sequential model(Linear(8, 64), ReLU(), Linear(64, 64), ReLU(), Linear(64, 4));
  tw::io::save_c("mlp.c", [&](const tw::Tensors& in) { return tw::Tensors{model(in[0])}; },
                 {tw::zeros({1, 8})});
  save_weights("mlp_weights.c", model.parameters());
}

}  // namespace

int main() try {
  write_lstm();
  write_mlp();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
