// The examples that start from published weights, here from small made-up ones.
// tests/peers/pretrained_check.py has them use the real ones.
#include <fmt/format.h>

#include <cmath>

#include "examples/models/gpt2.hpp"
#include "examples/models/resnet.hpp"
#include "tests/examples/run.hpp"

namespace tapewind::test {
namespace {

class Pretrained : public PlacedTest {
 protected:
  std::string command(const std::string& name_and_flags) const {
    return name_and_flags + " --threads 1 --device " + to_string(device()) + " --model " +
           in_quotes(folder.path());
  }
  std::string file(const std::string& name) const { return " " + in_quotes(folder.path() / name); }

  // Token i is the byte i. Then come "ab", "bc", " a", "abab" and the end of a text.
  void write_gpt2() const {
    std::string vocabulary = R"({"ab":256, "bc":257, "Ġa":258, "abab":259, "<|endoftext|>":260)";
    for (int byte = 0, spare = 256; byte < 256; ++byte) {
      const bool is_printed = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      vocabulary += fmt::format(R"(,"\u{:04x}":{})", is_printed ? byte : spare++, byte);
    }
    folder.write("vocab.json", vocabulary + "}");
    folder.write("merges.txt", "#version: 0.2\r\nb c\r\na b\r\nĠ a\r\nab ab\r\n");
    folder.write("config.json",
                 R"({"vocab_size":261, "n_positions":64, "n_embd":32, "n_head":2, "n_layer":2})");
    example::Gpt2 model(small_gpt2);
    for (Tensor table : {model.tokens.weight, model.positions.weight})
      nn::init::normal(table, 0, 0.02);
    StateDict weights{{"lm_head.weight", model.tokens.weight}, {"h.0.attn.bias", ones({1})}};
    for (const auto& [name, tensor] : model.state_dict()) weights["transformer." + name] = tensor;
    io::save_safetensors(folder.path() / "model.safetensors", weights);
  }

  static constexpr example::Gpt2Options small_gpt2{261, 64, 32, 2, 2};
  TemporaryFolder folder;
};
INSTANTIATE_TEST_SUITE_P(On, Pretrained, ::testing::ValuesIn(all_devices()),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(Pretrained, Gpt2GivesTheSameWithItsCacheAsWithout) {
  const NoGrad no_grad;
  example::Gpt2 model(small_gpt2);
  model.to(device());
  const Tensor text = randint(0, 261, {1, 12}, {.device = device()});
  example::Gpt2::Cache cache = model.empty_cache(20);
  Tensors states;
  for (const Tensor& part : split(text, {5, 1, 1, 4, 1}, 1)) states.push_back(model(part, &cache));
  EXPECT_TRUE(matches(cat(states, 1), model(text), 1e-5));
}

TEST_P(Pretrained, Gpt2MergesWithinWordsByRank) {
  write_gpt2();
  EXPECT_EQ(run(command("gpt2 --show-tokens --prompt 'abc ababab  a1é<|endoftext|>'")).output,
            "97\n257\n32\n259\n256\n32\n258\n49\n195\n169\n260\n");
}

TEST_P(Pretrained, Gpt2LearnsATextAndLoadsWhatItSaved) {
  write_gpt2();
  const std::string phrase = "a tab, señor. ";
  std::string text;
  while (text.size() < 4000) text += phrase;
  folder.write("text", text);
  const std::string writing = command("gpt2 --top-k 1 --tokens 24 --prompt 'a tab,'");
  const Outcome tuned = run(writing + " --epochs 20 --lr 0.005 --context 32 --text" + file("text") +
                            " --save" + file("run"));
  ASSERT_EQ(tuned.status, 0) << tuned.output;
  EXPECT_GT(tuned.figures("validation loss ").front(), 5);
  EXPECT_LT(tuned.figures("validation loss ").back(), 0.1);
  EXPECT_GT(tuned.figures("tokens per second ").at(0), 0);
  EXPECT_TRUE(tuned.says(phrase + phrase)) << tuned.output;
  EXPECT_TRUE(run(writing + " --load" + file("run")).says(phrase + phrase));
  EXPECT_FALSE(run(writing).says(phrase));
}

TEST_P(Pretrained, Gpt2SaysWhatItCannotUse) {
  EXPECT_TRUE(fails_saying(command("gpt2"), "vocab.json: No such file"));
  write_gpt2();
  EXPECT_TRUE(fails_saying(command("gpt2 --tokens 64"), "at most 64"));
  EXPECT_TRUE(fails_saying(command("gpt2 --prompt 'caf\xE9'"), "not UTF-8"));
  const std::string brief = command("gpt2 --tokens 1");
  EXPECT_TRUE(fails_saying(brief + " --save" + file("run"), "need --text"));
  EXPECT_TRUE(fails_saying(brief + " --text" + file("merges.txt"), "--context can be at most 64"));
  folder.write("config.json", R"({"activation_function": "relu"})");
  EXPECT_TRUE(fails_saying(brief, "activation_function"));
  folder.write("config.json", "{}");
  EXPECT_TRUE(fails_saying(brief, "'vocab_size' not found"));
}

TEST_P(Pretrained, ResNetTrainsOnlyItsLastLayer) {
  const StripesFolder data;
  example::ResNet18 model(1000);
  // A random trunk tells images apart only with their statistics. One call moves a tenth of the
  // way.
  const StateDict fresh = model.state_dict();
  const Tensor grey =
      reshape(slice(io::load_mnist(data.path()).train.images, 0, 0, 10), {10, 1, 28, 28});
  model(expand((grey - 0.45) / 0.225, {10, 3, 28, 28}));
  StateDict published = model.state_dict();
  for (auto& [name, tensor] : published) tensor = fresh.at(name) + 10 * (tensor - fresh.at(name));
  published.erase("bn1.num_batches_tracked");
  io::save_safetensors(folder.path() / "model.safetensors", published);

  const std::string tuning = command("resnet --size 28 --examples 10 --epochs 12" + data.flag());
  const Outcome outcome = run(tuning + " --save" + file("run"));
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  const std::vector<double> losses = outcome.figures("s  loss ");
  EXPECT_NEAR(losses.front(), std::log(10), 1e-4);  // The new layer starts at zero.
  EXPECT_LT(losses.back(), losses.front() / 4);
  const StateDict tuned = io::load_checkpoint_part(folder.path() / "run", "model");
  for (const auto& [name, tensor] : published) {
    if (name.starts_with("fc.")) continue;
    EXPECT_TRUE(all(eq(tuned.at(name), tensor)).item<bool>()) << name;
  }

  published["layer1.2.conv1.weight"] = ones({1});
  io::save_safetensors(folder.path() / "model.safetensors", published);
  EXPECT_TRUE(fails_saying(tuning, "not a ResNet-18: it also has layer1.2"));
  io::save_safetensors(folder.path() / "model.safetensors", {});
  EXPECT_TRUE(fails_saying(tuning, "not a ResNet-18: it lacks conv1.weight"));
}

}  // namespace
}  // namespace tapewind::test
