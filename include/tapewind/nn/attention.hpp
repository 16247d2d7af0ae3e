#pragma once

#include "tapewind/nn/layers.hpp"

namespace tapewind::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;        ///< Of the attention weights, in training mode.
  bool bias = true;          ///< Of all four projections.
  bool batch_first = false;  ///< Sequences are [batch, steps, width], not [steps, batch, width].
};

/// As in PyTorch's layer, and unlike in `scaled_dot_product_attention`, true *hides* a key. A
/// floating-point mask is added to the scores.
struct AttentionMasks {
  Tensor attn_mask{};         ///< [queries, keys], or [batch * heads, queries, keys]
  Tensor key_padding_mask{};  ///< [batch, keys]
  bool causal = false;        ///< Query i sees keys 0 to i only, with or without masks.
};

/// Sequences are [steps, batch, width]; one of [steps, width] is a batch of one. Key and value have
/// as many steps as each other. The result is shaped like the query.
struct MultiheadAttention : Module {
  /// `heads` must divide `width`.
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options = {});

  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {}) const;
  /// Of a sequence to itself, with one product for all three projections.
  Tensor operator()(const Tensor& x, const AttentionMasks& masks = {}) const;
  void visit(Visitor& visitor) override;

  Tensor in_proj_weight;  ///< [3 * width, width]: for queries, keys and values
  Tensor in_proj_bias;    ///< [3 * width], or undefined
  Linear out_proj;
  int64_t heads;
  MultiheadAttentionOptions options;
};

}  // namespace tapewind::nn
