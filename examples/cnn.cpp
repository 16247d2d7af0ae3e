// A small convolutional network learns to read handwritten digits.
#include <filesystem>
#include <iostream>
#include <tapewind/tapewind.hpp>

#include "common/digit.hpp"
#include "common/program.hpp"
#include "common/progress.hpp"
#include "models/cnn.hpp"

namespace tw = tapewind;

namespace {

void train(const tw::io::Mnist& data, const example::Recipe& recipe, tw::Device device) {
  example::Cnn model;
  model.to(device);
  std::cout << tw::nn::summary(model) << std::flush;
  tw::Batches batches = example::shuffled_batches(data.train, recipe.batch_size, device);
  auto optimizer =
      example::world().wrap(model, tw::optim::AdamW(model.parameters(), {.lr = recipe.lr}));
  tw::optim::Schedule schedule(optimizer, tw::optim::cosine(recipe.epochs * batches.size()));
  example::Progress progress(recipe, model, optimizer, batches,
                             tw::io::Checkpoint().track("schedule", schedule));

  while (progress.next_epoch()) {
    model.train();
    for (const tw::Batch& batch : batches) {
      tw::fused([&] {
        const tw::Tensor logits = model(batch.inputs);
        const tw::Tensor loss = tw::cross_entropy(logits, batch.targets);
        optimizer.minimize(loss);
        progress.tally().add(loss, logits, batch.targets);
      });
      schedule.step();
      progress.end_step();
    }
    model.eval();
    example::world().broadcast(model);  // Each rank has kept batch norm statistics of its own.
    progress.end_epoch(example::evaluate(std::cref(model), data.test, device));
  }
  progress.finish("test accuracy", progress.validation().accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 3, .batch_size = 64, .lr = 0.003};
  std::filesystem::path folder;
  const example::Program program{.description = "Trains a convolutional network on MNIST.",
                                 .recipe = &recipe,
                                 .mnist_folder = &folder,
                                 .resumable = true,
                                 .distributable = true};
  return example::run(program, argc, argv, [&](tw::Device device) {
    train(tw::io::load_mnist(folder), recipe, device);
  });
}
