// Prints the mean of 1 to the number of ranks, as a gradient.
#include <iostream>
#include <tapewind/distributed.hpp>
#include <tapewind/factories.hpp>

namespace tw = tapewind;

int main() try {
  tw::distributed::World world;
  const tw::Tensor weight = tw::scalar(0, {.requires_grad = true});
  world.replicate({weight});
  weight.backward(tw::scalar(world.rank() + 1));
  if (world.is_first()) std::cout << weight.grad().item<double>() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
