// GPT-2, from its published files, goes on with a prompt. It can be fine-tuned on a text first.
#include "models/gpt2.hpp"

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <tapewind/tapewind.hpp>

#include "common/json.hpp"
#include "common/program.hpp"
#include "common/progress.hpp"
#include "common/text.hpp"
#include "common/tokenizer.hpp"

namespace tw = tapewind;
using example::Gpt2;
using Tokens = std::vector<int64_t>;

namespace {

struct Settings {
  std::filesystem::path folder, tuned, text;
  std::string prompt = "The best way to learn a language is";
  int64_t tokens = 100;
  int64_t top_k = 40;
  double temperature = 0.8;
  int64_t context = 128;
  bool show_tokens = false;
};

example::Gpt2Options options_in(const nlohmann::json& config) {
  const nlohmann::json assumed{{"model_type", "gpt2"},
                               {"activation_function", "gelu_new"},
                               {"scale_attn_weights", true},
                               {"scale_attn_by_inverse_layer_idx", false},
                               {"tie_word_embeddings", true}};
  for (const auto& [name, value] : assumed.items()) {
    if (config.value(name, value) == value) continue;
    throw std::runtime_error("config.json: this example needs " + name + " to be " + value.dump());
  }
  const example::Gpt2Options options{.vocabulary = config.at("vocab_size"),
                                     .positions = config.at("n_positions"),
                                     .width = config.at("n_embd"),
                                     .heads = config.at("n_head"),
                                     .layers = config.at("n_layer"),
                                     .eps = config.value("layer_norm_epsilon", 1e-5),
                                     .embedding_dropout = config.value("embd_pdrop", 0.1),
                                     .attention_dropout = config.value("attn_pdrop", 0.1),
                                     .residual_dropout = config.value("resid_pdrop", 0.1)};
  if (options.layers < 1 || options.heads < 1 || options.width % options.heads != 0) {
    throw std::runtime_error("config.json: n_layer must be positive, and n_head divide n_embd");
  }
  return options;
}

// Published files may also hold each layer's causal mask, and the token table a second time.
tw::StateDict published_weights(const std::filesystem::path& folder) {
  constexpr std::string_view prefix = "transformer.";
  tw::StateDict weights;
  for (const auto& [name, tensor] : tw::io::load_weights(folder)) {
    if (name.ends_with(".attn.bias") || name.ends_with(".masked_bias") || name == "lm_head.weight")
      continue;
    weights[name.substr(name.starts_with(prefix) ? prefix.size() : 0)] = tensor;
  }
  return weights;
}

Gpt2 pretrained(const example::Gpt2Options& options, const Settings& settings, tw::Device device) {
  const tw::nn::Uninitialized uninitialized(device);
  Gpt2 model(options);
  model.load_state_dict(settings.tuned.empty() ? published_weights(settings.folder)
                                               : example::weights_in(settings.tuned));
  return model;
}

// Reads a batch of passages, and counts it in the tally.
tw::Tensor loss_of(const Gpt2& model, const tw::Batch& batch, example::Tally& tally) {
  const tw::Tensor logits = model.logits(tw::flatten(model(batch.inputs), 0, 1));
  const tw::Tensor targets = tw::flatten(batch.targets);
  tw::Tensor loss = tw::cross_entropy(logits, targets);
  tally.add(loss, logits, targets);
  return loss;
}

example::Scores validate(Gpt2& model, const tw::Batches& passages) {
  const tw::NoGrad no_grad;
  model.eval();
  example::Tally tally(model.tokens.weight.device());
  for (const tw::Batch& batch : passages) tw::fused([&] { loss_of(model, batch, tally); });
  return tally.scores();
}

void fine_tune(Gpt2& model, const Tokens& text, const example::Recipe& recipe, int64_t context) {
  if (context > model.options.positions) {
    throw std::runtime_error("--context can be at most " + std::to_string(model.options.positions));
  }
  auto [training, validation] =
      example::passages_of(tw::tensor(text, {-1}, {.device = model.tokens.weight.device()}),
                           "tokens", context, recipe.batch_size);
  const std::vector<tw::Tensor> parameters = model.parameters();
  tw::optim::AdamW optimizer(parameters, {.lr = recipe.lr});
  example::Progress progress(recipe, model, optimizer, training);
  std::printf("at the start, validation loss %.4f\n", validate(model, validation).loss);

  while (progress.next_epoch()) {
    model.train();
    for (const tw::Batch& batch : training) {
      tw::fused([&] {
        loss_of(model, batch, progress.tally()).backward();
        tw::nn::clip_grad_norm(parameters, 1);
        optimizer.step();
        optimizer.zero_grad();
      });
      progress.end_step();
    }
    progress.end_epoch(validate(model, validation));
  }
  progress.finish("validation loss", progress.validation().loss);
}

// One of the likeliest tokens.
int64_t draw(const tw::Tensor& logits, const Settings& settings) {
  const tw::Ranked best = tw::topk(logits, std::min(settings.top_k, logits.numel()));
  const tw::Tensor choice = tw::multinomial(tw::softmax(best.values / settings.temperature));
  return tw::gather(best.indices, 0, choice).item<int64_t>();
}

// The model reads each token once: the cache keeps what later ones need of it.
void generate(Gpt2& model, const example::Tokenizer& tokenizer, Tokens unread,
              const Settings& settings) {
  const tw::NoGrad no_grad;
  model.eval();
  std::cout << settings.prompt << std::flush;
  const auto start = std::chrono::steady_clock::now();
  Gpt2::Cache cache = model.empty_cache(std::ssize(unread) + settings.tokens);
  int64_t count = 0;
  while (count < settings.tokens) {
    const tw::Tensor text = tw::tensor(unread, {1, -1}, {.device = model.tokens.weight.device()});
    unread = {draw(model.logits(model(text, &cache)[0][-1]), settings)};
    ++count;
    if (unread[0] == tokenizer.end_of_text()) break;
    std::cout << tokenizer.decode(unread[0]) << std::flush;
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::printf("\n\n%" PRId64 " tokens in %.2f s\ntokens per second %.1f\n", count, taken.count(),
              static_cast<double>(count) / taken.count());
}

void obey(const Settings& settings, const example::Recipe& recipe, tw::Device device) {
  const example::Tokenizer tokenizer(settings.folder);
  Tokens prompt = tokenizer.encode(settings.prompt);
  if (settings.show_tokens) {
    for (const int64_t token : prompt) std::cout << token << '\n';
    return;
  }
  if (prompt.empty()) prompt = {tokenizer.end_of_text()};
  const example::Gpt2Options options =
      example::read_json(settings.folder / "config.json", options_in);
  if (settings.tokens > options.positions - std::ssize(prompt)) {
    throw std::runtime_error("the prompt has " + std::to_string(prompt.size()) +
                             " tokens, and with --tokens there can be at most " +
                             std::to_string(options.positions));
  }
  if (settings.text.empty() && !(recipe.files.save.empty() && recipe.files.resume.empty())) {
    throw std::runtime_error("--save and --resume need --text; to use a saved model, give --load");
  }
  Gpt2 model = pretrained(options, settings, device);
  if (!settings.text.empty()) {
    fine_tune(model, tokenizer.encode(example::read_text(settings.text)), recipe, settings.context);
  }
  generate(model, tokenizer, std::move(prompt), settings);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 1, .batch_size = 4, .lr = 5e-5};
  Settings settings;
  const example::Program program{
      .description = "Has a published GPT-2 go on with a prompt, after fine-tuning it if asked.",
      .recipe = &recipe,
      .model_folder = &settings.folder,
      .resumable = true,
      .flags = {{"--prompt", &settings.prompt, "The text to go on with"},
                {"--tokens", &settings.tokens, "The most to write"},
                {"--top-k", &settings.top_k, "Tokens to draw each among; 1 takes the likeliest"},
                {"--temperature", &settings.temperature, "Lower gives more cautious text"},
                {"--text", &settings.text, "A file to fine-tune on; its last tenth is held out"},
                {"--context", &settings.context, "Tokens in each passage of that file"},
                {"--load", &settings.tuned, "A saved run, in place of the published weights"},
                {"--show-tokens", &settings.show_tokens, "Only print the prompt's tokens"}}};
  return example::run(program, argc, argv,
                      [&](tw::Device device) { obey(settings, recipe, device); });
}
