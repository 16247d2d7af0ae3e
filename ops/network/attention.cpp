#include "tapewind/ops/attention.hpp"

#include <cmath>
#include <limits>

#include "ops/common/common.hpp"
#include "ops/common/precision.hpp"
#include "ops/linalg/matmul.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/linalg.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"
#include "tapewind/ops/softmax.hpp"

namespace tapewind {

using namespace detail;

namespace {

constexpr const char* attention_op = "scaled_dot_product_attention";
constexpr double unseen = -std::numeric_limits<double>::infinity();

// The shape of the scores.
Shape check_attention(const Value& query, const Value& key, const Value& value) {
  require_floating(attention_op, "query", query);
  require_alike(attention_op, "query", query, "key", key);
  require_alike(attention_op, "query", query, "value", value);
  const auto with_last_two = [](Shape shape, int64_t rows, int64_t columns) {
    shape[shape.size() - 2] = rows;
    shape.back() = columns;
    return shape;
  };
  if (query.rank() >= 2 && key.rank() >= 2 && value.rank() >= 2) {
    const int64_t keys = key.shape()[key.rank() - 2];
    const auto scores = broadcast(with_last_two(query.shape(), query.shape()[query.rank() - 2], 1),
                                  with_last_two(key.shape(), 1, keys));
    if (query.shape().back() == key.shape().back() && value.shape()[value.rank() - 2] == keys &&
        scores && broadcast(*scores, with_last_two(value.shape(), 1, 1))) {
      return *scores;
    }
  }
  fail(
      "{}: query is {}, key {} and value {}, but they must be [..., queries, width], "
      "[..., keys, width] and [..., keys, any width]",
      attention_op, query.shape(), key.shape(), value.shape());
}

// What is added to the scores; undefined for nothing.
Tensor score_bias(const Tensor& query, const Shape& scores, const AttentionOptions& options) {
  Tensor bias = options.mask;
  if (bias.defined()) {
    const Value& mask = value_of(attention_op, bias);
    require_same_device(attention_op, "the mask", mask, "query", value_of(attention_op, query));
    if ((mask.dtype != DType::boolean && !is_floating(mask.dtype)) ||
        broadcast(mask.shape(), scores) != scores) {
      fail("{}: the mask is {} {}, but must be bool or floating point, and broadcast to {}",
           attention_op, mask.dtype, mask.shape(), scores);
    }
    if (mask.dtype == DType::boolean) bias = where(bias, 0, unseen);
    bias = bias.to(query.dtype());
  }
  if (!options.causal) return bias;
  const Tensor future = triu(full({query.size(-2), scores.back()}, unseen, options_of(query)),
                             std::min(options.query_offset, scores.back()) + 1);
  return bias.defined() ? bias + future : future;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (autocast_narrows(query, key, value)) {
    return scaled_dot_product_attention(narrowed(query), narrowed(key), narrowed(value), options);
  }
  if (options.grouped) {
    const auto repeated = [&](const Tensor& x) {
      if (query.ndim() < 3 || x.ndim() < 3 || x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
        fail("{}: the heads of {} do not divide those of query, {}", attention_op, x.shape(),
             query.shape());
      }
      return repeat_interleave(x, query.size(-3) / x.size(-3), -3);
    };
    AttentionOptions plain = options;
    plain.grouped = false;
    return scaled_dot_product_attention(query, repeated(key), repeated(value), plain);
  }
  const Shape shape = check_attention(value_of(attention_op, query), value_of(attention_op, key),
                                      value_of(attention_op, value));
  const auto times = is_half(query) ? matmul_of_widened : matmul;
  const auto steps = [&](const Tensor& queries, const Tensor& keys, const Tensor& values) {
    Tensor bias = score_bias(queries, shape, options);
    // The softmax of a row that is all unseen would be NaN: it sees everything, and is then
    // cleared.
    Tensor sees_nothing;
    if (options.mask.defined() || (options.causal && options.query_offset < 0)) {
      sees_nothing = all(eq(bias, unseen), -1, true);
      bias = where(sees_nothing, 0, bias);
    }
    const auto width = static_cast<double>(std::max<int64_t>(queries.size(-1), 1));
    Tensor weights =
        times(queries, transpose(keys, -2, -1)) * options.scale.value_or(1 / std::sqrt(width));
    if (bias.defined()) weights = weights + bias;
    weights = dropout(softmax(weights), options.dropout);
    const Tensor result = times(weights, values);
    return sees_nothing.defined() ? where(sees_nothing, 0, result) : result;
  };
  return in_float32(query.dtype(), steps, query, key, value);
}

}  // namespace tapewind
