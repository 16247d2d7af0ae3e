// The members of Tensor that need no op.
#include <algorithm>

#include "core/support/fail.hpp"
#include "core/tape/record.hpp"
#include "core/tape/variable.hpp"
#include "tapewind/no_grad.hpp"

namespace tapewind {
namespace detail {

// After create_graph the gradient's own tape leads back to the leaf; this breaks the loop.
[[gnu::noinline]] void Variable::close_leaf() const {
  leaf->collects = false;
  leaf->exchange_gradient({});
}

[[gnu::noinline]] Variable* staged(Variable* variable) {
  return variable != nullptr ? current_staging->stand_in_for(variable) : nullptr;
}

void refuse_undefined(const char* op) {
  fail(
      "{}: a tensor is undefined; it was never given a value, was moved from, or is a grad() "
      "that no backward pass has reached",
      op);
}

Tensor unshared(Tensor tensor) {
  const Variable* variable = TensorAccess::variable(tensor);
  if (variable->has_one_holder() && !variable->leaf) return tensor;
  return make_tensor(variable->value, variable->edge);
}

std::size_t axis_index(const char* op, int64_t axis, const Shape& shape, std::size_t added) {
  const auto count = std::max<int64_t>(static_cast<int64_t>(shape.size() + added), 1);
  if (axis < -count || axis >= count) {
    fail("{}: axis {} is out of range for shape {}; it must be from {} to {}", op, axis, shape,
         -count, count - 1);
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

namespace {

Leaf& leaf_of(Variable& variable) {
  if (!variable.leaf) variable.leaf = make_ref<Leaf>(*variable.value);
  return *variable.leaf;
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor::Tensor(const Tensor& other) noexcept
    : variable_(Ref<Variable>::share(other.variable_).release()) {}

[[gnu::flatten]] void Tensor::release() noexcept { Ref<Variable>::adopt(variable_); }

Shape Tensor::shape() const { return value_of("shape", *this).shape(); }
int64_t Tensor::ndim() const { return static_cast<int64_t>(value_of("ndim", *this).rank()); }
int64_t Tensor::numel() const { return value_of("numel", *this).numel(); }
DType Tensor::dtype() const { return value_of("dtype", *this).dtype; }
Device Tensor::device() const { return value_of("device", *this).device; }

int64_t Tensor::size(int64_t axis) const {
  const Shape& sizes = value_of("size", *this).shape();
  if (sizes.empty()) fail("size: the tensor has no axes");
  return sizes[axis_index("size", axis, sizes)];
}

bool Tensor::requires_grad() const {
  return static_cast<bool>(variable_of("requires_grad", *this).edge);
}

Tensor& Tensor::set_requires_grad(bool on) {
  Variable& variable = variable_of("set_requires_grad", *this);
  if (on == requires_grad()) return *this;
  if (!variable.is_leaf()) {
    fail(
        "set_requires_grad: this tensor is the result of {}, not a leaf; use detach() to leave "
        "the tape",
        variable.edge.entry->name);
  }
  if (!is_floating(dtype())) {
    fail("set_requires_grad: only floating-point tensors have gradients, and this one is {}",
         dtype());
  }
  leaf_of(variable).collects = on;
  variable.edge = on ? Edge{variable.leaf} : Edge{};
  return *this;
}

Tensor Tensor::detach() const { return make_tensor(variable_of("detach", *this).value); }

Tensor Tensor::grad() const {
  const Ref<Leaf>& leaf = variable_of("grad", *this).leaf;
  return leaf ? leaf->with_gradient([](const Tensor& gradient) { return gradient; }) : Tensor();
}

void Tensor::set_grad(const Tensor& gradient) {
  Variable& variable = variable_of("set_grad", *this);
  if (!gradient.defined()) return zero_grad();
  if (gradient.shape() != shape() || gradient.dtype() != dtype() || gradient.device() != device()) {
    fail("set_grad: the gradient is {} {} on {}, but the tensor is {} {} on {}", gradient.shape(),
         gradient.dtype(), gradient.device(), shape(), dtype(), device());
  }
  if (!is_floating(dtype())) fail("set_grad: a tensor of {} has no gradient", dtype());
  leaf_of(variable).exchange_gradient(unshared(gradient));
}

void Tensor::zero_grad() {
  const Ref<Leaf>& leaf = variable_of("zero_grad", *this).leaf;
  if (leaf) leaf->exchange_gradient({});
}

NoGrad::NoGrad() : was_recording_(std::exchange(recording, false)) {}
NoGrad::~NoGrad() { recording = was_recording_; }

EnableGrad::EnableGrad() : was_recording_(std::exchange(recording, true)) {}
EnableGrad::~EnableGrad() { recording = was_recording_; }

}  // namespace tapewind
