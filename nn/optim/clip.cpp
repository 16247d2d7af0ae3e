#include <algorithm>

#include "core/support/pointer_index.hpp"
#include "ops/reductions/reduction.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/no_grad.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"
#include "tapewind/optim.hpp"

namespace tapewind::nn {

using namespace detail;

namespace {

Tensor norm_in_float64(std::span<const Tensor> gradients) {
  Tensor total;
  for (const Tensor& gradient : gradients) {
    const Tensor own = reshape(sum_of_squares(gradient, Axes()), {});
    total = total.defined() ? total + own.to(total.device()) : own;
  }
  return sqrt(total);
}

Tensor norm_of_norms(std::span<const Tensor> gradients) {
  std::vector<Tensor> norms;
  for (const Tensor& gradient : gradients)
    norms.push_back(norm(gradient).to(gradients[0].device()));
  return norm(stack(norms));
}

}  // namespace

Tensor clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm) {
  if (!(max_norm >= 0)) fail("clip_grad_norm: max_norm is {}, but must not be negative", max_norm);
  const NoGrad no_grad;
  PointerIndex seen;
  PooledVector<Tensor> gradients;
  for (const Tensor& parameter : parameters) {
    const bool is_new =
        std::exchange(seen[&variable_of("clip_grad_norm", parameter)], 0) == PointerIndex::none;
    if (is_new && parameter.grad().defined()) gradients.push_back(parameter.grad());
  }
  if (gradients.empty()) return scalar(0);

  const bool is_float64 = std::any_of(gradients.begin(), gradients.end(), [](const Tensor& each) {
    return each.dtype() == DType::float64;
  });
  const Tensor total = is_float64 ? norm_of_norms(gradients) : norm_in_float64(gradients);
  const Value& value = value_of("clip_grad_norm", total);
  const Formula& shrinkage =
      formula([](Term size, Term most) { return minimum(most / (size + 1e-6), 1); });
  const Tensor scale =
      make_tensor(compute(map(shrinkage, DType::float64), {value, max_norm}, value));
  for (Tensor& gradient : gradients) gradient *= scale.to(gradient.device());
  return total.to(is_float64 ? DType::float64 : DType::float32);
}

}  // namespace tapewind::nn
