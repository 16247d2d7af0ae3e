#include <cmath>

#include "core/instructions/philox.hpp"
#include "ops/common/draws.hpp"
#include "ops/common/precision.hpp"
#include "ops/creation/factories.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"

namespace tapewind {

using namespace detail;

namespace {

Tensor draw_reals(const char* op, Random::Kind kind, const Shape& shape, TensorOptions options) {
  const ValueRef result = new_value(shape, options.dtype.value_or(DType::float32), options.device);
  if (!is_floating(result->dtype))
    fail("{}: {} is not floating point; see randint", op, result->dtype);
  const auto [seed, stream] = Draw::next();
  submit({Random{kind}, result->dtype}, {seed, stream}, result);
  return announced(op, make_leaf(result, options));
}

// Rounding would repeat some of the numbers that are drawn, and reach past the last.
void require_every_integer(const char* op, int64_t first, int64_t last, DType dtype) {
  require_representable(op, first, dtype);
  require_representable(op, last, dtype);
  if (!is_floating(dtype)) return;
  const int64_t limit = int64_t{1} << FloatFormat(dtype).digits;
  if (first >= -limit && last <= limit) return;
  fail("{}: {} cannot hold every integer from {} to {}; it has gaps past {}", op, dtype, first,
       last, limit);
}

Tensor masked_and_scaled(const Tensor& x, const Tensor& mask, double scale) {
  const Value& value = value_of("dropout", x);
  const Formula& body = formula([](Term a, Term stays, Term factor) { return a * stays * factor; });
  return record(
      "dropout", compute(map(body, value.dtype), {value, value_of("dropout", mask), scale}, value),
      {x, kept(mask)},
      [scale](Backward& step) { return masked_and_scaled(step.grad(), step.input(1), scale); });
}

}  // namespace

Tensor rand(const Shape& shape, TensorOptions options) {
  if (options.dtype && is_half(*options.dtype)) {
    // Rounding to the nearest would reach 1.
    const double grid = std::ldexp(1, FloatFormat(*options.dtype).digits);
    const Tensor drawn = floor(rand(shape, {.device = options.device}) * grid) / grid;
    return drawn.to(*options.dtype).set_requires_grad(options.requires_grad);
  }
  return draw_reals("rand", Random::Kind::uniform, shape, options);
}

Tensor randn(const Shape& shape, TensorOptions options) {
  return draw_reals("randn", Random::Kind::normal, shape, options);
}

Tensor rand_like(const Tensor& model) { return rand(model.shape(), options_of(model)); }
Tensor randn_like(const Tensor& model) { return randn(model.shape(), options_of(model)); }

Tensor randint(int64_t low, int64_t high, const Shape& shape, TensorOptions options) {
  if (low >= high) fail("randint: low is {}, but must be below high, which is {}", low, high);
  const DType dtype = options.dtype.value_or(DType::int64);
  require_every_integer("randint", low, high - 1, dtype);
  const auto [seed, stream] = Draw::next();
  const ValueRef drawn = compute({Random{Random::Kind::integer}, DType::int64},
                                 {seed, stream, low, high}, shape, DType::int64, options.device);
  return announced("randint", make_leaf(converted(*drawn, dtype), options));
}

Tensor randperm(int64_t count, TensorOptions options) {
  if (count < 0) fail("randperm: count is {}, but must not be negative", count);
  if (count > 0)
    require_every_integer("randperm", 0, count - 1, options.dtype.value_or(DType::int64));
  if (draws_for_members() || current_staging != nullptr) {
    const Tensor keys = rand({count}, {DType::float64, options.device});
    const ValueRef ranks =
        compute({Sort{}, DType::float64}, {input_of(keys)}, {count}, DType::int64, options.device);
    return announced("randperm",
                     make_leaf(converted(*ranks, options.dtype.value_or(DType::int64)), options));
  }
  const ValueRef order = new_value({count}, DType::int64, cpu());
  order->buffer->allocate();
  auto* positions = reinterpret_cast<int64_t*>(order->data());
  const auto [seed, stream] = Draw::next();
  for (int64_t next = 0; next < count; ++next) {
    std::array<int64_t, 2> places{};
    philox::integers<int64_t>(philox::block(seed, stream, next), 0, next + 1, places.data());
    positions[next] = next;
    std::swap(positions[next], positions[places[0]]);
  }
  return tensor(std::span(positions, static_cast<std::size_t>(count)), {count}, options);
}

Tensor dropout(const Tensor& x, double p, bool training) {
  const Value& value = value_of("dropout", x);
  if (!(p >= 0 && p <= 1)) fail("dropout: p is {}, but must be from 0 to 1", p);
  if (!training || p == 0) return x.to(value.dtype);
  require_floating("dropout", "x", value);
  return dropped_out(x, p, Draw::next());
}

// Draws are float32 whatever x is, so that a seed drops the same elements in every type.
Tensor detail::dropped_out(const Tensor& x, double p, Draw draw) {
  const ValueRef stays = compute({Random{Random::Kind::bernoulli}}, {draw.seed, draw.stream, p},
                                 x.shape(), DType::boolean, x.device());
  return masked_and_scaled(x, make_tensor(stays), p < 1 ? 1 / (1 - p) : 0.0);
}

}  // namespace tapewind
