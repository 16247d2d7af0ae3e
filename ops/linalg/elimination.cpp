// Systems of equations, inverses and determinants. A matrix is factored once, off the tape, and the
// rules of every order solve with those factors again.
#include <limits>

#include "ops/linalg/matrices.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/linalg.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

struct LuFactors {
  Tensor lu, order;
};

struct SignedLuFactors : LuFactors {
  Tensor parity;
};

SignedLuFactors lu_of(const Value& a) {
  const Shape batch = batch_of(a.shape());
  const int64_t n = a.shape().back();
  const Stacked lu(batch, {n, n}, a);
  const Stacked order(batch, {n}, DType::int32, a.device);
  if (n == 0) return {{lu.tensor, order.tensor}, ones(batch, {a.dtype, a.device})};
  const Stacked parity(batch, {}, a);
  factorise(Lu{}, a, lu, order, parity);
  return {{lu.tensor, order.tensor}, parity.tensor};
}

// Off the tape. An undefined b is the identity.
ValueRef solution(Solve kind, const Tensor& factors, const Tensor& order, const Tensor& b) {
  constexpr const char* op = "solve";
  const Value& a = value_of(op, factors);
  const Shape& right = b.defined() ? value_of(op, b).shape() : a.shape();
  const Shape batch = broadcast(batch_of(a.shape()), batch_of(right)).value();
  const Stacked x(batch, {a.shape().back(), right.back()}, a);
  submit({kind, a.dtype},
         {as_items(a, batch), b.defined() ? as_items(value_of(op, b), batch) : ValueRef(),
          order.defined() ? as_items(value_of(op, order), batch, 1) : ValueRef()},
         x.items);
  return share(value_of(op, x.tensor));
}

Tensor negated_outer(const Tensor& y, const Tensor& x) { return times(y, (-x).mT()); }

Tensor triangular_solution(const Tensor& a, const Tensor& b, bool is_upper,
                           FaultKind fault = FaultKind::none) {
  const auto rule = [is_upper](Backward& step) {
    const Tensor y = triangular_solution(step.input(0).mT(), step.grad(), !is_upper);
    if (step.needs(1)) step.give(1, y);
    if (!step.needs(0)) return;
    const Tensor whole = negated_outer(y, step.result());
    step.give(0, is_upper ? triu(whole) : tril(whole));
  };
  return record("solve_triangular",
                solution({is_upper ? Factored::upper : Factored::lower, fault}, a, {}, b),
                {kept(a), b}, rule, KeepResult{has_edge(a)});
}

Tensor cholesky_solution(const Tensor& lower, const Tensor& b, FaultKind fault = FaultKind::none) {
  const auto rule = [](Backward& step) {
    const Tensor y = cholesky_solution(step.input(0), step.grad());
    if (step.needs(1)) step.give(1, y);
    if (!step.needs(0)) return;
    const Tensor l = tril(step.input(0));
    const Tensor x = step.result();
    if (2 * x.size(-1) < x.size(-2)) {
      return step.give(0, tril(times(-cat({y, x}, -1), times(cat({x, y}, -1).mT(), l))));
    }
    const Tensor outer = negated_outer(y, x);
    step.give(0, tril(times(outer + outer.mT(), l)));
  };
  return record("cholesky_solve", solution({Factored::cholesky, fault}, lower, {}, b),
                {kept(lower), b}, rule, KeepResult{has_edge(lower)});
}

// The factors are those of a or, if the kind says so, of its transpose.
Tensor lu_solution(const Tensor& a, const Tensor& b, const LuFactors& factors, Solve kind) {
  const Factored other = kind.factored == Factored::lu ? Factored::lu_transposed : Factored::lu;
  const auto rule = [other](Backward& step) {
    const Tensor y =
        lu_solution(step.input(0).mT(), step.grad(), {step.input(2), step.input(3)}, {other});
    if (step.needs(1)) step.give(1, y);
    if (step.needs(0)) step.give(0, negated_outer(y, step.result()));
  };
  return record("solve", solution(kind, factors.lu, factors.order, b),
                {kept(a), b, kept(factors.lu), kept(factors.order)}, rule, KeepResult{has_edge(a)});
}

Tensor inverse_by(const LuFactors& factors, const Tensor& a, FaultKind fault = FaultKind::none) {
  const auto rule = [](Backward& step) {
    const Tensor x = step.result();
    return negated_outer(times(x.mT(), step.grad()), x);
  };
  return record("inv", solution({Factored::lu, fault}, factors.lu, factors.order, {}), {a}, rule,
                KeepResult::yes);
}

Tensor for_each_element(const Tensor& of_matrices) {
  return unsqueeze(unsqueeze(of_matrices, -1), -1);
}

// In float64, in which it may be far smaller than float32's least while its cofactors are not.
Tensor determinant_by(const Tensor& pivots, const Tensor& parity) {
  return prod(pivots.to(DType::float64), -1) * parity.to(DType::float64);
}

