// The matrix exponential, by scaling and squaring: Taylor's series at a / 2^s, squared s times.
// Each matrix has an s of its own, which the host never reads.
#include <numbers>

#include "ops/linalg/matrices.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/linalg.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// Matrices, and their derivative in some direction, which may be undefined. Both are off the tape.
struct Dual {
  Tensor value, slope;
};

Dual dual_product(const Dual& a, const Dual& b) {
  Tensor slope;
  if (a.slope.defined()) slope = times(a.slope, b.value) + times(a.value, b.slope);
  return {times(a.value, b.value), slope};
}

// Of a matrix whose norm is at most 1.25, to the type's precision. Horner's rule in x^4 takes four
// terms for each product (Paterson and Stockmeyer).
Dual taylor_series(const Dual& x) {
  const Value& model = value_of("matrix_exp", x.value);
  const int degree = model.dtype == DType::float32 ? 11 : 19;
  std::array<double, 20> c{1};
  for (int i = 1; i <= degree; ++i) c[i] = c[i - 1] / i;

  const Dual identity{eye(x.value.size(-1), options_of(x.value)), {}};
  const Dual square = dual_product(x, x);
  const Dual cube = dual_product(square, x);
  const Dual fourth = dual_product(square, square);
  const auto add_terms = [](Term rest, Term x0, Term x1, Term x2, Term x3, Term c0, Term c1,
                            Term c2,
                            Term c3) { return rest + c3 * x3 + c2 * x2 + c1 * x1 + c0 * x0; };
  Dual total;
  for (int i = degree - 3; i >= 0; i -= 4) {
    if (total.value.defined()) total = dual_product(fourth, total);
    for (const auto part : {&Dual::value, &Dual::slope}) {
      if (!(x.*part).defined()) continue;
      total.*part = mapped(
          add_terms, model.dtype, model.shape(), model.dtype, model.device,
          {input_of(total.*part), input_of(identity.*part), input_of(x.*part),
           input_of(square.*part), input_of(cube.*part), c[i], c[i + 1], c[i + 2], c[i + 3]})[0];
    }
  }
  return total;
}

Tensor zeros_as(const Tensor& model) { return expand(zeros({}, options_of(model)), model.shape()); }

// [diagonal, corner; 0, diagonal]. Such matrices multiply as values and slopes do.
Tensor two_by_two(const Tensor& diagonal, const Tensor& corner) {
  return cat({cat({diagonal, corner}, -1), cat({zeros_as(diagonal), diagonal}, -1)}, -2);
}

Tensor quarter(const Tensor& x, int64_t row, int64_t column) {
  const int64_t n = x.size(-1) / 2;
  return slice(slice(x, -2, row * n, (row + 1) * n), -1, column * n, (column + 1) * n);
}

// The exponential, or if there is a slope, its slope.
ValueRef exponential_of(const Dual& a) {
  constexpr const char* op = "matrix_exp";
  if (a.value.numel() == 0) return share(value_of(op, a.value));
  const auto halvings = [](Term norm) {
    const Term needed = maximum(floor(log(norm / 1.25) * std::numbers::log2e) + 1, 0);
    const Term count = needed + 0 / (needed <= Squarings::most);  // NaN if they are too many.
    return std::array{count, round(pow(2, count))};
  };
  const Tensor norms = amax(sum(abs(a.value), -2, true), -1, true);
  const auto [counts, divisors] = mapped<2>(halvings, norms.dtype(), norms.shape(), norms.dtype(),
                                            norms.device(), {input_of(norms)});
  const bool has_slope = a.slope.defined();
  // The slope is linear in the direction, so it can be halved afterwards, which spares a copy.
  const Dual series = taylor_series({a.value / divisors, a.slope});
  const Tensor root = has_slope ? two_by_two(series.value, series.slope) : series.value;

  const Shape batch = batch_of(root.shape());
  const Stacked power(batch, {root.size(-1), root.size(-1)}, value_of(op, root));
  submit({Squarings{}, root.dtype()},
         {as_items(value_of(op, root), batch), as_items(value_of(op, counts), batch)}, power.items);
  return share(value_of(op, has_slope ? quarter(power.tensor, 0, 1) / divisors : power.tensor));
}

// The derivative at a, in a direction. It is the corner of the exponential of their `two_by_two`,
// and that is how it is differentiated in a.
Tensor exponential_slope(const Tensor& a, const Tensor& direction) {
  const auto rule = [](Backward& step) {
    if (step.needs(1)) step.give(1, exponential_slope(step.input(0).mT(), step.grad()));
    if (!step.needs(0)) return;
    const Tensor whole = exponential_slope(two_by_two(step.input(0), step.input(1)).mT(),
                                           two_by_two(zeros_as(step.grad()), step.grad()));
    step.give(0, quarter(whole, 0, 0) + quarter(whole, 1, 1));
  };
  return record("matrix_exp", exponential_of({a.detach(), direction.detach()}),
                {kept(a), kept(direction, has_edge(a))}, rule);
}

}  // namespace

Tensor linalg::matrix_exp(const Tensor& a) {
  require_squares("matrix_exp", "a", a);
  return record("matrix_exp", exponential_of({a.detach(), {}}), {kept(a)},
                [](Backward& step) { return exponential_slope(step.input(0).mT(), step.grad()); });
}

}  // namespace tapewind
