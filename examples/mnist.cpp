// A multilayer perceptron learns to read handwritten digits.
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"
#include "common/progress.hpp"

namespace tw = tapewind;

namespace {

struct Mlp : tw::nn::Module {
  tw::nn::Linear first{784, 300}, second{300, 100}, out{100, 10};

  Mlp() {
    for (tw::nn::Linear* layer : {&first, &second, &out}) {
      tw::nn::init::he_normal(layer->weight);
      tw::nn::init::constant(layer->bias, 0);
    }
  }

  tw::Tensor operator()(const tw::Tensor& images) const {
    return out(tw::relu(second(tw::relu(first(images)))));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("first", first);
    visitor("second", second);
    visitor("out", out);
  }
};

void train(const tw::io::Mnist& data, const example::Recipe& recipe, tw::Device device) {
  Mlp model;
  model.to(device);
  tw::optim::SGD optimizer(model.parameters(), {.lr = recipe.lr});
  const tw::Batches batches(data.train.images.to(device), data.train.labels.to(device),
                            {.size = recipe.batch_size, .shuffle = true});

  example::Progress progress(recipe.epochs, batches.size(), device);
  example::Scores test{};
  for (int epoch = 0; epoch < recipe.epochs; ++epoch) {
    example::Tally tally(device);
    for (const tw::Batch& batch : batches) {
      tw::fused([&] {
        const tw::Tensor logits = model(batch.inputs);
        const tw::Tensor loss = tw::cross_entropy(logits, batch.targets);
        optimizer.minimize(loss);
        tally.add(loss, logits, batch.targets);
      });
      progress.end_step();
    }
    test = example::evaluate(std::cref(model), data.test, device);
    progress.end_epoch(tally.scores(), test);
  }
  progress.finish("test accuracy", test.accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 10, .batch_size = 16, .lr = 0.003};
  std::string folder;
  const example::Program program{.description = "Trains a 784-300-100-10 ReLU network on MNIST.",
                                 .recipe = &recipe,
                                 .mnist_folder = &folder};
  return example::run(program, argc, argv, [&](tw::Device device) {
    train(tw::io::load_mnist(folder), recipe, device);
  });
}
