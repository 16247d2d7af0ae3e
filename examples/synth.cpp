// A synthesiser learns to sound like a plucked string. Its partials start at other phases than the
// string's, so the two waves never match. Their spectrograms do, and the gradient of the difference
// flows back through the Fourier transforms to the pitch and to each partial's level and decay.
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <tapewind/tapewind.hpp>

#include "common/curves.hpp"
#include "common/program.hpp"

namespace tw = tapewind;

namespace {

constexpr double pi = std::numbers::pi;
constexpr double sample_rate = 8000;  // Hz
constexpr int samples = 4000;
constexpr int partials = 8;

// 1, 2, 3 and so on, as a column.
tw::Tensor harmonics(tw::Device device) {
  return tw::arange(1.0, partials + 1, 1, {.device = device})(tw::Slice{}, tw::new_axis);
}

// Each knob is a logarithm. Levels, decays and phases are [partials, 1].
struct Synthesiser {
  tw::Tensor play() const {
    const tw::Tensor time = tw::arange(samples, pitch.options()) / sample_rate;
    const tw::Tensor angles = 2 * pi * tw::exp(pitch) * harmonics(pitch.device()) * time + phases;
    return tw::sum(tw::exp(levels - tw::exp(decays) * time) * tw::sin(angles), 0);
  }

  tw::Tensor pitch, levels, decays, phases;
};

// 220 Hz, plucked near one end. Higher partials die sooner.
tw::Tensor pluck(tw::Device device) {
  const tw::Tensor k = harmonics(device);
  return Synthesiser{tw::log(tw::scalar(220, k.options())),
                     tw::log(tw::abs(tw::sin(0.22 * pi * k)) / k), tw::log(1 + k),
                     2 * pi * tw::rand_like(k)}
      .play();
}

// [frequencies, frames], under a Hann window. Frames that reach past an end are left out.
tw::Tensor spectrogram(const tw::Tensor& sound, int size) {
  const tw::Tensor window = tw::pow(tw::sin(pi / size * tw::arange(size, sound.options())), 2);
  return tw::abs(tw::fft::stft(sound, window * (4.0 / size), size / 4))(tw::ellipsis,
                                                                        tw::Slice{2, -2});
}

// Short windows feel a pitch that is far off, and long ones tell the partials apart.
tw::Tensor spectral_loss(const tw::Tensor& sound, const tw::Tensor& target) {
  tw::Tensor loss = tw::zeros({}, sound.options());
  for (const int size : {128, 256, 512}) {
    loss = loss + tw::mse_loss(tw::sqrt(spectrogram(sound, size) + 1e-4),
                               tw::sqrt(spectrogram(target, size) + 1e-4));
  }
  return loss;
}

void draw(const std::filesystem::path& file, const tw::Tensor& target, const tw::Tensor& before,
          const tw::Tensor& after) {
  constexpr int size = 512;
  const auto decibels = [](const tw::Tensor& sound) {
    return 20 / std::numbers::ln10 *
           tw::log(spectrogram(sound, size)(tw::Slice{0, size / 4}, 8) + 1e-4);
  };
  const tw::Tensor spectra =
      tw::stack({decibels(target), decibels(before), decibels(target), decibels(after)}, 1);
  example::Table table{"Hz",
                       {{"string, dB", "before"},
                        {"before fitting", "before"},
                        {"string, dB", "after"},
                        {"after fitting", "after"}}};
  for (int bin = 0; bin < spectra.size(0); ++bin)
    table.rows.push_back({bin * sample_rate / size, spectra[bin].to_vector<double>()});
  if (!(std::ofstream(file) << example::plot_svg(table) << std::flush))
    throw std::runtime_error("cannot write " + file.string());
}

void fit(const example::Recipe& recipe, const std::filesystem::path& picture, tw::Device device) {
  const tw::Tensor target = pluck(device);
  const tw::TensorOptions knob{.device = device, .requires_grad = true};
  const Synthesiser synthesiser{tw::scalar(std::log(205), knob), tw::full({partials, 1}, -2, knob),
                                tw::zeros({partials, 1}, knob),
                                tw::zeros({partials, 1}, {.device = device})};
  const tw::Tensor before = synthesiser.play().detach();
  tw::optim::Adam of_pitch({synthesiser.pitch}, {.lr = recipe.lr / 50});
  tw::optim::Adam of_timbre({synthesiser.levels, synthesiser.decays}, {.lr = recipe.lr});
  for (int step = 1; step <= recipe.epochs; ++step) {
    const tw::Tensor loss = tw::fused([&] {
      const tw::Tensor mismatch = spectral_loss(synthesiser.play(), target);
      of_timbre.zero_grad();
      of_pitch.minimize(mismatch);
      of_timbre.step();
      return mismatch.detach();
    });
    if (step % 100 != 0 && step != recipe.epochs) continue;
    example::require_finite("the loss", loss.item<double>());
    std::printf("step %4d  loss %.6f\n", step, loss.item<double>());
  }
  if (!picture.empty()) draw(picture, target, before, synthesiser.play().detach());
  std::printf("pitch %.1f Hz\n", tw::exp(synthesiser.pitch).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 500, .batch_size = 1, .lr = 0.05};
  std::filesystem::path picture;
  const example::Program program{
      .description =
          "Fits a synthesiser to a sound by a spectral loss. An epoch is one step of Adam.",
      .recipe = &recipe,
      .flags = {{"--picture", &picture, "An SVG file, for the spectra before and after"}}};
  return example::run(program, argc, argv,
                      [&](tw::Device device) { fit(recipe, picture, device); });
}
