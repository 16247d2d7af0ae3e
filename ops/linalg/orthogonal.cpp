// Factorisations with orthogonal factors, and least squares.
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

template <std::size_t Count>
using Factors = std::array<Tensor, Count>;

// Puts factors of a on the tape. Their rule reads them all, so each is kept as an input too, and is
// put on the tape anew if the backward pass is recorded.
template <auto Gradient, std::size_t Count>
Factors<Count> record_factors(const char* op, const Tensor& a, const Factors<Count>& factors) {
  Factors<Count> results;
  std::array<Use, Count + 1> inputs{kept(a)};
  for (std::size_t i = 0; i < Count; ++i) {
    results[i] = factors[i].detach();
    inputs[i + 1] = kept(factors[i]);
  }
  record_all(op, results, inputs, [op](Backward& step) {
    Factors<Count> saved;
    for (std::size_t i = 0; i < Count; ++i) saved[i] = step.input(i + 1);
    return Gradient(step, recording ? record_factors<Gradient>(op, step.input(0), saved) : saved);
  });
  return results;
}

// Either may be undefined, for zero.
Tensor plus(const Tensor& a, const Tensor& b) {
  if (!a.defined()) return b;
  return b.defined() ? a + b : a;
}

Tensor skew(const Tensor& x) { return x - x.mT(); }

// Divides element [i, j] by row[j] + column[i], and zeroes the diagonal.
Tensor over_sums(const Tensor& x, const Tensor& row, const Tensor& column) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return x / where(on_diagonal(x), infinity, unsqueeze(row, -2) + unsqueeze(column, -1));
}

// left * (a matrix plus a diagonal), of which one may be undefined.
Tensor times_sum(const Tensor& left, const Tensor& matrix, const Tensor& diagonal) {
  if (!matrix.defined()) return left * unsqueeze(diagonal, -2);
  return times(left, diagonal.defined() ? matrix + diag_embed(diagonal) : matrix);
}

Tensor qr_gradient(const Backward& step, const Factors<2>& factors) {
  const auto& [q, r] = factors;
  const Tensor& for_q = step.grad(0);
  const Tensor& for_r = step.grad(1);
  const Tensor m = plus(for_r.defined() ? times(r, for_r.mT()) : Tensor(),
                        for_q.defined() ? -times(for_q.mT(), q) : Tensor());
  const int64_t rows = q.size(-2);
  const int64_t columns = r.size(-1);
  if (rows >= columns) return solve_upper(r, plus(times(q, mirror_lower(m)), for_q).mT()).mT();
  const Tensor square = solve_upper(slice(r, -1, 0, rows), times(q, tril(skew(m))).mT()).mT();
  return plus(pad(square, {0, columns - rows}), for_r.defined() ? times(q, for_r) : Tensor());
}

Tensor eigh_gradient(const Backward& step, const Factors<2>& factors) {
  const auto& [values, vectors] = factors;
  Tensor turns;
  if (step.grad(1).defined()) {
    turns = over_sums(skew(times(vectors.mT(), step.grad(1))) / 2, values, -values);
  }
  return times(times_sum(vectors, turns, step.grad(0)), vectors.mT());
}

// Of a matrix that is not wide. Sums and differences of values divide apart, since their products
// could leave the type's range.
Tensor svd_gradient(const Backward& step, const Factors<3>& factors) {
  const auto& [u, s, v] = factors;
  const Tensor& for_u = step.grad(0);
  const Tensor& for_v = step.grad(2);
  const Tensor within_u = for_u.defined() ? times(u.mT(), for_u) : Tensor();
  Tensor turns;
  if (for_u.defined() || for_v.defined()) {
    const Tensor of_u = for_u.defined() ? skew(within_u) : Tensor();
    const Tensor of_v = for_v.defined() ? skew(times(v.mT(), for_v)) : Tensor();
    turns = (over_sums(plus(of_u, of_v), s, -s) +
             over_sums(plus(of_u, of_v.defined() ? -of_v : of_v), s, s)) /
            2;
  }
  Tensor left = times_sum(u, turns, step.grad(1));
  if (for_u.defined() && u.size(-2) > u.size(-1)) {
    left = left + (for_u - times(u, within_u)) / unsqueeze(s, -2);
  }
  return times(left, v.mT());
}

bool is_wide(const Tensor& a) { return a.size(-2) < a.size(-1); }

// u, s and v, off the tape, of a matrix that is not wide.
Factors<3> tall_svd(const Value& a) {
  const Shape batch = batch_of(a.shape());
  const int64_t n = a.shape().back();
  const Stacked s(batch, {n}, a);
  const Stacked right(batch, {n, n}, a);
  const Stacked left(batch, {n, a.shape()[a.rank() - 2]}, a);
  factorise(Svd{}, a, s, right, left);
  return {left.tensor.mT(), s.tensor, right.tensor.mT()};
}

// The pseudo-inverse is left * right. Both are off the tape.
struct InverseFactors {
  Tensor left, right;
};

