// Running products. Their gradient is a linear recurrence, and so is that one's, so nothing is
// divided, and derivatives of every order are right where elements are 0.
#include "ops/common/precision.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// One position later along axis 1.
Tensor delayed(const Tensor& x, Number first) {
  return cat({full({x.size(0), 1, x.size(2)}, first, x.options()), slice(x, 1, 0, x.size(1) - 1)},
             1);
}

Tensor linear_scan(const Tensor& factors, const Tensor& terms, bool reverse) {
  const Value& links = value_of("cumprod", factors);
  const bool has_terms = terms.defined();
  const ValueRef added = has_terms ? contiguous(value_of("cumprod", terms)) : ValueRef();
  const auto rule = [has_terms, reverse](Backward& step) {
    const Tensor carried = linear_scan(step.input(0), step.grad(), !reverse);
    if (step.needs(1)) step.give(1, carried);
    if (!step.needs(0)) return;
    step.give(0, reverse ? step.result() * delayed(carried, 0)
                         : carried * delayed(step.result(), has_terms ? 0 : 1));
  };
  return record("cumprod",
                compute({LinearScan{reverse}, links.dtype}, {contiguous(links), added}, links),
                {kept(factors), terms}, rule, KeepResult::yes);
}

}  // namespace

Tensor cumprod(const Tensor& x, int64_t axis) {
  const Shape& shape = value_of("cumprod", x).shape();
  const std::size_t along = axis_index("cumprod", axis, shape);
  const auto steps = [&](const Tensor& wide) {
    if (wide.numel() <= 1) return wide.to(wide.dtype());
    const AxisSplit split = split_at(shape, along);
    return reshape(linear_scan(reshape(wide, {split.outer, split.length, split.inner}), {}, false),
                   shape);
  };
  return is_floating(x.dtype()) ? in_float32(steps, x) : steps(x.to(DType::int64));
}

}  // namespace tapewind
