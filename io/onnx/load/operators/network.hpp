// What operators share with the subgraphs that spell them out.
#pragma once

#include "io/onnx/load/call.hpp"

namespace tapewind::detail::onnx::loading {

// `matmul`, for integers too.
Tensor product(const Tensor& a, const Tensor& b);
// x times weight, plus bias. Both broadcast, and may be undefined.
Tensor affine(const Tensor& x, const Tensor& weight, const Tensor& bias);
// Over the axes from `axis` on, and then `affine`.
Tensor layer_normalized(const Tensor& x, int64_t axis, const Tensor& weight, const Tensor& bias,
                        double eps);

// These two go by the node's attributes and operator set.
int64_t softmax_axis(const Call& call, const Tensor& x);
Tensor softmax_of(const Call& call, const Tensor& x);

}  // namespace tapewind::detail::onnx::loading
