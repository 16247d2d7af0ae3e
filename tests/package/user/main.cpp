// Fits y = 2x + 1, and fails unless it finds the line.
#include <cmath>
#include <iostream>
#include <tapewind/tapewind.hpp>

namespace tw = tapewind;

int main() try {
  const tw::Tensor x = tw::randn({64, 1});
  const tw::nn::Linear line(1, 1);
  tw::optim::SGD optimizer(line.parameters(), {.lr = 0.1});
  for (int step = 0; step < 100; ++step) {
    tw::fused([&] { optimizer.minimize(tw::mean(tw::pow(line(x) - (2 * x + 1), 2))); });
  }
  const double slope = line.weight.item<double>();
  const double offset = line.bias.item<double>();
  std::cout << "y = " << slope << "x + " << offset << '\n';
  return std::abs(slope - 2) < 1e-3 && std::abs(offset - 1) < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
