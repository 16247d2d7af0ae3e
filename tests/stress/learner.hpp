// A small training run that uses most kinds of instruction.
#pragma once

#include "tests/support/testing.hpp"

namespace tapewind::test {

// Classifies sequences of tokens.
struct Reader : nn::Module {
  static constexpr int64_t vocabulary = 11, width = 32, classes = 5;

  Tensor operator()(const Tensor& tokens) const;
  void visit(nn::Visitor& visitor) override;

  nn::Embedding embed{vocabulary, width};
  nn::Conv1d filter{width, width, 3, {.padding = 1}};
  nn::BatchNorm batch_norm{width};
  nn::LSTM lstm{width, width, {.batch_first = true}};
  nn::MultiheadAttention attend{width, 4, {.batch_first = true}};
  nn::LayerNorm layer_norm{width};
  nn::Dropout dropout{0.1};
  nn::Linear classify{width, classes};
};

Tensor random_tokens(int64_t count, Device device);

// Every element of a Reader that was trained from `seed` on shuffled batches. It draws from a
// generator of its own.
std::vector<float> train_reader(std::uint64_t seed, const Place& place);

}  // namespace tapewind::test
