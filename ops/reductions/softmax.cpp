#include "tapewind/ops/softmax.hpp"

#include "ops/common/common.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

ValueRef normalised(Softmax operation, const Value& x, DType dtype) {
  return compute({operation, compute_type(x.dtype)}, {contiguous(x)}, x.shape(), dtype, x.device);
}

Tensor normalise(const char* op, const Tensor& x, int64_t axis, Softmax::Kind kind);

// A 16-bit x is kept in place of the result, which is then found again without being rounded.
Tensor softmax_gradient(const Backward& step, Softmax forward) {
  const ValueRef& half = step.input_value(0);
  if (recording) {
    const Tensor g = widened(step.grad());
    const Tensor y = half ? normalise("softmax", widened(step.input(0)), forward.axis, forward.kind)
                          : step.result();
    return forward.kind == Softmax::Kind::log ? g - exp(y) * sum(g, forward.axis, true)
                                              : y * (g - sum(g * y, forward.axis, true));
  }
  const ValueRef y = half ? normalised(forward, *half, DType::float32) : step.result_value();
  return make_tensor(compute({SoftmaxBackward{forward}, y->dtype},
                             {y, contiguous(value_of("softmax", step.grad()))}, half ? *half : *y));
}

Tensor normalise(const char* op, const Tensor& x, int64_t axis, Softmax::Kind kind) {
  const Value& value = value_of(op, x);
  require_floating(op, "x", value);
  const Softmax operation{kind, static_cast<std::uint8_t>(axis_index(op, axis, value.shape()))};
  if (value.rank() == 0) return reshape(normalise(op, unsqueeze(x, 0), 0, kind), {});
  const bool keeps_x = is_half(value.dtype);
  return record(
      op, normalised(operation, value, restored(value.dtype)), {kept(x, keeps_x)},
      [operation](Backward& step) { return softmax_gradient(step, operation); },
      KeepResult{!keeps_x});
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t axis, SoftmaxAlgorithm algorithm) {
  if (algorithm == SoftmaxAlgorithm::log) return log_softmax(x, axis);
  const bool fast = algorithm == SoftmaxAlgorithm::fast;
  return normalise("softmax", x, axis, fast ? Softmax::Kind::fast : Softmax::Kind::accurate);
}

Tensor log_softmax(const Tensor& x, int64_t axis) {
  return normalise("log_softmax", x, axis, Softmax::Kind::log);
}

}  // namespace tapewind
