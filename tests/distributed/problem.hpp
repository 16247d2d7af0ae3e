// A small classifier and its data, for comparing ranks with one process.
#pragma once

#include <algorithm>

#include "tapewind/tapewind.hpp"

namespace tapewind::test {

struct Perceptron : nn::Module {
  Perceptron(std::uint64_t seed, Device device, int64_t width = 30) {
    manual_seed(seed);
    for (const auto& [in, out] : {std::pair<int64_t, int64_t>{20, width}, {width, 15}, {15, 5}}) {
      layers.emplace_back(in, out);
    }
    to(DType::float64);
    to(device);
  }

  Tensor loss(const Batch& batch) const {
    return cross_entropy(layers[2](relu(layers[1](relu(layers[0](batch.inputs))))), batch.targets);
  }
  void visit(nn::Visitor& visitor) override { visitor("layers", layers); }

  std::vector<nn::Linear> layers;
};

// Batches of 16 do not divide among three ranks, and the last, of one row, leaves ranks empty.
inline Batches shuffled_batches(Device device, Shard shard = {}) {
  manual_seed(1);
  const Tensor inputs = randn({97, 20}, {DType::float64});
  return {inputs,
          argmax(slice(inputs, 1, 0, 5), 1),
          {.size = 16, .shuffle = true, .device = device, .shard = shard}};
}

// NaN if there is one.
inline double largest_difference(const nn::Module& a, const nn::Module& b) {
  const NoGrad no_grad;
  return max(abs(nn::parameters_to_vector(a.parameters()) -
                 nn::parameters_to_vector(b.parameters())))
      .item<double>();
}

}  // namespace tapewind::test
