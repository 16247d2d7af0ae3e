#include "tapewind/ops/geometry.hpp"

#include "ops/common/operands.hpp"
#include "ops/common/pointwise.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/linalg.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

Tensor cross_product(const Tensor& a, const Tensor& b) {
  const Operands operands("cross", {a, b});
  const DType dtype = operand_type("cross", Typing::numeric, operands.dtype());
  Shape shape = operands.shape();
  shape.back() = 1;
  const auto coordinate = [](const Tensor& x, int64_t i) {
    return slice(x.detach(), -1, i, i + 1);
  };
  const auto products = [](Term ax, Term ay, Term az, Term bx, Term by, Term bz) {
    return std::array{ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx};
  };
  const auto [x, y, z] = mapped<3>(
      products, dtype, shape, dtype, operands.device(),
      {input_of(coordinate(a, 0)), input_of(coordinate(a, 1)), input_of(coordinate(a, 2)),
       input_of(coordinate(b, 0)), input_of(coordinate(b, 1)), input_of(coordinate(b, 2))});
  return record("cross", value_or_null(cat({x, y, z}, -1)), {kept(a), kept(b)}, [](Backward& step) {
    if (step.needs(0)) step.give(0, cross_product(step.input(1), step.grad()));
    if (step.needs(1)) step.give(1, cross_product(step.grad(), step.input(0)));
  });
}

Term over_distance(Term x, Term distance) { return where(eq(distance, 0), 0, x / distance); }
Tensor over_distance(const Tensor& x, const Tensor& distance) {
  static const Pointwise op(
      "cdist_backward", Typing::floating, [](Term a, Term d) { return over_distance(a, d); },
      [](const auto& at) { return over_distance(at.grad, at.other); },
      [](const auto& at) { return -over_distance(at.grad * at.result, at.other); });
  return op(x, distance);
}

Tensor pairwise_gaps(const Tensor& a, const Tensor& b) {
  return unsqueeze(a, -2) - unsqueeze(b, -3);
}

// A point's gradient is a weighted sum of its gaps to the others.
void pull_back_distances(Backward& step) {
  constexpr int64_t most_stored_gaps = 1 << 13;
  const Tensor weights = over_distance(step.grad(), step.result());
  if (weights.numel() <= most_stored_gaps / step.input_value(0)->shape()[2]) {
    const Tensor pulls = unsqueeze(weights, -1) * pairwise_gaps(step.input(0), step.input(1));
    if (step.needs(0)) step.give(0, sum(pulls, 2));
    if (step.needs(1)) step.give(1, -sum(pulls, 1));
    return;
  }
  // As products the sums cancel, and do so least when the points lie around the origin.
  const Tensor centre = mean(step.input(1).detach(), 1, true);
  const Tensor a = step.input(0) - centre;
  const Tensor b = step.input(1) - centre;
  if (step.needs(0)) step.give(0, sum(weights, 2, true) * a - matmul(weights, b));
  if (step.needs(1))
    step.give(1, unsqueeze(sum(weights, 1), 2) * b - matmul(transpose(weights, 1, 2), a));
}

// Both are [items, points, width].
Tensor distances(const Tensor& a, const Tensor& b) {
  const Value& first = value_of("cdist", a);
  ValueRef result =
      compute({Distances{}, first.dtype}, {contiguous(first), contiguous(value_of("cdist", b))},
              {a.size(0), a.size(1), b.size(1)}, first.dtype, first.device);
  return record(
      "cdist", std::move(result), {kept(a), kept(b)},
      [](Backward& step) { pull_back_distances(step); }, KeepResult::yes);
}

// The leading axes, and then those of a matrix.
Shape with_matrix(Shape shape, int64_t rows, int64_t columns) {
  shape[-2] = rows;
  shape[-1] = columns;
  return shape;
}

}  // namespace

Tensor cross(const Tensor& a, const Tensor& b) {
  const Value& first = value_of("cross", a);
  const Value& second = value_of("cross", b);
  if (first.rank() == 0 || second.rank() == 0 || a.size(-1) != 3 || b.size(-1) != 3) {
    fail("cross: a is {} and b is {}, but both must be [..., 3]", first.shape(), second.shape());
  }
  return in_float32(promote(first.dtype, second.dtype), cross_product, a, b);
}

Tensor cdist(const Tensor& a, const Tensor& b) {
  const Value& first = value_of("cdist", a);
  const Value& second = value_of("cdist", b);
  require_floating("cdist", "a", first);
  require_alike("cdist", "a", first, "b", second);
  if (first.rank() < 2 || second.rank() < 2 || a.size(-1) != b.size(-1)) {
    fail("cdist: a is {} and b is {}, but they must be [..., m, width] and [..., n, width]",
         first.shape(), second.shape());
  }
  const std::optional<Shape> batch =
      broadcast(with_matrix(a.shape(), 1, 1), with_matrix(b.shape(), 1, 1));
  if (!batch)
    fail("cdist: the leading axes of {} and {} do not broadcast", first.shape(), second.shape());

  const auto steps = [&](const Tensor& from, const Tensor& to) {
    if (wants_definitions || from.numel() == 0 || to.numel() == 0)
      return norm(pairwise_gaps(from, to), -1);
    const auto as_items = [&](const Tensor& points) {
      const Shape shape = with_matrix(*batch, points.size(-2), points.size(-1));
      return reshape(expand(points, shape), {-1, points.size(-2), points.size(-1)});
    };
    return reshape(distances(as_items(from), as_items(to)),
                   with_matrix(*batch, a.size(-2), b.size(-2)));
  };
  return in_float32(steps, a, b);
}

}  // namespace tapewind
