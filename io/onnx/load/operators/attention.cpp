// Attention, and the other operators that work on heads.
#include <cmath>

#include "io/onnx/load/call.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/ops/attention.hpp"
#include "tapewind/ops/linalg.hpp"
#include "tapewind/ops/softmax.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// [batch, length, heads * width] as [batch, heads, length, width].
Tensor split_heads(const Tensor& x, int64_t heads) {
  require_rank("an input", x, 3, 4);
  if (x.ndim() == 4) return x;
  const int64_t width = x.size(2) / within("the number of heads", heads, 1);
  return transpose(reshape(x, {x.size(0), x.size(1), heads, width}), 1, 2);
}

Tensor merged_heads(const Tensor& x, int64_t rank) {
  return rank == 4 ? x : flatten(transpose(x, 1, 2), 2);
}

// Each of x's heads, as often as it takes to make `heads` of them.
Tensor shared_among(const Tensor& x, int64_t heads) {
  return repeat_interleave(x, heads / within("the number of heads", x.size(1), 1), 1);
}

// What is added to the scores, or undefined for nothing. `is_causal` is left out unless asked for.
Tensor attention_bias(const Call& call, const Tensor& query, const Tensor& key, bool is_causal) {
  Tensor bias = call.optional(3);
  const auto hidden_unless = [&](const Tensor& is_seen) {
    return where(is_seen, 0, -infinity).to(key.dtype());
  };
  if (bias.defined()) {
    bias = bias.dtype() == DType::boolean ? hidden_unless(bias) : bias.to(key.dtype());
    bias = padded_along(bias, -1, 0, key.size(2) - bias.size(-1), -infinity);
  }
  const int64_t left = call.integer("left_window_size", -1);
  const int64_t right = is_causal ? 0 : call.integer("right_window_size", -1);
  if (left < 0 && right < 0 && !call.has(6)) return bias;

  const auto require = [&](const Tensor& is_seen) {
    bias = bias.defined() ? bias + hidden_unless(is_seen) : hidden_unless(is_seen);
  };
  const Tensor keys = positions_along(key.mT(), 3);
  Tensor queries = positions_along(query, 2) + (call.has(4) ? call[4].size(2) : 0);
  if (call.has(6)) {
    const Tensor lengths = laid_along(call[6], 0, 4);
    require(keys < lengths);
    if (!call.has(4)) queries = queries + lengths - query.size(2);
  }
  if (left >= 0) require(queries - keys <= left);
  if (right >= 0) require(keys - queries <= right);
  return bias;
}

// The long way, for a node that caps its scores or gives them as an output.
Tensor attend_by_stages(Call& call, const Tensor& query, const Tensor& key, const Tensor& value,
                        double scale) {
  const Tensor bias = attention_bias(call, query, key, call.flag("is_causal"));
  const double cap = call.real("softcap", 0);
  const int64_t stage =
      within("qk_matmul_output_mode", call.integer("qk_matmul_output_mode"), 0, 3);
  const Tensor scores = matmul(query, shared_among(key, query.size(1)).mT()) * scale;
  const Tensor capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Tensor masked = bias.defined() ? capped + bias : capped;
  const Tensor is_blind = all(eq(masked, -infinity), -1, true);
  const Tensor weights = where(is_blind, 0, softmax(where(is_blind, 0, masked)));
  call.give(3, Tensors{scores, capped, masked, weights}[stage].to(call[0].dtype()));
  return matmul(weights, shared_among(value, query.size(1))).to(call[0].dtype());
}

