#include <cmath>

#include "tests/ops/real_sizes/compare.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(LongAttention, all_places());

Tensor attention_by_hand(const Tensors& in, const AttentionOptions& options) {
  const auto repeated = [&](const Tensor& x) {
    return repeat_interleave(x, in[0].size(1) / x.size(1), 1);
  };
  Tensor scores = matmul(in[0], transpose(repeated(in[1]), -2, -1)) / std::sqrt(in[0].size(-1));
  Tensor seen = ones({scores.size(-2), scores.size(-1)});
  if (options.causal) seen = tril(seen, options.query_offset);
  if (const Tensor& mask = options.mask; mask.defined()) {
    mask.dtype() == DType::boolean ? seen = seen* mask : scores = scores + mask;
  }
  const Tensor weights = softmax(where(seen > 0, scores, -1e30)) * seen;
  return matmul(dropout(weights, options.dropout), repeated(in[2]));
}

struct Sizes {
  int64_t heads, shared_heads, queries, keys, width, value_width = width;
};

void expect_attention(Sizes sizes, AttentionOptions options, DType dtype, Device device) {
  options.grouped = sizes.shared_heads < sizes.heads;
  const auto op = [=](const Tensors& in) mutable {
    if (options.mask.defined()) options.mask = options.mask.to(device);
    return scaled_dot_product_attention(in[0], in[1], in[2], options);
  };
  expect_as_defined(
      op, [&](const Tensors& in) { return attention_by_hand(in, options); },
      {randn({2, sizes.heads, sizes.queries, sizes.width}),
       randn({2, sizes.shared_heads, sizes.keys, sizes.width}),
       randn({2, sizes.shared_heads, sizes.keys, sizes.value_width})},
      dtype, device);
}

TEST_P(LongAttention, TakesEveryOption) {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    expect_attention({2, 2, 300, 300, 64}, {.causal = true}, dtype, device());
    expect_attention({4, 2, 70, 201, 64}, {.causal = true, .query_offset = 131}, dtype, device());
    expect_attention({2, 1, 150, 90, 64}, {.causal = true, .query_offset = -100}, dtype, device());
    expect_attention({3, 3, 1, 333, 64}, {.causal = true, .query_offset = 200}, dtype, device());
    expect_attention({2, 1, 130, 133, 32}, {.dropout = 0.3}, dtype, device());
    expect_attention({2, 2, 100, 140, 32}, {.mask = rand({2, 1, 100, 140}) < 0.03}, dtype,
                     device());
    expect_attention({2, 2, 100, 140, 32}, {.mask = randn({140}), .causal = true}, dtype, device());
  }
}

TEST_P(LongAttention, TakesHeadsOfAnyWidth) {
  expect_attention({1, 1, 80, 90, 13, 70}, {}, DType::float64, device());
  expect_attention({1, 1, 80, 90, 128}, {}, DType::float32, device());
  expect_attention({1, 1, 80, 90, 20, 7}, {}, DType::float16, device());
  expect_attention({1, 1, 140, 90, 128}, {}, DType::float16, device());
  expect_attention({1, 1, 80, 90, 256}, {}, DType::bfloat16, device());
  expect_attention({1, 1, 20, 30, 600}, {}, DType::float32, device());
}

TEST_P(LongAttention, DropsTheSameWeightsForHigherDerivatives) {
  const Tensor x = randn({2, 70, 8}, on_device(DType::float64)).set_requires_grad();
  const Tensor loss = sum(pow(scaled_dot_product_attention(x, x, x, {.dropout = 0.5}), 2));
  const Tensor by_kernel = grad(loss, {x}, {.retain_graph = true})[0];
  EXPECT_TRUE(matches(grad(loss, {x}, {.create_graph = true})[0], by_kernel, 1e-12));
}

TEST_P(LongAttention, NeedsMemoryInProportionToTheLength) {
  constexpr int64_t length = 8192;
  const Tensor x = randn({length, 8}, on_device()).set_requires_grad();
  synchronize(device());
  reset_peak_memory(device());
  const int64_t before = memory_usage(device()).in_use;
  sum(scaled_dot_product_attention(x, x, x, {.dropout = 0.1, .causal = true})).backward();
  EXPECT_TRUE(all(isfinite(x.grad())).item<bool>());
  const int64_t for_threads = int64_t{num_threads()} * 1024 * length;
  EXPECT_LT(memory_usage(device()).peak - before, 1024 * length + for_threads);
}

// A plan has attention write straight into the layouts that the projections read.
TEST_P(LongAttention, ServesATransformerBlock) {
  const auto block = [](auto attend) {
    return [attend](const Tensors& in) {
      const Tensor parts =
          reshape(linear(layer_norm(in[0], {64}, in[3]), in[1], in[2]), {3, 70, 3, 2, 32});
      Tensors heads;
      for (int64_t part = 0; part < 3; ++part)
        heads.push_back(transpose(select(parts, 2, part), 1, 2));
      return in[0] + tanh(flatten(transpose(attend(heads), 1, 2), 2));
    };
  };
  const AttentionOptions causal{.causal = true};
  expect_as_defined(block([&](const Tensors& in) {
                      return scaled_dot_product_attention(in[0], in[1], in[2], causal);
                    }),
                    block([&](const Tensors& in) { return attention_by_hand(in, causal); }),
                    {randn({3, 70, 64}), randn({192, 64}) / 8, randn({192}), rand({64})},
                    DType::float32, device());
}

}  // namespace
}  // namespace tapewind::test
