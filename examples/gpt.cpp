// A small transformer learns to predict a text's next character, and then writes some of its own.
#include <filesystem>
#include <iostream>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"
#include "common/progress.hpp"
#include "common/text.hpp"
#include "models/gpt.hpp"

namespace tw = tapewind;
using example::Gpt;

namespace {

struct Settings : example::GptOptions {
  int sample_length = 300;
  double temperature = 0.8;
  bool bfloat16 = false;
};

// Reads a batch of passages, and counts it in the tally.
tw::Tensor loss_of(const Gpt& model, const tw::Batch& batch, example::Tally& tally) {
  const tw::Tensor logits = model(batch.inputs);
  const tw::Tensor targets = tw::flatten(batch.targets);
  tw::Tensor loss = tw::cross_entropy(logits, targets);
  tally.add(loss, logits, targets);
  return loss;
}

example::Scores validate(const Gpt& model, const tw::Batches& passages) {
  example::Tally tally(model.symbols.weight.device());
  for (const tw::Batch& batch : passages) tw::fused([&] { loss_of(model, batch, tally); });
  return tally.scores();
}

std::string sample(const Gpt& model, const example::EncodedText& text, const Settings& settings) {
  tw::Tensor recent =
      tw::tensor({text.symbols[0]}, {1, 1}, {.device = model.symbols.weight.device()});
  std::string written = text.alphabet[text.symbols[0]];
  for (int i = 1; i < settings.sample_length; ++i) {
    const tw::Tensor next =
        tw::distributions::Categorical::from_logits(model(recent)[-1] / settings.temperature)
            .sample({1, 1});
    written += text.alphabet[next.item<int>()];
    recent = tw::slice(tw::cat({recent, next}, 1), 1, -settings.context, settings.context + 1);
  }
  return written;
}

// Only matrices decay.
tw::optim::AdamW optimizer_for(const Gpt& model, double lr) {
  std::vector<tw::Tensor> matrices, others;
  for (const tw::Tensor& parameter : model.parameters())
    (parameter.ndim() == 2 ? matrices : others).push_back(parameter);
  tw::optim::AdamW optimizer(matrices, {.lr = lr, .beta2 = 0.99, .weight_decay = 0.1});
  optimizer.add_group(others, {.weight_decay = 0});
  return optimizer;
}

void train(const example::EncodedText& text, const example::Recipe& recipe,
           const Settings& settings, tw::Device device) {
  const tw::Tensor symbols = tw::tensor(text.symbols, {-1}, {tw::DType::int64, device});
  auto [training, validation] =
      example::passages_of(symbols, "characters", settings.context, recipe.batch_size);

  Gpt model(std::ssize(text.alphabet), settings);
  model.to(device);
  const std::vector<tw::Tensor> parameters = model.parameters();
  tw::optim::AdamW optimizer = optimizer_for(model, recipe.lr);
  const int64_t steps = recipe.epochs * training.size();
  tw::optim::Schedule schedule(
      optimizer, tw::optim::warm_up(steps / 20, tw::optim::cosine(steps - steps / 20, 0.1)));
  example::Progress progress(recipe, model, optimizer, training,
                             tw::io::Checkpoint().track("schedule", schedule));

  while (progress.next_epoch()) {
    for (const tw::Batch& batch : training) {
      tw::fused([&] {
        loss_of(model, batch, progress.tally()).backward();
        tw::nn::clip_grad_norm(parameters, 1);
        optimizer.step();
        optimizer.zero_grad();
      });
      schedule.step();
      progress.end_step();
    }
    const tw::NoGrad no_grad;
    progress.end_epoch(validate(model, validation));
    std::cout << '\n' << sample(model, text, settings) << "\n\n" << std::flush;
  }
  progress.finish("validation loss", progress.validation().loss);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 3, .batch_size = 32, .lr = 0.003};
  std::filesystem::path file;
  Settings settings;
  const example::Program program{
      .description = "Trains a transformer language model on a text, whose last tenth is held out.",
      .recipe = &recipe,
      .resumable = true,
      .flags = {
          {"--text", &file, "The file to learn from; by default, tapewind's documentation"},
          {"--layers", &settings.layers, "Blocks of attention and a perceptron"},
          {"--width", &settings.width, "Numbers for each character"},
          {"--heads", &settings.heads, "Of attention; they must divide the width"},
          {"--context", &settings.context, "Characters that the model sees at once"},
          {"--recompute", &settings.recompute, "Checkpoint each block, to save memory"},
          {"--bfloat16", &settings.bfloat16, "Multiply in 16 bits, which is faster on a GPU"},
          {"--sample-length", &settings.sample_length, "Characters to write after each epoch"},
          {"--temperature", &settings.temperature, "Lower gives more cautious samples"}}};
  return example::run(program, argc, argv, [&](tw::Device device) {
    const example::EncodedText text(file.empty() ? example::documentation()
                                                 : example::read_text(file));
    const tw::Autocast autocast(settings.bfloat16 ? tw::DType::bfloat16 : tw::DType::float32);
    train(text, recipe, settings, device);
  });
}
