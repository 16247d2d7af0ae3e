#pragma once

#include <functional>
#include <tapewind/tapewind.hpp>
#include <vector>

namespace example {

namespace tw = tapewind;

struct GptOptions {
  int64_t layers = 4;
  int64_t width = 128;
  int64_t heads = 4;
  int64_t context = 64;
  bool recompute = false;
};

struct TransformerBlock : tw::nn::Module {
  tw::nn::LayerNorm attention_norm, mlp_norm;
  tw::nn::MultiheadAttention attention;
  tw::nn::Sequential mlp;

  TransformerBlock(int64_t width, int64_t heads)
      : attention_norm(width),
        mlp_norm(width),
        attention(width, heads, {.batch_first = true}),
        mlp(tw::nn::Linear(width, 4 * width), tw::nn::GELU(), tw::nn::Linear(4 * width, width)) {}

  tw::Tensor operator()(const tw::Tensor& x) const {
    const tw::Tensor informed = x + attention(attention_norm(x), {.causal = true});
    return informed + mlp(mlp_norm(informed));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("attention_norm", attention_norm);
    visitor("attention", attention);
    visitor("mlp_norm", mlp_norm);
    visitor("mlp", mlp);
  }
};

struct Gpt : tw::nn::Module {
  tw::nn::Embedding symbols, positions;
  std::vector<TransformerBlock> blocks;
  tw::nn::LayerNorm norm;
  bool recompute;

  Gpt(int64_t alphabet, const GptOptions& options)
      : symbols(alphabet, options.width),
        positions(options.context, options.width),
        norm(options.width),
        recompute(options.recompute) {
    for (tw::nn::Embedding* table : {&symbols, &positions})
      tw::nn::init::normal(table->weight, 0, 0.1);
    while (std::ssize(blocks) < options.layers) blocks.emplace_back(options.width, options.heads);
  }

  // Reads symbols [batch, steps] and gives logits [batch × steps, alphabet] for those that follow.
  // One table both embeds the symbols and scores them.
  tw::Tensor operator()(const tw::Tensor& text) const {
    tw::Tensor x = symbols(text) + tw::slice(positions.weight, 0, 0, text.size(1));
    for (const TransformerBlock& block : blocks)
      x = recompute ? tw::checkpoint(std::cref(block), x) : block(x);
    return tw::linear(tw::flatten(norm(x), 0, 1), symbols.weight);
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("symbols", symbols);
    visitor("positions", positions);
    visitor("blocks", blocks);
    visitor("norm", norm);
  }
};

}  // namespace example
