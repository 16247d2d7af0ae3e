// One op, forward and backward, on numbers small enough to check by hand.
#include <iostream>
#include <tapewind/tapewind.hpp>

#include "common/program.hpp"

namespace tw = tapewind;

namespace {

void show_softmax(tw::Device device) {
  const tw::TensorOptions float64{.dtype = tw::DType::float64, .device = device};
  const tw::Tensor classes = tw::tensor({0, 1, 2, 3}, {4}, float64);
  const tw::Tensor labels = tw::tensor({0, 1, 2, 3, 0}, {5, 1}, float64);

  // Each row is constant, so each of its four classes gets 1/4.
  tw::Tensor input = tw::expand(tw::tensor({1, 2, 3, 4, 5}, {5, 1}, float64), {5, 4});
  input.set_requires_grad();
  // The slope of the mean cross-entropy at the labelled class: -1 / (5 rows × 1/4).
  const tw::Tensor upstream = tw::where(tw::eq(labels, classes), tw::scalar(-4.0 / 5, float64), 0);

  const tw::Tensor output = tw::fused([&] {
    tw::Tensor probabilities = tw::softmax(input, 1);
    probabilities.backward(upstream);
    return probabilities;
  });
  std::cout << "input\n" << input << "\noutput\n" << output << "\ngradient\n";
  std::cout << input.grad() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run({.description = "Prints a small softmax and its gradient."}, argc, argv,
                      show_softmax);
}
