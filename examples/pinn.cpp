// A network solves Burgers' equation from the equation alone, with no data:
//
//   u_t + u u_x = viscosity u_xx,   u(x, 0) = -sin(pi x),   u(-1, t) = u(1, t) = 0.
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <stdexcept>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"
#include "models/pinn.hpp"

namespace tw = tapewind;

namespace {

constexpr double pi = std::numbers::pi;

struct Settings {
  double viscosity = 0.01 / pi;
  int64_t lbfgs_iterations = 2000;
  std::filesystem::path picture;
};

// By the Cole-Hopf transform, u is a weighted mean of the initial values around x.
tw::Tensor exact(const tw::Tensor& x, const tw::Tensor& t, double viscosity) {
  const tw::Tensor z = tw::linspace(-12, 12, 241, {x.dtype(), x.device()});
  const tw::Tensor angles = pi * (x - tw::sqrt(4 * viscosity * t) * z);
  const tw::Tensor weights = tw::softmax(-tw::cos(angles) / (2 * pi * viscosity) - z * z);
  return -tw::sum(weights * tw::sin(angles), 1, true);
}

// Both solutions on an even grid, as [times, places].
struct Comparison {
  static constexpr int64_t times = 21, places = 256;

  Comparison(const example::BurgersSolution& solution, double viscosity,
             const tw::TensorOptions& options) {
    const tw::NoGrad no_grad;
    const auto column = [](const tw::Tensor& line) {
      return tw::reshape(tw::expand(line, {times, places}), {-1, 1});
    };
    const tw::Tensor x = column(tw::linspace(-1, 1, places, options));
    const tw::Tensor t = column(tw::unsqueeze(tw::linspace(0, 1, times, options), 1));
    learned = tw::reshape(solution(x, t), {times, places});
    truth = tw::reshape(exact(x, t, viscosity), {times, places});
  }

  double relative_error() const {
    return (tw::norm(learned - truth) / tw::norm(truth)).item<double>();
  }

  tw::Tensor learned, truth;
};

void draw(const Comparison& comparison, const std::filesystem::path& path) {
  std::ofstream svg(path);
  const auto curve = [&](const tw::Tensor& u, int left, const char* style) {
    svg << "<polyline fill='none' " << style << " points='";
    for (int x = left; const double height : u.to_vector<double>()) {
      svg << x++ << ',' << static_cast<int>(140 - 100 * height) << ' ';
    }
    svg << "'/>\n";
  };
  svg << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 1120 280' font-family='sans-serif' "
         "text-anchor='middle'>\n<rect width='1120' height='280' fill='white'/>\n"
         "<text x='560' y='268'>u from x = -1 to 1. Wide: exact. Thin: learned.</text>\n";
  for (int left = 12; const int64_t time : {0, 5, 10, 20}) {
    svg << "<text x='" << left + 128
        << "' y='22'>t = " << static_cast<double>(time) / (Comparison::times - 1) << "</text>\n";
    curve(comparison.truth[time], left,
          "stroke='lightsteelblue' stroke-width='7' stroke-linejoin='round'");
    curve(comparison.learned[time], left, "stroke='firebrick' stroke-width='1.5'");
    left += 280;
  }
  if (!(svg << "</svg>\n" << std::flush)) throw std::runtime_error("cannot write " + path.string());
}

void train(const example::Recipe& recipe, const Settings& settings, tw::Device device) {
  const tw::TensorOptions precise{tw::DType::float64, device};
  example::BurgersSolution solution;
  solution.to(tw::DType::float64);
  solution.to(device);

  // The points crowd toward x = 0, where a shock forms.
  const tw::Tensor even = 2 * tw::rand({recipe.batch_size, 1}, precise) - 1;
  tw::Tensor x = even * (0.2 + 0.8 * even * even);
  tw::Tensor t = tw::rand_like(x);
  const auto loss = [&] {
    return example::mean_squared_residual(solution, x, t, settings.viscosity);
  };
  tw::optim::Adam adam(solution.parameters(), {.lr = recipe.lr});
  const int64_t round = std::min<int64_t>(250, settings.lbfgs_iterations);
  tw::optim::LBFGS lbfgs(solution.parameters(),
                         {.max_iter = round, .max_eval = 2 * round, .tolerance_change = 0});
  int64_t adam_steps = 0, lbfgs_steps = 0;

  tw::io::Checkpoint checkpoint;
  checkpoint.track("x", x).track("t", t);
  checkpoint.track("adam", adam).track("adam_steps", adam_steps);
  checkpoint.track("lbfgs", lbfgs).track("lbfgs_steps", lbfgs_steps);
  const example::Saving saving(recipe.files, solution, checkpoint);
  example::Curves curves(recipe.files.curves,
                         {"step", {{"log10 residual", "residual"}, {"log10 error", "error"}}});
  const auto report = [&](const char* method, int64_t steps) {
    const auto residual = loss().item<double>();
    example::require_finite("the residual", residual);
    const double error = Comparison(solution, settings.viscosity, precise).relative_error();
    std::printf("%-6s %5d  residual %.2e  error %.4f\n", method, static_cast<int>(steps), residual,
                error);
    std::fflush(stdout);
    curves.add(
        {static_cast<double>(adam_steps + lbfgs_steps), {std::log10(residual), std::log10(error)}});
    saving.save();
  };

  while (adam_steps < recipe.epochs) {
    saving.stop_if_asked();
    tw::fused([&] { adam.minimize(loss()); });
    if (++adam_steps == recipe.epochs) report("Adam", adam_steps);
  }
  while (lbfgs_steps + round <= settings.lbfgs_iterations) {
    saving.stop_if_asked();
    lbfgs.step(loss);
    report("L-BFGS", lbfgs_steps += round);
  }

  const Comparison comparison(solution, settings.viscosity, precise);
  if (!settings.picture.empty()) draw(comparison, settings.picture);
  std::printf("relative error %.4f\n", comparison.relative_error());
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 1000, .batch_size = 2500, .lr = 0.005};
  Settings settings;
  const example::Program program{
      .description =
          "Solves Burgers' equation on one batch of points: an epoch is a step of Adam, and L-BFGS "
          "follows.",
      .recipe = &recipe,
      .resumable = true,
      .flags = {{"--viscosity", &settings.viscosity, "Lower gives a sharper shock"},
                {"--lbfgs-iterations", &settings.lbfgs_iterations, "Taken in rounds of 250"},
                {"--picture", &settings.picture, "An SVG file to draw the solution in"}}};
  return example::run(program, argc, argv,
                      [&](tw::Device device) { train(recipe, settings, device); });
}
