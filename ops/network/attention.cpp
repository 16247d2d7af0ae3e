#include "tapewind/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/common/draws.hpp"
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

int64_t heads_of(const Tensor& x) { return x.ndim() > 2 ? x.size(-3) : 1; }

Shape with_last_two(Shape shape, int64_t rows, int64_t columns) {
  shape[-2] = rows;
  shape[-1] = columns;
  return shape;
}

// Of keys or values, as it would be if each of the query's heads had its own.
Shape ungrouped_shape(const Tensor& x, const Tensor& query) {
  if (x.ndim() < 3 || query.ndim() < 3 || x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
    fail("{}: query is {}, so with `grouped` axis -3 of {} must divide its heads", attention_op,
         query.shape(), x.shape());
  }
  Shape shape = x.shape();
  shape[-3] = query.size(-3);
  return shape;
}

// The shape of the scores, with every leading axis of the result.
Shape check_attention(const Tensor& query, const Tensor& key, const Tensor& value, bool grouped) {
  const Value& queries = value_of(attention_op, query);
  require_floating(attention_op, "query", queries);
  require_alike(attention_op, "query", queries, "key", value_of(attention_op, key));
  require_alike(attention_op, "query", queries, "value", value_of(attention_op, value));
  const Shape keys = grouped ? ungrouped_shape(key, query) : key.shape();
  const Shape values = grouped ? ungrouped_shape(value, query) : value.shape();
  if (queries.rank() >= 2 && keys.size() >= 2 && values.size() >= 2 && query.size(-1) == keys[-1] &&
      values[-2] == keys[-2]) {
    std::optional<Shape> scores = with_last_two(query.shape(), query.size(-2), keys[-2]);
    for (const Shape& other : {keys, values}) {
      if (scores) scores = broadcast(*scores, with_last_two(other, 1, 1));
    }
    if (scores) return *scores;
  }
  fail(
      "{}: query is {}, key {} and value {}, but they must be [..., queries, width], "
      "[..., keys, width] and [..., keys, any width]",
      attention_op, query.shape(), key.shape(), value.shape());
}

void check_mask(const Value& mask, const Value& query, const Shape& scores) {
  require_same_device(attention_op, "the mask", mask, "query", query);
  if ((mask.dtype != DType::boolean && !is_floating(mask.dtype)) ||
      broadcast(mask.shape(), scores) != scores) {
    fail("{}: the mask is {} {}, but must be bool or floating point, and broadcast to {}",
         attention_op, mask.dtype, mask.shape(), scores);
  }
}

// An attention's options, checked, and its gradient rule.
struct Attending {
  Draw draw() const { return {seed, static_cast<std::uint64_t>(parameter)}; }

  // What is added to the scores; undefined for nothing.
  Tensor bias(const Tensor& query, int64_t keys, Tensor mask) const {
    if (mask.defined()) {
      mask = (mask.dtype() == DType::boolean ? where(mask, 0, unseen) : mask).to(query.dtype());
    }
    if (!causal) return mask;
    const Tensor future = triu(full({query.size(-2), keys}, unseen, options_of(query)), offset + 1);
    return mask.defined() ? mask + future : future;
  }

  // The definition. Keys and values may have fewer heads than the query.
  Tensor composed(const Tensor& query, const Tensor& key, const Tensor& value,
                  const Tensor& mask) const {
    const auto times = is_half(query) ? matmul_of_widened : matmul;
    const auto for_each_head = [&](const Tensor& x) {
      const bool is_shared = heads_of(x) > 1 && heads_of(x) < heads_of(query);
      return is_shared ? repeat_interleave(x, heads_of(query) / heads_of(x), -3) : x;
    };
    const auto steps = [&](const Tensor& queries, const Tensor& keys, const Tensor& values) {
      Tensor added = bias(queries, keys.size(-2), mask);
      // The softmax of a row that is all unseen would be NaN: it sees everything, and is then
      // cleared.
      Tensor sees_nothing;
      if (mask.defined() || (causal && offset < 0)) {
        sees_nothing = all(eq(added, unseen), -1, true);
        added = where(sees_nothing, 0, added);
      }
      Tensor weights = times(queries, transpose(for_each_head(keys), -2, -1)) * scale;
      weights = softmax(added.defined() ? weights + added : weights);
      if (dropout > 0) weights = dropped_out(weights, dropout, draw());
      const Tensor result = times(weights, for_each_head(values));
      return sees_nothing.defined() ? where(sees_nothing, 0, result) : result;
    };
    return in_float32(query.dtype(), steps, query, key, value);
  }

  // The tensors are as the instruction takes them.
  Tensor by_kernel(const Tensor& query, const Tensor& key, const Tensor& value,
                   const Tensor& mask) const {
    const Value& queries = value_of(attention_op, query);
    const auto for_each_query = [&](int64_t width, DType dtype) {
      return new_value(with_last_two(queries.shape(), query.size(-2), width), dtype,
                       queries.device);
    };
    const ValueRef result = for_each_query(value.size(-1), queries.dtype);
    const ValueRef statistics = for_each_query(2, compute_type(queries.dtype));
    submit({kind(), statistics->dtype},
           std::array<Input, Attention::input_count>{queries, value_or_null(key),
                                                     value_or_null(value), value_or_null(mask),
                                                     scale, offset, dropout, seed, parameter},
           std::array{result.get(), statistics.get()});
    return record("attention", result,
                  {kept(query), kept(key), kept(value), kept(mask), kept(make_tensor(statistics))},
                  *this, KeepResult::yes);
  }

