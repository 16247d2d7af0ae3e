// An LSTM learns to predict a text's next character, and then writes some text of its own.
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"
#include "common/progress.hpp"
#include "common/text.hpp"

namespace tw = tapewind;

namespace {

constexpr int64_t window = 64;  // How many steps back a gradient reaches.
constexpr int64_t hidden = 256;

struct LanguageModel : tw::nn::Module {
  tw::nn::Embedding embed;
  tw::nn::LSTM lstm{64, hidden};
  tw::nn::Linear out;

  explicit LanguageModel(int64_t alphabet) : embed(alphabet, 64), out(hidden, alphabet) {}

  // Reads symbols [steps, batch] and gives logits [steps × batch, alphabet] for those that follow.
  // The state moves on, detached, which is what truncates backpropagation through time.
  tw::Tensor operator()(const tw::Tensor& symbols, tw::RnnState& state) const {
    const auto [output, last_state] = lstm(embed(symbols), state);
    state = last_state.detach();
    return out(tw::reshape(output, {symbols.numel(), -1}));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("embed", embed);
    visitor("lstm", lstm);
    visitor("out", out);
  }
};

// Cuts a text into `count` streams side by side, and serves them a window at a time. The targets
// are the inputs one step on.
tw::Batches windows_of(const tw::Tensor& text, int64_t count) {
  const int64_t length = text.numel() / count;
  const tw::Tensor streams =
      tw::transpose(tw::reshape(tw::slice(text, 0, 0, count * length), {count, length}), 0, 1);
  return {tw::slice(streams, 0, 0, length - 1), tw::slice(streams, 0, 1, length), {.size = window}};
}

// Reads one window, and counts it in the tally.
tw::Tensor loss_of(const LanguageModel& model, const tw::Batch& batch, tw::RnnState& state,
                   example::Tally& tally) {
  const tw::Tensor logits = model(batch.inputs, state);
  const tw::Tensor targets = tw::reshape(batch.targets, {-1});
  tw::Tensor loss = tw::cross_entropy(logits, targets);
  tally.add(loss, logits, targets);
  return loss;
}

example::Scores validate(const LanguageModel& model, const tw::Batches& windows) {
  example::Tally tally(model.out.weight.device());
  tw::RnnState state;
  for (const tw::Batch& batch : windows) tw::fused([&] { loss_of(model, batch, state, tally); });
  return tally.scores();
}

struct Sampling {
  int length = 300;
  double temperature = 0.8;
};

std::string sample(const LanguageModel& model, const example::EncodedText& text, Sampling how) {
  tw::Tensor symbol = tw::tensor({text.symbols[0]}, {1, 1}, {.device = model.out.weight.device()});
  tw::RnnState state;
  std::string written = text.alphabet[text.symbols[0]];
  for (int i = 1; i < how.length; ++i) {
    symbol = tw::multinomial(tw::softmax(model(symbol, state) / how.temperature));
    written += text.alphabet[symbol.item<int>()];
  }
  return written;
}

void train(const example::EncodedText& text, const example::Recipe& recipe, Sampling sampling,
           tw::Device device) {
  const tw::Tensor symbols = tw::tensor(text.symbols, {text.symbols.size()},
                                        {.dtype = tw::DType::int64, .device = device});
  const int64_t held_out = symbols.numel() / 10;
  if (held_out / 2 < recipe.batch_size) {
    throw std::runtime_error("the text has " + std::to_string(symbols.numel()) +
                             " characters, and needs 20 for each of the " +
                             std::to_string(recipe.batch_size) + " streams that --batch-size sets");
  }
  tw::Batches training = windows_of(tw::slice(symbols, 0, 0, -held_out), recipe.batch_size);
  const tw::Batches validation =
      windows_of(tw::slice(symbols, 0, -held_out, symbols.numel()), recipe.batch_size);

  LanguageModel model(std::ssize(text.alphabet));
  model.to(device);
  const std::vector<tw::Tensor> parameters = model.parameters();
  tw::optim::Adam optimizer(parameters, {.lr = recipe.lr});
  const tw::Tensor blank = tw::zeros({1, recipe.batch_size, hidden}, {.device = device});
  tw::RnnState state(blank.detach(), blank.detach());
  example::Progress progress(recipe, model, optimizer, training,
                             tw::io::Checkpoint().track("h", state.h).track("c", state.c));

  while (progress.next_epoch()) {
    for (const tw::Batch& batch : training) {
      tw::fused([&] {
        loss_of(model, batch, state, progress.tally()).backward();
        tw::nn::clip_grad_norm(parameters, 1);
        optimizer.step();
        optimizer.zero_grad();
      });
      progress.end_step();
    }
    state = {blank.detach(), blank.detach()};
    const tw::NoGrad no_grad;
    progress.end_epoch(validate(model, validation));
    std::cout << '\n' << sample(model, text, sampling) << "\n\n" << std::flush;
  }
  progress.finish("validation loss", progress.validation().loss);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 3, .batch_size = 32, .lr = 0.003};
  std::filesystem::path file;
  Sampling sampling;
  const example::Program program{
      .description = "Trains an LSTM language model on a text, whose last tenth is held out.",
      .recipe = &recipe,
      .resumable = true,
      .flags = {{"--text", &file, "The file to learn from; by default, tapewind's documentation"},
                {"--sample-length", &sampling.length, "Characters to write after each epoch"},
                {"--temperature", &sampling.temperature, "Lower gives more cautious samples"}}};
  return example::run(program, argc, argv, [&](tw::Device device) {
    const example::EncodedText text(file.empty() ? example::documentation()
                                                 : example::read_text(file));
    train(text, recipe, sampling, device);
  });
}
