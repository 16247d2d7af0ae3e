#pragma once

#include <optional>

#include "tapewind/tensor.hpp"

namespace tapewind {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. If bool, true lets a query see a key; if floating point,
  /// it is added to the scores.
  Tensor mask{};
  double dropout = 0;             ///< Of the weights. It acts whenever it is above 0.
  bool causal = false;            ///< Query i sees keys 0 to i only. It combines with a mask.
  std::optional<double> scale{};  ///< Unset: 1 / sqrt(width).
  /// With `causal`, query i sees keys 0 to i + query_offset. Give it the length of a cache.
  int64_t query_offset = 0;
  /// Keys and values have fewer heads, on axis -3, each shared by a run of the queries' heads.
  bool grouped = false;
};

/// `softmax(scale * query keyᵀ) value`, for query [..., queries, width], key [..., keys, width] and
/// value [..., keys, any width], whose leading axes broadcast. The result is
/// [..., queries, value's width]. A query that sees no key gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace tapewind