  void operator()(Backward& step) const {
    if (recording || (dropout > 0 && is_batching())) {
      return step.give_by([&](const std::vector<Tensor>& in) {
        std::optional<BatchScope> as_at_first;
        if (is_batching()) as_at_first.emplace().drawn.clear();
        return std::vector{composed(in[0], in[1], in[2], in[3])};
      });
    }
    const auto saved = [&](std::size_t input) -> const ValueRef& {
      return step.input_value(input);
    };
    const std::array gradients{new_value(*saved(0)->type), new_value(*saved(1)->type),
                               new_value(*saved(2)->type)};
    const Tensor grad = with_dense_rows(step.grad());
    submit({AttentionBackward{kind()}, saved(4)->dtype},
           std::array<Input, AttentionBackward::gradient + 1>{
               saved(0), saved(1), saved(2), saved(3), scale, offset, dropout, seed,
               Input::parameter(parameter), step.result_value(), saved(4), value_or_null(grad)},
           std::array{gradients[0].get(), gradients[1].get(), gradients[2].get()});
    for (std::size_t input = 0; input < gradients.size(); ++input) {
      if (step.needs(input)) step.give(input, make_tensor(gradients[input]));
    }
  }

  Attention kind() const { return {causal, dropout > 0}; }

  static Tensor with_dense_rows(const Tensor& x) {
    const Value& value = value_of(attention_op, x);
    if (value.shape().back() == 1 || value.layout.strides[value.rank() - 1] == 1) return x;
    return record("contiguous", contiguous(value), {x}, [](Backward& step) { return step.grad(); });
  }

  bool causal;
  int64_t offset;
  double scale;
  double dropout;
  std::uint64_t seed = 0;
  int64_t parameter = 0;  // The draws' stream, which is new in each step.
};

// x as [batch, heads, its last two axes], where the scores' other leading axes are the batch.
Tensor by_heads(const Tensor& x, Shape scores, int64_t heads) {
  if (scores.size() > 2) scores[-3] = heads;
  const Shape shape = with_last_two(scores, x.size(-2), x.size(-1));
  const Tensor whole = x.shape() == shape ? x : expand(x, shape);
  return shape.size() == 4 ? whole : reshape(whole, {-1, heads, x.size(-2), x.size(-1)});
}

Tensor attend_by_heads(const Attending& how, const Shape& scores, const Tensor& query,
                       const Tensor& key, const Tensor& value, const Tensor& mask) {
  const int64_t heads = scores.size() > 2 ? scores[-3] : 1;
  const int64_t shared = std::max(heads_of(key), heads_of(value));
  const auto arranged = [&](const Tensor& x, int64_t count) {
    return by_heads(Attending::with_dense_rows(x), scores, count);
  };
  const auto steps = [&](const Tensor& queries, const Tensor& keys, const Tensor& values) {
    const int64_t width = std::max(query.size(-1), value.size(-1));
    if (!value_of(attention_op, query)
             .buffer->backend()
             .attends(queries.dtype(), width, Layout(scores).numel)) {
      return how.composed(queries, keys, values, mask);
    }
    const Tensor result =
        how.by_kernel(arranged(queries, heads), arranged(keys, shared), arranged(values, shared),
                      mask.defined() ? by_heads(expand(mask, scores), scores, heads) : mask);
    const Shape shape = with_last_two(scores, scores[-2], value.size(-1));
    return shape.size() == 4 ? result : reshape(result, shape);
  };
  // A gradient that is summed over a broadcast axis is rounded after that.
  const auto is_summed = [&](const Tensor& x, int64_t count) {
    return has_edge(x) && x.numel() / (x.size(-2) * x.size(-1)) <
                              Layout(with_last_two(scores, 1, 1)).numel / heads * count;
  };
  const bool widens =
      recording && (is_summed(query, heads) || is_summed(key, shared) || is_summed(value, shared));
  return widens ? in_float32(query.dtype(), steps, query, key, value) : steps(query, key, value);
}

bool suits_kernels(const Tensor& query, const Tensor& key, const Tensor& value, const Shape& scores,
                   const Tensor& mask) {
  const int64_t fewer_heads = std::min(heads_of(key), heads_of(value));
  // A mask's gradient is as large as the scores.
  return !wants_definitions && !(recording && has_edge(mask)) && Layout(scores).numel != 0 &&
         query.numel() != 0 && value.numel() != 0 &&
         (fewer_heads == 1 || heads_of(key) == heads_of(value));
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (autocast_narrows(query, key, value)) {
    return scaled_dot_product_attention(narrowed(query), narrowed(key), narrowed(value), options);
  }
  const Shape scores = check_attention(query, key, value, options.grouped);
  const Tensor& mask = options.mask;
  if (mask.defined())
    check_mask(value_of(attention_op, mask), value_of(attention_op, query), scores);
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    fail("{}: dropout is {}, but must be from 0 to 1", attention_op, options.dropout);
  }
  const auto width = static_cast<double>(std::max<int64_t>(query.size(-1), 1));
  Attending how{.causal = options.causal,
                .offset = std::clamp(options.query_offset, -scores[-2], scores[-1]),
                .scale = options.scale.value_or(1 / std::sqrt(width)),
                .dropout = options.dropout};
  if (options.dropout > 0) {
    const Draw draw = Draw::next();
    how.seed = draw.seed;
    how.parameter = static_cast<int64_t>(draw.stream);
  }
  return suits_kernels(query, key, value, scores, mask) && !(options.dropout > 0 && is_batching())
             ? attend_by_heads(how, scores, query, key, value, mask)
             : how.composed(query, key, value, mask);
}

}  // namespace tapewind
