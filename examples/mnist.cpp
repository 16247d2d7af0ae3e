// A multilayer perceptron learns to read handwritten digits.
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <tapewind/tapewind.hpp>

#include "common/digit.hpp"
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
  auto optimizer =
      example::world().wrap(model, tw::optim::SGD(model.parameters(), {.lr = recipe.lr}));
  tw::Batches batches = example::shuffled_batches(data.train, recipe.batch_size, device);
  example::Progress progress(recipe, model, optimizer, batches);

  while (progress.next_epoch()) {
    for (const tw::Batch& batch : batches) {
      tw::fused([&] {
        const tw::Tensor logits = model(batch.inputs);
        const tw::Tensor loss = tw::cross_entropy(logits, batch.targets);
        optimizer.minimize(loss);
        progress.tally().add(loss, logits, batch.targets);
      });
      progress.end_step();
    }
    progress.end_epoch(example::evaluate(std::cref(model), data.test, device));
  }
  progress.finish("test accuracy", progress.validation().accuracy);
}

void test(const tw::io::Mnist& data, const std::filesystem::path& file,
          std::optional<int64_t> image, tw::Device device) {
  Mlp model;
  model.to(device);
  model.load_state_dict(example::weights_in(file));
  if (image) return example::show_prediction(std::cref(model), data.test, *image, device);
  std::printf("test accuracy %.4f\n",
              example::evaluate(std::cref(model), data.test, device).accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 10, .batch_size = 16, .lr = 0.003};
  std::filesystem::path folder;
  std::filesystem::path weights;
  std::optional<int64_t> image;
  const example::Program program{
      .description = "Trains a 784-300-100-10 ReLU network on MNIST.",
      .recipe = &recipe,
      .mnist_folder = &folder,
      .resumable = true,
      .distributable = true,
      .flags = {
          {"--load", &weights,
           "Tests the model in a saved run or safetensors file, and does not train"},
          {"--predict", &image, "With --load, shows this test image and the model's answer"}}};
  return example::run(program, argc, argv, [&](tw::Device device) {
    if (image && weights.empty()) throw std::runtime_error("--predict needs a model from --load");
    const tw::io::Mnist data = tw::io::load_mnist(folder);
    weights.empty() ? train(data, recipe, device) : test(data, weights, image, device);
  });
}
