// Workloads that time the tape itself: many ops, each with next to no arithmetic.
#include <memory>
#include <random>

#include "harness.hpp"

namespace bench {
namespace {

Step scalar_chain(tw::Device device) {
  return [a = tw::scalar(1.1, {.device = device, .requires_grad = true})]() mutable {
    a.zero_grad();
    tw::Tensor v = a;
    for (int i = 0; i < 500; ++i) v = tw::tanh(v * a);
    v.backward();
    return v.detach();
  };
}

// A recursive network. There are over 10^16 trees of 32 leaves, so no step's graph is seen twice,
// yet every step has the same amount of work.
struct TreeNetwork : tw::nn::Module {
  static constexpr int64_t leaves = 32;
  static constexpr int64_t width = 64;

  tw::Tensor encode(const tw::Tensor& words, int64_t first, int64_t last) {
    if (first == last) return words[first];
    const int64_t split = std::uniform_int_distribution<int64_t>(first, last - 1)(random);
    const tw::Tensor from_left = left(encode(words, first, split));
    return tw::tanh(from_left + right(encode(words, split + 1, last)));
  }
  void visit(tw::nn::Visitor& visitor) override {
    visitor("left", left);
    visitor("right", right);
    visitor("classify", classify);
  }

  tw::nn::Linear left{width, width}, right{width, width}, classify{width, 5};
  std::mt19937_64 random{1};
};

Step random_trees(tw::Device device) {
  constexpr int64_t sentences = 1024;
  const auto model = std::make_shared<TreeNetwork>();
  model->to(device);
  const tw::Tensor words =
      tw::randn({sentences, TreeNetwork::leaves, 1, TreeNetwork::width}, {.device = device});
  const tw::Tensor classes = tw::randint(0, 5, {sentences, 1}, {.device = device});
  tw::optim::SGD optimizer(model->parameters(), {.lr = 0.003});
  return [=, sentence = int64_t{0}]() mutable {
    sentence = (sentence + 1) % sentences;
    const tw::Tensor root = model->encode(words[sentence], 0, TreeNetwork::leaves - 1);
    const tw::Tensor loss = tw::cross_entropy(model->classify(root), classes[sentence]);
    optimizer.minimize(loss);
    return loss.detach();
  };
}

}  // namespace

void add_dynamic_workloads() {
  add_throughput("scalar_chain_1000", On::cpu, scalar_chain);
  add_throughput("random_trees", On::both, random_trees);
}

}  // namespace bench
