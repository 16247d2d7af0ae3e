#include "ops.hpp"

namespace bench {
namespace {

using namespace tapewind;

Tensor doubled(const Tensor& x, Interpolation mode) {
  return interpolate(x, {2 * x.size(2), 2 * x.size(3)}, {mode});
}

Tensor attend(const std::vector<Tensor>& in, const AttentionOptions& options) {
  return scaled_dot_product_attention(in[0], in[1], in[2], options);
}

}  // namespace

const std::map<std::string, Call>& swept_ops() {
  // clang-format off
  static const std::map<std::string, Call> ops{
      UNARY(abs), UNARY(sign), UNARY(relu), UNARY(floor),
      UNARY(round), UNARY(exp), UNARY(log), UNARY(expm1),
      UNARY(log1p), UNARY(sqrt), UNARY(rsqrt), UNARY(sin),
      UNARY(cos), UNARY(tanh), UNARY(sigmoid), UNARY(erf),
      UNARY(gelu), UNARY(gelu_tanh), UNARY(leaky_relu), UNARY(elu),
      UNARY(silu), UNARY(softplus), UNARY(log_sigmoid), UNARY(relu6),
      UNARY(hardsigmoid), UNARY(hardswish), UNARY(isnan), UNARY(isinf),
      UNARY(isfinite), UNARY(logical_not), UNARY(sum), UNARY(mean),
      UNARY(max), UNARY(min), UNARY(prod), UNARY(var),
      UNARY(norm), UNARY(nonzero), UNARY(softmax), UNARY(log_softmax),
      UNARY(tril), UNARY(triu),
      BINARY(pow), BINARY(maximum), BINARY(minimum), BINARY(atan2),
      BINARY(eq), BINARY(logical_and), BINARY(logical_or), BINARY(logical_xor),
      BINARY(matmul), BINARY(mse_loss), BINARY(l1_loss), BINARY(huber_loss),
      BINARY(kl_div), BINARY(cross_entropy), BINARY(nll_loss),
      // clang-format on
      OP(negate, -in[0]),
      OP(square, pow(in[0], 2)),
      OP(cube, pow(in[0], 3)),
      OP(power, pow(in[0], 1.7)),
      OP(clamp, clamp(in[0], -0.5, 1)),
      OP(dropout, dropout(in[0], 0.1)),
      OP(to_float16, in[0].to(DType::float16)),
      OP(add, in[0] + in[1]),
      OP(subtract, in[0] - in[1]),
      OP(multiply, in[0] * in[1]),
      OP(divide, in[0] / in[1]),
      OP(less, in[0] < in[1]),
      OP(where, where(in[2], in[0], in[1])),
      OP(masked_fill, masked_fill(in[0], in[1], 5)),
      OP(bce, binary_cross_entropy_with_logits(in[0], in[1])),
      OP(cross_entropy_smoothed, cross_entropy(in[0], in[1], {.label_smoothing = 0.1})),
      OP(sum_rows, sum(in[0], -1)),
      OP(sum_columns, sum(in[0], 0)),
      OP(amax, amax(in[0], -1)),
      OP(amin, amin(in[0], 0)),
      OP(argmax, argmax(in[0], -1)),
      OP(argmin, argmin(in[0], 0)),
      OP(any, any(in[0], -1)),
      OP(all, all(in[0], 0)),
      OP(std, tapewind::std(in[0], -1)),
      OP(norm_1, norm(in[0], -1, {.p = 1})),
      OP(normalize, normalize(in[0])),
      OP(logsumexp, logsumexp(in[0], -1)),
      OP(cumsum, cumsum(in[0], -1)),
      OP(cumsum_columns, cumsum(in[0], 0)),
      OP(softmax_columns, softmax(in[0], 0)),
      OP(sort, sort(in[0]).values),
      OP(topk, topk(in[0], 3).values),
      OP(flatten, flatten(in[0])),
      OP(slice_scatter, slice_scatter(in[0], in[1], -1, 1, 2)),
      OP(cat, cat(in, -1)),
      OP(stack, stack(in, -1)),
      OP(tile, tile(in[0], {1, 2})),
      OP(repeat_interleave, repeat_interleave(in[0], 2, -1)),
      OP(flip, flip(in[0], -1)),
      OP(pad, pad(in[0], {1, 2})),
      OP(pad_reflect, pad(in[0], {1, 2}, {PadMode::reflect})),
      OP(gather, gather(in[0], -1, in[1])),
      OP(index_select, index_select(in[0], -1, in[1])),
      OP(embedding, embedding(in[1], in[0])),
      OP(one_hot, one_hot(in[0], 16)),
      OP(scatter, scatter(in[0], -1, in[1], in[2])),
      OP(scatter_add, scatter_add(in[0], -1, in[1], in[2])),
      OP(index_add, index_add(in[0], 0, in[1], in[2])),
      OP(linear, linear(in[0], in[1], in[2])),
      OP(einsum, einsum("bij,bkj->bik", in)),
      OP(layer_norm, layer_norm(in[0], in[1].shape(), in[1], in[2])),
      OP(rms_norm, rms_norm(in[0], in[1].shape(), in[1])),
      OP(group_norm, group_norm(in[0], 8, in[1], in[2])),
      OP(batch_norm, batch_norm(in[0], {}, {}, in[1], in[2], {.training = true})),
      OP(batch_norm_eval, batch_norm(in[0], in[3], in[3], in[1], in[2])),
      OP(conv1d, conv1d(in[0], in[1], in[2])),
      OP(conv2d, conv2d(in[0], in[1], in[2],
                        {.padding = in[1].size(2) / 2, .groups = in[0].size(1) / in[1].size(1)})),
      OP(conv2d_strided,
         conv2d(
             in[0], in[1], in[2],
             {.stride = 2, .padding = in[1].size(2) / 2, .groups = in[0].size(1) / in[1].size(1)})),
      OP(conv_transpose2d, conv_transpose2d(in[0], in[1], {}, {.stride = 2, .padding = 1})),
      OP(max_pool2d, max_pool2d(in[0], 2)),
      OP(max_pool2d_overlapping, max_pool2d(in[0], 3, {2, 1})),
      OP(avg_pool2d, avg_pool2d(in[0], 2)),
      OP(avg_pool2d_overlapping, avg_pool2d(in[0], 3, {2, 1})),
      OP(adaptive_avg_pool2d, adaptive_avg_pool2d(in[0], 3)),
      OP(global_avg_pool2d, adaptive_avg_pool2d(in[0], 1)),
      OP(interpolate, doubled(in[0], Interpolation::nearest)),
      OP(interpolate_bilinear, doubled(in[0], Interpolation::bilinear)),
      OP(interpolate_bicubic, doubled(in[0], Interpolation::bicubic)),
      OP(attention, attend(in, {.grouped = true})),
      OP(attention_causal, attend(in, {.causal = true, .grouped = true})),
      OP(attention_dropout, attend(in, {.dropout = 0.1, .causal = true})),
      OP(attention_masked, attend(in, {.mask = in[3]})),
      OP(cholesky, linalg::cholesky(in[0])),
      OP(cholesky_solve, linalg::cholesky_solve(in[1], in[0])),
      OP(solve, linalg::solve(in[0], in[1])),
      OP(solve_triangular, linalg::solve_triangular(in[0], in[1])),
      OP(lstsq, linalg::lstsq(in[0], in[1])),
      OP(inv, linalg::inv(in[0])),
      OP(pinv, linalg::pinv(in[0])),
      OP(det, linalg::det(in[0])),
      OP(slogdet, linalg::slogdet(in[0]).logabsdet),
      OP(matrix_exp, linalg::matrix_exp(in[0])),
      OP(eigh, linalg::eigh(in[0]).vectors),
      OP(qr, linalg::qr(in[0]).q),
      OP(svd, linalg::svd(in[0]).u),
      OP(rand, rand_like(in[0])),
      OP(randn, randn_like(in[0])),
  };
  return ops;
}

}  // namespace bench