InverseFactors inverse_factors(const Tensor& a) {
  auto [u, s, v] = tall_svd(value_of("pinv", is_wide(a) ? a.detach().mT() : a));
  if (is_wide(a)) std::swap(u, v);
  const double epsilon = a.dtype() == DType::float32 ? std::numeric_limits<float>::epsilon()
                                                     : std::numeric_limits<double>::epsilon();
  const auto divide = [](Term x, Term value, Term greatest, Term share) {
    return where(value <= greatest * share, 0, x / value);
  };
  const Tensor values = unsqueeze(s, -2);
  const double share = epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1)));
  return {mapped(divide, a.dtype(), v.shape(), a.dtype(), a.device(),
                 {input_of(v), input_of(values), input_of(slice(values, -1, 0, 1)), share})[0],
          u.mT()};
}

// Of a matrix that is not wide, whose longer side is never squared.
Tensor pinv_gradient(const Tensor& a, const Tensor& p, const Tensor& gradient) {
  const Tensor inner = times(gradient, p.mT());
  const Tensor outside = times(gradient.mT(), times(p, p.mT()));
  const Tensor unseen = inner.mT() - times(inner.mT(), times(p, a));
  return times(p.mT(), unseen - inner) + outside - times(a, times(p, outside));
}

Tensor pseudo_inverse_by(const InverseFactors& factors, const Tensor& a) {
  const auto rule = [](Backward& step) {
    const Tensor given = step.input(0);
    if (!is_wide(given)) return pinv_gradient(given, step.result(), step.grad());
    return pinv_gradient(given.mT(), step.result().mT(), step.grad().mT()).mT();
  };
  return record("pinv", share(value_of("pinv", times(factors.left, factors.right))), {kept(a)},
                rule, KeepResult::yes);
}

void give_lstsq_gradients(Backward& step) {
  const Tensor a = step.input(0);
  const Tensor p = pseudo_inverse_by({step.input(2), step.input(3)}, a);
  const Tensor y = times(p.mT(), step.grad());
  if (step.needs(1)) step.give(1, y);
  if (!step.needs(0)) return;
  // p y is of the order of 1 / a^2, which is kept in range by a constant that cancels.
  const Tensor unit = a.numel() == 0 ? scalar(1, options_of(a))
                                     : clamp_min(amax(abs(a.detach()), {-2, -1}, true),
                                                 std::numeric_limits<float>::min());
  const Tensor x = step.result();
  const Tensor misses = step.input(1) - times(a, x);
  const Tensor unseen = step.grad() - times(a.mT(), y);
  step.give(0, times(cat({-y, misses / unit, times(p.mT(), x)}, -1),
                     cat({x, times(p, y * unit), unseen}, -1).mT()));
}

}  // namespace

linalg::Qr linalg::qr(const Tensor& a) {
  const Value& value = require_matrices("qr", "a", a);
  const Shape batch = batch_of(value.shape());
  const int64_t k = std::min(a.size(-2), a.size(-1));
  const Stacked q(batch, {a.size(-2), k}, value);
  const Stacked r(batch, {k, a.size(-1)}, value);
  factorise(detail::Qr{}, value, q, r);
  const Factors<2> results = record_factors<qr_gradient>("qr", a, Factors<2>{q.tensor, r.tensor});
  return {results[0], results[1]};
}

linalg::Eigh linalg::eigh(const Tensor& a) {
  const Value& value = require_squares("eigh", "a", a);
  const Shape batch = batch_of(value.shape());
  const Stacked values(batch, {a.size(-1)}, value);
  const Stacked rows(batch, {a.size(-1), a.size(-1)}, value);
  factorise(detail::Eigh{}, value, values, rows);
  const Factors<2> results =
      record_factors<eigh_gradient>("eigh", a, Factors<2>{values.tensor, rows.tensor.mT()});
  return {results[0], results[1]};
}

linalg::Svd linalg::svd(const Tensor& a) {
  require_matrices("svd", "a", a);
  const Tensor tall = is_wide(a) ? a.mT() : a;
  const auto [u, s, v] = record_factors<svd_gradient>("svd", tall, tall_svd(value_of("svd", tall)));
  return is_wide(a) ? Svd{v, s, u.mT()} : Svd{u, s, v.mT()};
}

Tensor linalg::pinv(const Tensor& a) {
  require_matrices("pinv", "a", a);
  return pseudo_inverse_by(inverse_factors(a), a);
}

// The factors are applied in turn. Their product would leave a residual as large as a's condition.
Tensor linalg::lstsq(const Tensor& a, const Tensor& b) {
  require_matrices("lstsq", "a", a);
  const RightHandSide side("lstsq", "a", a, b);
  const InverseFactors factors = inverse_factors(a);
  const Tensor x = times(factors.left, times(factors.right, side.columns().detach()));
  return side.restore(record(
      "lstsq", share(value_of("lstsq", x)),
      {kept(a), kept(side.columns()), kept(factors.left), kept(factors.right)},
      [](Backward& step) { give_lstsq_gradients(step); }, KeepResult::yes));
}

}  // namespace tapewind
