// A ResNet-18 that was trained on photographs learns to read digits. Only its last layer changes.
#include "models/resnet.hpp"

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"
#include "common/progress.hpp"

namespace tw = tapewind;
using example::ResNet18;
using Tensors = std::vector<tw::Tensor>;

namespace {

struct Settings {
  std::filesystem::path folder, data;
  int64_t examples = 2000;
  int64_t size = 64;
  int workers = 2;
};

// The published trunk, frozen, under a new classifier that starts at zero.
ResNet18 pretrained(const std::filesystem::path& folder, tw::Device device) {
  const tw::nn::Uninitialized uninitialized(device);
  ResNet18 model(10);
  const tw::nn::LoadReport report =
      tw::nn::load_matching(model.trunk, tw::io::load_weights(folder));
  for (const std::string& name : report.missing) {
    if (name.ends_with(".num_batches_tracked")) continue;  // Older files have no such counters.
    throw std::runtime_error("the model is not a ResNet-18: it lacks " + name);
  }
  for (const std::string& name : report.unexpected) {
    if (name.starts_with("fc.")) continue;
    throw std::runtime_error("the model is not a ResNet-18: it also has " + name);
  }
  model.trunk.set_requires_grad(false);
  model.eval();  // Batch norm keeps its statistics too.
  return model;
}

// Enlarges each digit, and gives it three channels on the scale of ImageNet's.
tw::data::Loader photographs_of(const tw::io::Examples& digits, int64_t most, int64_t size,
                                const tw::data::LoaderOptions& options) {
  const tw::Tensor mean = tw::tensor({0.485F, 0.456F, 0.406F}, {3, 1, 1});
  const tw::Tensor deviation = tw::tensor({0.229F, 0.224F, 0.225F}, {3, 1, 1});
  const auto example = [=](int64_t i) {
    const tw::Tensor grey = tw::interpolate(tw::reshape(digits.images[i], {1, 1, 28, 28}), size,
                                            {.mode = tw::Interpolation::bilinear});
    return Tensors{(grey[0] - mean) / deviation, digits.labels[i]};
  };
  return {std::min(most, digits.labels.numel()), example, options};
}

// Reads a batch of images and labels, and counts it in the tally.
tw::Tensor loss_of(const ResNet18& model, const Tensors& batch, example::Tally& tally) {
  const tw::Tensor logits = model(batch[0]);
  tw::Tensor loss = tw::cross_entropy(logits, batch[1]);
  tally.add(loss, logits, batch[1]);
  return loss;
}

void fine_tune(const Settings& settings, const example::Recipe& recipe, tw::Device device) {
  ResNet18 model = pretrained(settings.folder, device);
  const tw::io::Mnist data = tw::io::load_mnist(settings.data);
  tw::data::LoaderOptions options{
      .size = recipe.batch_size, .workers = settings.workers, .device = device};
  const tw::data::Loader test =
      photographs_of(data.test, settings.examples, settings.size, options);
  options.shuffle = true;
  tw::data::Loader training = photographs_of(data.train, settings.examples, settings.size, options);

  tw::optim::Adam optimizer(model.fc.parameters(), {.lr = recipe.lr});
  example::Progress progress(recipe, model, optimizer, training);
  while (progress.next_epoch()) {
    for (const Tensors& batch : training) {
      tw::fused([&] { optimizer.minimize(loss_of(model, batch, progress.tally())); });
      progress.end_step();
    }
    const tw::NoGrad no_grad;
    example::Tally tally(device);
    for (const Tensors& batch : test) tw::fused([&] { loss_of(model, batch, tally); });
    progress.end_epoch(tally.scores());
  }
  progress.finish("test accuracy", progress.validation().accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 3, .batch_size = 32, .lr = 0.01};
  Settings settings;
  const example::Program program{
      .description = "Fine-tunes the last layer of a published ResNet-18 on MNIST.",
      .recipe = &recipe,
      .mnist_folder = &settings.data,
      .model_folder = &settings.folder,
      .resumable = true,
      .flags = {{"--examples", &settings.examples, "The most images to train on, and to test on"},
                {"--size", &settings.size, "Pixels on each side of an enlarged image"},
                {"--workers", &settings.workers, "Threads that prepare the batches"}}};
  return example::run(program, argc, argv,
                      [&](tw::Device device) { fine_tune(settings, recipe, device); });
}