Tensor run_attention(Call& call) {
  const Tensor query = split_heads(call[0], call.integer("q_num_heads"));
  const auto with_past = [&](std::size_t input, std::size_t past) {
    const Tensor fresh = split_heads(call[input], call.integer("kv_num_heads"));
    Tensor all = call.has(past) ? cat({call[past], fresh}, 2) : fresh;
    call.give(input, all);
    return all;
  };
  const Tensor key = with_past(1, 4);
  const Tensor value = with_past(2, 5);
  const double scale = call.real("scale", 1 / std::sqrt(query.size(3)));
  if (call.wants(3) || call.real("softcap", 0) > 0) {
    return merged_heads(attend_by_stages(call, widened(query), widened(key), widened(value), scale),
                        call[0].ndim());
  }
  // With lengths, each example has a diagonal of its own.
  const bool is_causal = call.flag("is_causal");
  const AttentionOptions options{.mask = attention_bias(call, query, key, is_causal && call.has(6)),
                                 .causal = is_causal && !call.has(6),
                                 .scale = scale,
                                 .query_offset = call.has(4) ? call[4].size(2) : 0,
                                 .grouped = true};
  return merged_heads(scaled_dot_product_attention(query, key, value, options), call[0].ndim());
}

// Its inputs say which rule it follows: with a decay it is gated, and with a rate it is a delta
// rule.
Tensor run_linear_attention(Call& call) {
  const int64_t key_heads = call.integer("kv_num_heads");
  const int64_t heads = call.integer("v_num_heads") != 0 ? call.integer("v_num_heads") : key_heads;
  const auto input = [&](std::size_t index, int64_t count) {
    return split_heads(widened(call[index]), count);
  };
  const int64_t query_heads = std::max(call.integer("q_num_heads"), heads);
  const Tensor query = shared_among(input(0, call.integer("q_num_heads")), query_heads);
  const Tensor key = shared_among(input(1, key_heads), heads);
  const Tensor value = input(2, heads);
  const Tensor kept = call.has(4) ? exp(input(4, heads)) : Tensor();
  const Tensor rate = call.has(5) ? input(5, call[5].size(-1)) : Tensor();

  Tensor state = call.has(3)
                     ? widened(call[3])
                     : zeros({key.size(0), heads, key.size(3), value.size(3)}, options_of(key));
  Tensors outputs{zeros({key.size(0), query_heads, 0, value.size(3)}, options_of(key))};
  for (int64_t step = 0; step < query.size(2); ++step) {
    const auto now = [step](const Tensor& x) { return slice(x, 2, step, step + 1); };
    if (kept.defined()) state = state * now(kept).mT();
    const Tensor news =
        rate.defined() ? now(rate) * (now(value) - matmul(now(key), state)) : now(value);
    state = state + now(key).mT() * news;
    outputs.push_back(matmul(now(query), shared_among(state, query_heads)));
  }
  call.give(1, state.to(call[call.has(3) ? 3 : 0].dtype()));
  const double scale =
      call.real("scale", 0) != 0 ? call.real("scale", 0) : 1 / std::sqrt(key.size(3));
  return merged_heads(cat(outputs, 2) * scale, 3).to(call[0].dtype());
}

Tensor run_rotary_embedding(Call& call) {
  const Tensor x = split_heads(call[0], call.integer("num_heads"));
  const int64_t asked = within("rotary_embedding_dim", call.integer("rotary_embedding_dim"), 0);
  const int64_t width = asked != 0 ? asked : x.size(3);
  const auto factors = [&](const Tensor& cache) {
    return unsqueeze(call.has(3) ? embedding(call[3], cache) : cache, 1);
  };
  const Tensor cosines = factors(call[1]);
  const Tensor sines = factors(call[2]);
  const bool alternates = call.flag("interleaved");
  const Tensor a = alternates ? slice(x, 3, 0, width, 2) : slice(x, 3, 0, width / 2);
  const Tensor b = alternates ? slice(x, 3, 1, width, 2) : slice(x, 3, width / 2, width);
  const Tensor turned =
      stack({cosines * a - sines * b, sines * a + cosines * b}, alternates ? 4 : 3);
  return merged_heads(cat({flatten(turned, 3), slice(x, 3, width, to_the_end)}, 3), call[0].ndim());
}

constexpr Operator attention_table[] = {
    {"Attention", "xxx|xxxx",
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision",
     run_attention},
    {"RotaryEmbedding", "xxx|x", "interleaved num_heads rotary_embedding_dim",
     run_rotary_embedding},
    {"LinearAttention", "xxx|xxx",
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads", run_linear_attention},
};

}  // namespace

Operators attention_operators() { return attention_table; }

}  // namespace tapewind::detail::onnx::loading
