// Trains a linear model on data from the user's own Eigen, and fails unless it finds the truth.
#include <iostream>
#include <tapewind/eigen.hpp>
#include <tapewind/tapewind.hpp>

#if defined(_OPENMP) || defined(FMT_SHARED)
#error "tapewind's own flags have reached a user's file"
#endif

namespace tw = tapewind;

int main() try {
  const Eigen::MatrixXf truth = Eigen::MatrixXf::Random(24, 20);
  const Eigen::MatrixXf x = Eigen::MatrixXf::Random(256, 20);
  const Eigen::MatrixXf y = x * truth.transpose();

  const tw::nn::Linear model(20, 24);
  tw::optim::SGD optimizer(model.parameters(), {.lr = 8});
  for (int step = 0; step < 200; ++step) {
    tw::fused(
        [&] { optimizer.minimize(tw::mean(tw::pow(model(tw::borrow(x)) - tw::borrow(y), 2))); });
  }
  const tw::Loan weight = tw::lend(model.weight);
  const float error = (tw::as_eigen<float>(weight) - truth).norm();
  std::cout << "the weights are off by " << error << '\n';
  return error < 1e-3F ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
