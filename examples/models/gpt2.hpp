// GPT-2, with the names and layouts of its published weights.
#pragma once

#include <tapewind/tapewind.hpp>
#include <utility>
#include <vector>

namespace example {

namespace tw = tapewind;

struct Gpt2Options {
  int64_t vocabulary, positions, width, heads, layers;
  double eps = 1e-5;
  double embedding_dropout = 0, attention_dropout = 0, residual_dropout = 0;
};

// A linear layer that keeps its weight as [in, out].
struct Projection : tw::nn::Linear {
  Projection(int64_t in, int64_t out) : Linear(in, out) {
    weight = tw::transpose(weight, 0, 1).detach();
    weight.set_requires_grad(true);
  }
  tw::Tensor operator()(const tw::Tensor& x) const {
    return tw::linear(x, tw::transpose(weight, 0, 1), bias);
  }
};

// One layer's keys and values for the tokens so far, in tensors [1, heads, room, width of a head].
struct KeyValueCache {
  // Takes those of further tokens, and gives those of all.
  std::pair<tw::Tensor, tw::Tensor> extend(const tw::Tensor& key, const tw::Tensor& value) {
    const int64_t start = std::exchange(length, length + key.size(2));
    keys = tw::slice_scatter(std::move(keys), key, 2, start, length);
    values = tw::slice_scatter(std::move(values), value, 2, start, length);
    return {tw::slice(keys, 2, 0, length), tw::slice(values, 2, 0, length)};
  }

  tw::Tensor keys, values;
  int64_t length = 0;
};

struct Gpt2Block : tw::nn::Module {
  tw::nn::LayerNorm attention_norm, mlp_norm;
  Projection attention_in, attention_out, mlp_in, mlp_out;
  tw::nn::Dropout dropout;
  int64_t heads;
  double attention_dropout;

  explicit Gpt2Block(const Gpt2Options& options)
      : attention_norm(options.width, {.eps = options.eps}),
        mlp_norm(options.width, {.eps = options.eps}),
        attention_in(options.width, 3 * options.width),
        attention_out(options.width, options.width),
        mlp_in(options.width, 4 * options.width),
        mlp_out(4 * options.width, options.width),
        dropout(options.residual_dropout),
        heads(options.heads),
        attention_dropout(options.attention_dropout) {}

  tw::Tensor attend(const tw::Tensor& x, KeyValueCache* cache) const {
    const tw::Tensor parts = tw::permute(
        tw::reshape(attention_in(x), {x.size(0), x.size(1), 3, heads, -1}), {2, 0, 3, 1, 4});
    const int64_t seen = cache != nullptr ? cache->length : 0;
    const auto [keys, values] =
        cache != nullptr ? cache->extend(parts[1], parts[2]) : std::pair(parts[1], parts[2]);
    const tw::Tensor mixed = tw::scaled_dot_product_attention(
        parts[0], keys, values,
        {.dropout = training() ? attention_dropout : 0, .causal = true, .query_offset = seen});
    return attention_out(tw::flatten(tw::transpose(mixed, 1, 2), 2));
  }

  tw::Tensor operator()(const tw::Tensor& x, KeyValueCache* cache) const {
    const tw::Tensor informed = x + dropout(attend(attention_norm(x), cache));
    return informed + dropout(mlp_out(tw::gelu_tanh(mlp_in(mlp_norm(informed)))));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("ln_1", attention_norm);
    visitor("attn.c_attn", attention_in);
    visitor("attn.c_proj", attention_out);
    visitor("ln_2", mlp_norm);
    visitor("mlp.c_fc", mlp_in);
    visitor("mlp.c_proj", mlp_out);
    visitor("dropout", dropout);
  }
};

struct Gpt2 : tw::nn::Module {
  using Cache = std::vector<KeyValueCache>;

  tw::nn::Embedding tokens, positions;
  tw::nn::Dropout dropout;
  std::vector<Gpt2Block> blocks;
  tw::nn::LayerNorm norm;
  Gpt2Options options;

  explicit Gpt2(const Gpt2Options& options)
      : tokens(options.vocabulary, options.width),
        positions(options.positions, options.width),
        dropout(options.embedding_dropout),
        norm(options.width, {.eps = options.eps}),
        options(options) {
    while (std::ssize(blocks) < options.layers) blocks.emplace_back(options);
  }

  // For one text of up to `room` tokens.
  Cache empty_cache(int64_t room) const {
    const tw::Tensor blank = tw::zeros({1, options.heads, room, options.width / options.heads},
                                       {tokens.weight.dtype(), tokens.weight.device()});
    return Cache(blocks.size(), {blank, blank});
  }

  // Reads tokens [batch, steps], which follow any in the cache, and gives [batch, steps, width].
  tw::Tensor operator()(const tw::Tensor& text, Cache* cache = nullptr) const {
    const int64_t seen = cache != nullptr ? cache->front().length : 0;
    tw::Tensor x =
        dropout(tokens(text) + tw::slice(positions.weight, 0, seen, seen + text.size(1)));
    for (std::size_t i = 0; i < blocks.size(); ++i)
      x = blocks[i](x, cache != nullptr ? &(*cache)[i] : nullptr);
    return norm(x);
  }

  // For the token after each state. One table both embeds the tokens and scores them.
  tw::Tensor logits(const tw::Tensor& states) const { return tw::linear(states, tokens.weight); }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("wte", tokens);
    visitor("wpe", positions);
    visitor("dropout", dropout);
    visitor("h", blocks);
    visitor("ln_f", norm);
  }
};

}  // namespace example
