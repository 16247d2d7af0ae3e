// An LSTM learns the sound of a distortion pedal, and is shipped as plain C that plays one sample
// at a time. The C is then compiled, played a new note, and compared with the library.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"

namespace tw = tapewind;

namespace {

constexpr int64_t units = 16;

// All that a plug-in needs. The state is written over itself.
constexpr const char* player = R"(#include <stdio.h>
#include "pedal.h"

int main(void) {
  float clean, played, h[16] = {0}, c[16] = {0};
  while (scanf("%f", &clean) == 1) {
    pedal(&clean, h, c, &played, h, c);
    printf("%.9g\n", played);
  }
  return 0;
}
)";

// Plucked strings of three partials each, as [samples, count, 1].
tw::Tensor notes(int64_t samples, int64_t count, tw::Device device) {
  const auto drawn = [&] { return tw::rand({count, 3}, {.device = device}); };
  const tw::Tensor t =
      tw::reshape(tw::arange(samples).to(tw::DType::float32), {-1, 1, 1}).to(device);
  const tw::Tensor partials = drawn() * tw::sin((0.02 + 0.3 * drawn()) * t) * tw::exp(-0.004 * t);
  return 0.5 * tw::unsqueeze(tw::sum(partials, 2), 2);
}

// The circuit: diodes that clip one way harder than the other, and then a tone filter.
tw::Tensor circuit(const tw::Tensor& clean) {
  const auto tick = [](const tw::Tensors& state, const tw::Tensors& in) {
    const tw::Tensor clipped = tw::tanh(5 * in[0] + 0.4) - std::tanh(0.4);
    const tw::Tensor voltage = 0.7 * state[0] + 0.3 * clipped;
    return tw::Scanned{{voltage}, {voltage}};
  };
  return tw::scan(tick, {tw::zeros_like(clean[0])}, {clean}).outputs[0];
}

struct Pedal : tw::nn::Module {
  tw::nn::RnnResult operator()(const tw::Tensor& clean, const tw::RnnState& state = {}) const {
    const auto [hidden, next] = lstm(clean, state);
    return {mix(hidden), next};
  }
  void visit(tw::nn::Visitor& visit) override {
    visit("lstm", lstm);
    visit("mix", mix);
  }

  tw::nn::LSTM lstm{1, units};
  tw::nn::Linear mix{units, 1};
};

void train(Pedal& pedal, const example::Recipe& recipe, tw::Device device) {
  tw::optim::Adam optimizer(pedal.parameters(), {.lr = recipe.lr});
  for (int step = 1; step <= recipe.epochs; ++step) {
    const tw::Tensor clean = notes(128, recipe.batch_size, device);
    const tw::Tensor wanted = circuit(clean);
    const tw::Tensor ratio = tw::fused([&] {
      const tw::Tensor loss = tw::mse_loss(pedal(clean).output, wanted) / tw::mean(wanted * wanted);
      optimizer.minimize(loss);
      return loss.detach();
    });
    if (step % 100 != 0 && step != recipe.epochs) continue;
    example::require_finite("the loss", ratio.item<double>());
    std::printf("step %4d  error to signal %.5f\n", step, ratio.item<double>());
  }
}

void ship(const Pedal& pedal, tw::Device device) {
  const auto one_sample = [&](const tw::Tensors& in) {
    const auto [played, next] = pedal(in[0], {in[1], in[2]});
    return tw::Tensors{played, next.h, next.c};
  };
  const tw::Tensor state = tw::zeros({1, units}, {.device = device});
  tw::io::save_c("pedal.c", one_sample, {tw::zeros({1, 1}, {.device = device}), state, state});
  std::ofstream("player.c") << player;
}

void compare(const Pedal& pedal, tw::Device device) {
  const tw::Tensor clean = notes(1000, 1, device);
  std::ofstream file("clean.txt");
  file.precision(9);
  std::ranges::copy(clean.to_vector<float>(), std::ostream_iterator<float>(file, "\n"));
  file.close();
  if (std::system("cc -O2 player.c pedal.c -lm -o player && ./player <clean.txt >played.txt") !=
      0) {
    throw std::runtime_error("cc could not build player.c and pedal.c");
  }
  const tw::Tensor played = tw::io::load_csv("played.txt").values.to(device);
  const tw::Tensor gap = tw::max(tw::abs(played - tw::squeeze(pedal(clean).output, 1)));
  std::printf("the C differs from the library by at most %.8f\n", gap.item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 600, .batch_size = 16, .lr = 0.01};
  std::filesystem::path folder = "pedal";
  const example::Program program{
      .description =
          "Trains an LSTM on a distortion pedal, and writes it as C. An epoch is one step of Adam.",
      .recipe = &recipe,
      .flags = {{"--out", &folder, "The folder for the C files"}}};
  return example::run(program, argc, argv, [&](tw::Device device) {
    std::filesystem::create_directories(folder);
    std::filesystem::current_path(folder);
    Pedal pedal;
    pedal.to(device);
    train(pedal, recipe, device);
    ship(pedal, device);
    compare(pedal, device);
  });
}
