// Drawing classes by their weights.
#include "ops/creation/multinomial.hpp"

#include <bit>
#include <limits>

#include "ops/common/precision.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/no_grad.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/indexing.hpp"
#include "tapewind/ops/ordering.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

void check_weights(const Tensor& weights, int64_t count, bool replacement) {
  require_floating("multinomial", "weights", value_of("multinomial", weights));
  if (weights.ndim() < 1 || weights.ndim() > 2 || weights.size(-1) == 0) {
    fail("multinomial: weights is {}, but must be [classes] or [rows, classes]", weights.shape());
  }
  if (count < 1) fail("multinomial: count is {}, but must be at least 1", count);
  const Tensor all = make_tensor(of_all_members(value_of("multinomial", weights)));
  const Tensor usable = (all >= 0) * (all < std::numeric_limits<double>::infinity());
  const int64_t needed = replacement ? 1 : count;
  const std::vector<int64_t> counts =
      stack({sum(usable), sum(sum(all > 0, -1) < needed)}).to_vector<int64_t>();
  if (counts[0] != all.numel()) fail("multinomial: a weight is negative, infinite or NaN");
  if (counts[1] != 0) fail("multinomial: a row has fewer than {} weights above zero", needed);
}

// Each class waits an exponential time whose rate is its weight. The first to arrive is a fair
// draw, and the order of arrival a draw without replacement.
Tensor draw_by_race(const Tensor& weights, int64_t count) {
  const Tensor waits = abs(log1p(-rand_like(weights)));
  const Tensor log_speeds =
      where(weights > 0, log(weights) - log(waits), -std::numeric_limits<double>::infinity());
  return count == 1 ? unsqueeze(argmax(log_speeds, -1), -1) : topk(log_speeds, count).indices;
}

// Where each class ends, if they are laid end to end. Their lengths are whole numbers below 2^53,
// so the sums are exact in any order, and a class of weight 0 takes no room.
Tensor class_ends(const Tensor& weights) {
  const Tensor relative = weights.to(DType::float64) / amax(weights, -1, true);
  return cumsum(round(relative / sum(relative, -1, true) * 0x1p52), -1);
}

}  // namespace

// Throws points at those classes, and finds by bisection how many of them end before each.
Tensor detail::draw_with_replacement(const Tensor& weights, int64_t count) {
  const int64_t classes = weights.size(-1);
  Shape shape = weights.shape();
  shape.back() = count;
  const Tensor ends = class_ends(weights);
  const Tensor points = rand(shape, options_of(ends)) * slice(ends, -1, -1, classes);
  Tensor passed = zeros(shape, {DType::int64, weights.device()});
  for (auto leap = std::bit_floor(static_cast<std::uint64_t>(classes - 1)); leap > 0; leap /= 2) {
    const Tensor further = minimum(passed + leap, classes - 1);
    passed = where(gather(ends, -1, further - 1) <= points, further, passed);
  }
  return passed;
}

Tensor multinomial(const Tensor& weights, int64_t count, bool replacement) {
  if (is_half(weights)) return multinomial(widened(weights), count, replacement);
  const NoGrad no_grad;
  check_weights(weights, count, replacement);
  return replacement ? draw_with_replacement(weights, count) : draw_by_race(weights, count);
}

}  // namespace tapewind
