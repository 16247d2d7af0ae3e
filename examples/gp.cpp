// A Gaussian process, fitted to noisy samples of a curve. Its three hyperparameters follow the
// gradient of the marginal likelihood, which flows back through a Cholesky factorisation.
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"

namespace tw = tapewind;
namespace la = tapewind::linalg;

namespace {

constexpr double true_noise = 0.15;

tw::Tensor curve(const tw::Tensor& x) { return tw::sin(2 * x) + 0.5 * tw::cos(3.3 * x); }

struct Prediction {
  tw::Tensor mean, deviation;
};

struct GaussianProcess {
  tw::Tensor length() const { return tw::exp(logs[0]); }
  tw::Tensor variance() const { return tw::exp(2 * logs[1]); }
  tw::Tensor noise() const { return tw::exp(logs[2]); }

  tw::Tensor covariance(const tw::Tensor& a, const tw::Tensor& b) const {
    const tw::Tensor distance = (tw::unsqueeze(a, 1) - b) / length();
    return variance() * tw::exp(-0.5 * distance * distance);
  }
  tw::Tensor factor() const {
    return la::cholesky(covariance(x, x) + tw::diag_embed(noise() * noise() * tw::ones_like(x)));
  }

  // The negative log likelihood of a sample, but for a constant.
  tw::Tensor loss() const {
    const tw::Tensor l = factor();
    const tw::Tensor whitened = la::solve_triangular(l, y);
    return tw::mean(0.5 * whitened * whitened + tw::log(tw::diagonal(l)));
  }

  Prediction predict(const tw::Tensor& places) const {
    const tw::Tensor l = factor();
    const tw::Tensor shared = covariance(x, places);
    const tw::Tensor explained = la::solve_triangular(l, shared);
    return {tw::matmul(la::cholesky_solve(y, l), shared),
            tw::sqrt(tw::relu(variance() - tw::sum(explained * explained, 0)))};
  }

  tw::Tensor x, y;
  tw::Tensor logs;  // Of the length, the height and the noise.
};

// The samples, the curve, and the mean within two deviations.
void draw(const GaussianProcess& process, const std::filesystem::path& file) {
  std::ofstream svg(file);
  const auto path = [&](const tw::Tensor& x, const tw::Tensor& y, bool is_joined,
                        const char* style) {
    const auto pixels =
        tw::round(tw::stack({420 + 80 * x, 160 - 60 * y}, 1) * 10).to_vector<float>();
    svg << "<path " << style << " d='";
    for (std::size_t i = 0; i < pixels.size(); i += 2) {
      svg << (is_joined && i > 0 ? 'L' : 'M') << pixels[i] / 10 << ' ' << pixels[i + 1] / 10
          << (is_joined ? "" : "h0");
    }
    svg << "'/>\n";
  };
  const tw::Tensor x = tw::linspace(-5, 5, 201, {process.x.dtype(), process.x.device()});
  const auto [mean, deviation] = process.predict(x);
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='840' height='320' fill='none' "
         "stroke-linecap='round'>\n<rect width='100%' height='100%' fill='white'/>\n";
  path(tw::cat({x, tw::flip(x, 0)}),
       tw::cat({mean + 2 * deviation, tw::flip(mean - 2 * deviation, 0)}), true, "fill='#d3e5f7'");
  path(x, curve(x), true, "stroke='#d9730d' stroke-width='1.5' stroke-dasharray='5'");
  path(x, mean, true, "stroke='#0b6bcb' stroke-width='2.5'");
  path(process.x, process.y, false, "stroke='#1f2328' stroke-width='4'");
  svg << "</svg>\n";
  if (!svg.flush()) throw std::runtime_error("cannot write " + file.string());
}

void fit(const example::Recipe& recipe, const std::filesystem::path& picture, tw::Device device) {
  const tw::TensorOptions precise{tw::DType::float64, device};
  // There are none between -0.6 and 0.6, or beyond 4.
  const tw::Tensor spread = 6.8 * tw::rand({recipe.batch_size}, precise) - 3.4;
  const tw::Tensor x = spread + 0.6 * tw::sign(spread);
  const GaussianProcess process{x, curve(x) + true_noise * tw::randn_like(x),
                                tw::zeros({3}, precise).set_requires_grad()};

  tw::optim::Adam optimizer({process.logs}, {.lr = recipe.lr});
  for (int step = 1; step <= recipe.epochs; ++step) {
    const tw::Tensor loss = tw::fused([&] {
      const tw::Tensor surprise = process.loss();
      optimizer.minimize(surprise);
      return surprise.detach();
    });
    if (step % 50 != 0 && step != recipe.epochs) continue;
    example::require_finite("the loss", loss.item<double>());
    std::printf("step %3d  loss %.4f  length %.3f  noise %.3f\n", step, loss.item<double>(),
                process.length().item<double>(), process.noise().item<double>());
  }

  const tw::NoGrad no_grad;
  if (!picture.empty()) draw(process, picture);
  std::printf("mean distance from the curve %.4f\n",
              tw::mean(tw::abs(process.predict(x).mean - curve(x))).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 200, .batch_size = 120, .lr = 0.05};
  std::filesystem::path picture;
  const example::Program program{
      .description =
          "Fits a Gaussian process to one batch of samples. An epoch is one step of Adam.",
      .recipe = &recipe,
      .flags = {{"--picture", &picture, "An SVG file to draw the fit in"}}};
  return example::run(program, argc, argv,
                      [&](tw::Device device) { fit(recipe, picture, device); });
}
