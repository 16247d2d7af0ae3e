// The public ways to start a walk.
#include "autograd/lineage.hpp"
#include "autograd/walk.hpp"
#include "core/support/fail.hpp"
#include "tapewind/autograd.hpp"
#include "tapewind/factories.hpp"

namespace tapewind {

using namespace detail;

namespace {

void require_on_tape(const char* op, const Tensor& output) {
  if (variable_of(op, output).edge) return;
  fail(
      "{}: this tensor needs no gradient; call set_requires_grad() on what it is computed from, "
      "and compute it outside NoGrad",
      op);
}

Root root_of_scalar(const char* op, const Tensor& output, const char* other_remedy) {
  require_on_tape(op, output);
  if (output.numel() != 1) {
    fail("{}: the tensor is {}, not one element; reduce it with sum or mean{}", op, output.shape(),
         other_remedy);
  }
  return {output, ones_like(output)};
}

}  // namespace

void Tensor::backward(BackwardOptions options) const {
  const Root root = root_of_scalar("backward", *this, ", or pass an upstream gradient");
  walk_to_leaves({&root, 1}, options);
}

void Tensor::backward(const Tensor& upstream, BackwardOptions options) const {
  if (!upstream.defined()) return backward(options);
  require_on_tape("backward", *this);
  if (upstream.shape() != shape()) {
    fail("backward: the upstream gradient is {} but the tensor is {}", upstream.shape(), shape());
  }
  const Root root{*this, upstream};
  walk_to_leaves({&root, 1}, options);
}

std::vector<Tensor> grad(const Tensor& scalar, const std::vector<Tensor>& inputs,
                         BackwardOptions options) {
  const Root root = root_of_scalar("grad", scalar, "");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (variable_of("grad", inputs[i]).edge) continue;
    fail("grad: input {} needs no gradient; call set_requires_grad() on it before it is used", i);
  }
  std::vector<Tensor> gradients = walk_to(
      inputs, {&root, 1}, options, options.allow_unused ? Unreached::allow : Unreached::refuse);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) {
      if (options.allow_unused && !descends_from({&root, 1}, inputs[i])) continue;
      gradients[i] = zeros_like(inputs[i]);
    }
    if (options.create_graph) gradients[i] = with_lineage(gradients[i], {&root, 1});
  }
  return gradients;
}

}  // namespace tapewind
