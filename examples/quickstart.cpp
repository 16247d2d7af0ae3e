#include <iostream>
#include <tapewind/tapewind.hpp>
namespace tw = tapewind;

int main(int argc, char** argv) {
  const auto device = tw::device("auto");
  const auto [images, labels] = tw::io::load_mnist(argc > 1 ? argv[1] : ".").train;
  tw::nn::Sequential model(tw::nn::Linear(784, 100), tw::nn::ReLU(), tw::nn::Linear(100, 10));
  model.to(device);
  tw::optim::SGD optimizer(model.parameters(), {.lr = 0.05});

  const tw::Batches batches(images, labels, {.size = 16, .shuffle = true, .device = device});
  for (int epoch = 0; epoch < 3; ++epoch) {
    auto total = tw::scalar(0, {.device = device});
    for (const auto& batch : batches) {
      tw::fused([&] {  // Runs every time, so it may branch, loop and print as it likes.
        auto loss = tw::cross_entropy(model(batch.inputs), batch.targets);
        optimizer.minimize(loss);
        total += loss.detach();
      });
    }
    std::cout << "loss " << (total / batches.size()).item<double>() << '\n';
  }
}
