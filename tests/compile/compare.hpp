#pragma once

#include "tests/support/testing.hpp"

namespace tapewind::test {

// A program's result, its gradients, and those of the gradients' size. Each part starts from one
// seed.
inline Tensors derivatives_of(const std::function<Tensor()>& program, const Tensors& variables) {
  manual_seed(5);
  Tensors all{program()};
  for (const Tensor& gradient : grad(sum(sin(all[0])), variables)) all.push_back(gradient);
  manual_seed(5);
  Tensor size = sum(program());
  for (const Tensor& gradient : grad(size, variables, {.create_graph = true}))
    size = size + sum(gradient * gradient);
  for (const Tensor& gradient : grad(size, variables)) all.push_back(gradient);
  return all;
}

// Three times, since a first call, a second and a later one each go another way.
inline void expect_same_derivatives(bool is_fused, const std::function<Tensor()>& program,
                                    const std::function<Tensor()>& plain,
                                    const Tensors& variables) {
  for (int round = 0; round < 3; ++round) {
    const auto all_of_it = [&] { return derivatives_of(program, variables); };
    const Tensors found = is_fused ? fused(all_of_it) : all_of_it();
    const Tensors expected = derivatives_of(plain, variables);
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(matches(found[i], expected[i], 1e-9)) << "round " << round << ", part " << i;
    for (Tensor variable : variables) variable.assign(variable * 0.9);
  }
}

inline Tensor weight(const Shape& shape, Device device) {
  return (0.5 * randn(shape, {DType::float64, device})).set_requires_grad();
}

}  // namespace tapewind::test
