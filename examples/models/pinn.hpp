#pragma once

#include <numbers>
#include <tapewind/tapewind.hpp>

namespace example {

namespace tw = tapewind;

// Takes columns of x and t. The initial and boundary values hold whatever the weights are.
struct BurgersSolution : tw::nn::Module {
  tw::nn::Sequential network;

  BurgersSolution() {
    constexpr int64_t width = 20;
    for (const int64_t in : {int64_t{2}, width, width, width}) {
      tw::nn::Linear layer(in, width);
      tw::nn::init::xavier_normal(layer.weight);
      network.push_back(std::move(layer));
      network.push_back(tw::nn::Tanh());
    }
    network.push_back(tw::nn::Linear(width, 1));
  }

  tw::Tensor operator()(const tw::Tensor& x, const tw::Tensor& t) const {
    return t * (1 - x * x) * network(tw::cat({x, t}, 1)) - tw::sin(std::numbers::pi * x);
  }

  void visit(tw::nn::Visitor& visitor) override { visitor("network", network); }
};

// How far the equation is from holding. Each u depends on its own point only, so the gradient of
// their sum holds every point's derivative.
inline tw::Tensor mean_squared_residual(const BurgersSolution& solution, tw::Tensor x, tw::Tensor t,
                                        double viscosity) {
  x = x.detach().set_requires_grad();
  t = t.detach().set_requires_grad();
  const tw::Tensor u = solution(x, t);
  const std::vector<tw::Tensor> slopes = tw::grad(tw::sum(u), {x, t}, {.create_graph = true});
  const tw::Tensor &u_x = slopes[0], &u_t = slopes[1];
  const tw::Tensor u_xx = tw::grad(tw::sum(u_x), {x}, {.create_graph = true})[0];
  return tw::mean(tw::pow(u_t + u * u_x - viscosity * u_xx, 2));
}

}  // namespace example