// The determinant times the inverse's transpose. That is accurate however small the pivots are
// (Stewart), so a zero one is replaced by a rounding error.
Tensor cofactors(const Tensor& a, const SignedLuFactors& factors) {
  if (a.numel() == 0) return a;
  const bool is_single = a.dtype() == DType::float32;
  const Tensor rounding = amax(abs(flatten(factors.lu, -2, -1)), -1, true) *
                              (is_single ? std::numeric_limits<float>::epsilon()
                                         : std::numeric_limits<double>::epsilon()) +
                          (is_single ? 0x1p-120 : 0x1p-1000);
  const Tensor pivots = diagonal(factors.lu);
  const Tensor nudges = where(eq(pivots, 0), rounding, 0);
  const ValueRef inverse =
      solution({Factored::lu}, factors.lu + diag_embed(nudges), factors.order, {});
  const Tensor scale = for_each_element(determinant_by(pivots + nudges, factors.parity));
  const Tensor transposed = mapped([](Term x, Term y) { return x * y; }, DType::float64, a.shape(),
                                   a.dtype(), a.device(), {inverse, input_of(scale)})[0];

  const auto rule = [](Backward& step) {
    const Tensor c = step.result();
    const Tensor y = inverse_by({step.input(1), step.input(2)}, step.input(0)).mT();
    return sum(step.grad() * y, {-2, -1}, true) * c - times(times(c, step.grad().mT()), y);
  };
  return record("det", share(value_of("det", transposed.mT())),
                {kept(a), kept(factors.lu), kept(factors.order)}, rule, KeepResult::yes);
}

}  // namespace

Tensor detail::solve_upper(const Tensor& a, const Tensor& b) {
  return triangular_solution(a, b, true);
}

Tensor linalg::cholesky(const Tensor& a) {
  const Value& value = require_squares("cholesky", "a", a);
  const Stacked l(batch_of(value.shape()), {a.size(-1), a.size(-1)}, value);
  factorise(Cholesky{}, value, l);
  const auto rule = [](Backward& step) {
    const Tensor upper = step.result().mT();
    const Tensor middle = mirror_lower(times(upper, step.grad())) / 2;
    return solve_upper(upper, solve_upper(upper, middle).mT());
  };
  return record("cholesky", share(value_of("cholesky", l.tensor)), {a}, rule, KeepResult::yes);
}

Tensor linalg::cholesky_solve(const Tensor& b, const Tensor& lower) {
  require_squares("cholesky_solve", "lower", lower);
  const RightHandSide side("cholesky_solve", "lower", lower, b);
  return side.restore(cholesky_solution(lower, side.columns(), FaultKind::cholesky_solve));
}

Tensor linalg::solve(const Tensor& a, const Tensor& b) {
  const Value& value = require_squares("solve", "a", a);
  const RightHandSide side("solve", "a", a, b);
  return side.restore(
      lu_solution(a, side.columns(), lu_of(value), {Factored::lu, FaultKind::solve}));
}

Tensor linalg::solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options) {
  require_squares("solve_triangular", "a", a);
  const RightHandSide side("solve_triangular", "a", a, b);
  return side.restore(
      triangular_solution(a, side.columns(), options.upper, FaultKind::solve_triangular));
}

Tensor linalg::inv(const Tensor& a) {
  return inverse_by(lu_of(require_squares("inv", "a", a)), a, FaultKind::inv);
}

Tensor linalg::det(const Tensor& a) {
  const SignedLuFactors factors = lu_of(require_squares("det", "a", a));
  const Tensor result = determinant_by(diagonal(factors.lu), factors.parity).to(a.dtype());
  const auto rule = [](Backward& step) {
    return for_each_element(step.grad()) *
           cofactors(step.input(0), {{step.input(1), step.input(2)}, step.input(3)});
  };
  return record("det", share(value_of("det", result)),
                {kept(a), kept(factors.lu), kept(factors.order), kept(factors.parity)}, rule);
}

linalg::Slogdet linalg::slogdet(const Tensor& a) {
  const SignedLuFactors factors = lu_of(require_squares("slogdet", "a", a));
  const Tensor pivots = diagonal(factors.lu);
  const auto [logs, flips] = mapped<2>(
      [](Term x) {
        return std::array{log(abs(x)), x < 0};
      },
      a.dtype(), pivots.shape(), a.dtype(), a.device(), {input_of(pivots)});
  const Tensor total = sum(logs, -1);
  const auto sign_of = [](Term parity, Term negatives, Term log_size) {
    const Term sign = parity * (1 - 2 * negatives + 4 * floor(negatives / 2));
    return where(eq(log_size, log_size), where(log_size < -1e30, 0, sign), log_size);
  };
  const auto rule = [](Backward& step) {
    return for_each_element(step.grad()) *
           inverse_by({step.input(1), step.input(2)}, step.input(0)).mT();
  };
  return {mapped(sign_of, a.dtype(), total.shape(), a.dtype(), a.device(),
                 {input_of(factors.parity), input_of(sum(flips, -1)), input_of(total)})[0],
          record("slogdet", share(value_of("slogdet", total)),
                 {kept(a), kept(factors.lu), kept(factors.order)}, rule)};
}

}  // namespace tapewind
