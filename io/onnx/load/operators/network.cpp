// Products, normalisations and losses.
#include "io/onnx/load/operators/network.hpp"

#include "ops/common/precision.hpp"
#include "tapewind/linalg.hpp"
#include "tapewind/ops/linalg.hpp"
#include "tapewind/ops/loss.hpp"
#include "tapewind/ops/normalization.hpp"
#include "tapewind/ops/softmax.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

Tensor run_gemm(Call& call) {
  require_rank("B", call[1], 2, 2);
  const Tensor a = call.flag("transA") && call[0].ndim() > 1 ? call[0].mT() : call[0];
  const Tensor b = call.flag("transB") ? call[1].mT() : call[1];
  const auto scaled = [&](const Tensor& x, std::string_view name) {
    const double factor = call.real(name, 1);
    return factor == 1 ? x : (x * factor).to(x.dtype());
  };
  if (!call.has(2) || call.real("beta", 1) == 0) return scaled(product(a, b), "alpha");
  const Tensor bias = scaled(call[2], "beta");
  if (is_floating(a.dtype()) && call.real("alpha", 1) == 1 && bias.shape() == Shape{b.size(1)}) {
    return linear(a, b.mT(), bias);
  }
  return scaled(product(a, b), "alpha") + bias;
}

Tensor run_grouped_matmul(Call& call) {
  const Tensor groups = call[2];
  require_rank("the weights", call[1], 3, 3);
  require_rank("the indices", groups, 2, 2);
  const Tensor weights = call.flag("transB") ? call[1].mT() : call[1];
  const Tensor chosen = reshape(index_select(weights, 0, flatten(groups)),
                                joined(groups.shape(), part_of(weights.shape(), 1)));
  const auto steps = [&](const Tensor& rows, const Tensor& factors, const Tensor& bias) {
    const Tensor y = select(matmul(unsqueeze(unsqueeze(rows, 1), 1), factors), 2, 0);
    return bias.defined() ? y + embedding(groups, bias) : y;
  };
  return in_float32(chosen.dtype(), steps, call[0], chosen, call.optional(3));
}

Tensor run_einsum(Call& call) {
  const Attribute* equation = call.node.attribute("equation");
  if (equation == nullptr || equation->texts.empty()) fail("it has no equation");
  Tensors operands = call.all_inputs();
  const DType dtype = operands[0].dtype();
  for (Tensor& operand : operands) operand = as_real(operand);
  return einsum(equation->texts[0], operands).to(dtype);
}

// Before operator set 13, all axes from the named one on count as one.
template <class Function>
Tensor along_softmax_axis(const Call& call, const Tensor& x, Function function) {
  const int64_t axis = softmax_axis(call, x);
  if (call.node.opset >= 13 || axis == x.ndim() - 1) return function(x, axis);
  return reshape(function(flatten(x, axis), axis), x.shape());
}

Tensor run_hardmax(Call& call) {
  return along_softmax_axis(call, call[0], [](const Tensor& x, int64_t axis) {
    return eq(positions_along(x, axis), unsqueeze(argmax(x, axis), axis)).to(x.dtype());
  });
}

double epsilon_of(const Call& call) { return call.real("epsilon", 1e-5); }

Axes axes_from(int64_t first, int64_t rank) {
  Axes axes;
  while (first < rank) axes.push_back(first++);
  return axes;
}

// Of a norm's weight or bias, which may be of another type than x.
Tensor companion(const Call& call, std::size_t input, const Tensor& x) {
  if (!call.has(input)) return {};
  Tensor given = call[input];
  return compute_type(given.dtype()) == compute_type(x.dtype()) ? given : given.to(x.dtype());
}

Tensor run_layer_normalization(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, -1);
  if (call.wants(1) || call.wants(2)) {
    const Tensor wide = x.to(call.dtype("stash_type", DType::float32));
    const Axes axes = axes_from(axis, x.ndim());
    call.give(1, mean(wide, axes, true));
    call.give(2, rsqrt(var(wide, axes, {.correction = 0, .keepdims = true}) + epsilon_of(call)));
  }
  return layer_normalized(x, axis, call[1], call.optional(2), epsilon_of(call));
}

Tensor run_rms_normalization(Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  const Shape normalized = part_of(x.shape(), call.axis(x, -1));
  if (weight.shape() == normalized && weight.dtype() == x.dtype()) {
    return rms_norm(x, normalized, weight, epsilon_of(call));
  }
  return rms_norm(x, normalized, {}, epsilon_of(call)).to(weight.dtype()) * weight;
}

Tensor run_batch_normalization(Call& call) {
  const Tensor x = call[0];
  const auto input = [&](std::size_t i) { return companion(call, i, x); };
  if (!call.flag("training_mode")) {
    if (call.wants(1) || call.wants(2)) fail("training needs operator set 14 or later");
    return batch_norm(x, input(3).detach(), input(4).detach(), input(1), input(2),
                      {.eps = epsilon_of(call)});
  }
  Axes axes = axes_from(2, x.ndim());
  axes.insert(0, 0);
  const double kept = call.real("momentum", 0.9);
  const auto followed = [&](const Tensor& running, const Tensor& batch) {
    return running * kept + batch.to(running.dtype()) * (1 - kept);
  };
  if (call.wants(1)) call.give(1, followed(call[3], mean(x, axes)));
  if (call.wants(2)) call.give(2, followed(call[4], var(x, axes, {.correction = 0})));
  return batch_norm(x, {}, {}, input(1), input(2), {.training = true, .eps = epsilon_of(call)});
}

Tensor in_groups(const Call& call, int64_t groups) {
  const Tensor x = call[0];
  // In operator set 18 a group has one weight and one bias.
  const auto per_channel = [&](std::size_t input) {
    Tensor given = companion(call, input, x);
    if (given.numel() != groups || groups == x.size(1)) return given;
    return repeat_interleave(given, x.size(1) / within("num_groups", groups, 1), 0);
  };
  return group_norm(x, groups, per_channel(1), per_channel(2), epsilon_of(call));
}

Tensor run_lp_normalization(Call& call) {
  const Tensor x = call[0];
  const auto p = static_cast<double>(call.integer("p", 2));
  const Tensor length = norm(x, call.axis(x, -1), {.p = p, .keepdims = true});
  return x / where(eq(length, 0), 1, length);
}

Tensor run_mean_variance_normalization(Call& call) {
  const Tensor x = widened(call[0]);
  const Axes axes = call.has("axes") ? Shape(call.integers("axes")) : Shape{0, 2, 3};
  const Tensor spread = std(x, axes, {.correction = 0, .keepdims = true});
  return ((x - mean(x, axes, true)) / (spread + call.real("epsilon", 1e-9))).to(call[0].dtype());
}

Tensor run_lrn(Call& call) {
  const Tensor x = widened(call[0]);
  const int64_t size = within("size", call.integer("size"), 1, 1 << 16);
  const Tensor squares = padded_along(x * x, 1, (size - 1) / 2, size / 2);
  Tensor total = slice(squares, 1, 0, x.size(1));
  for (int64_t i = 1; i < size; ++i) total = total + slice(squares, 1, i, i + x.size(1));
  const double alpha = call.real("alpha", 1e-4) / static_cast<double>(size);
  return (x / pow(call.real("bias", 1) + alpha * total, call.real("beta", 0.75)))
      .to(call[0].dtype());
}

NllOptions loss_options(const Call& call) {
  const std::string_view total = call.choice("reduction", {"mean", "sum", "none"});
  return {total == "mean"  ? Reduction::mean
          : total == "sum" ? Reduction::sum
                           : Reduction::none,
          call.integer("ignore_index", NllOptions().ignore_index), call.optional(2)};
}

Tensor run_softmax_cross_entropy(Call& call) {
  const auto [reduction, ignore_index, weight] = loss_options(call);
  if (call.wants(1)) call.give(1, log_softmax(call[0], 1));
  return cross_entropy(call[0], call[1].to(DType::int64),
                       {.reduction = reduction, .ignore_index = ignore_index, .weight = weight});
}

constexpr Operator network_table[] = {
    {"MatMul", "xx", "", [](Call& c) { return product(c[0], c[1]); }},
    {"Gemm", "xx|x", "alpha beta transA transB", run_gemm},
    {"GroupedMatMul", "xxx|x", "transB", run_grouped_matmul},
    {"Einsum", "x*", "equation", run_einsum},
    {"Det", "x", "", [](Call& c) { return linalg::det(widened(c[0])).to(c[0].dtype()); }},
    {"Softmax", "x", "axis", [](Call& c) { return softmax_of(c, c[0]); }},
    {"LogSoftmax", "x", "axis", [](Call& c) { return along_softmax_axis(c, c[0], log_softmax); }},
    {"Hardmax", "x", "axis", run_hardmax},
    {"LayerNormalization", "xx|x", "axis epsilon stash_type", run_layer_normalization},
    {"RMSNormalization", "xx", "axis epsilon stash_type", run_rms_normalization},
    {"BatchNormalization", "xxxss", "epsilon momentum training_mode", run_batch_normalization,
     Site::with_inputs, 7},
    {"GroupNormalization", "xxx", "epsilon num_groups stash_type",
     [](Call& c) { return in_groups(c, c.integer("num_groups")); }},
    {"InstanceNormalization", "xxx", "epsilon", [](Call& c) { return in_groups(c, c[0].size(1)); }},
    {"LpNormalization", "x", "axis p", run_lp_normalization},
    {"MeanVarianceNormalization", "x", "axes epsilon", run_mean_variance_normalization},
    {"LRN", "x", "alpha beta bias size", run_lrn},
    {"NegativeLogLikelihoodLoss", "xx|x", "ignore_index reduction",
     [](Call& c) { return nll_loss(c[0], c[1].to(DType::int64), loss_options(c)); }},
    {"SoftmaxCrossEntropyLoss", "xx|x", "ignore_index reduction", run_softmax_cross_entropy},
};

}  // namespace

Tensor product(const Tensor& a, const Tensor& b) {
  return is_floating(a.dtype()) ? matmul(a, b) : matmul(as_real(a), as_real(b)).to(a.dtype());
}

Tensor affine(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor scaled = weight.defined() ? x * weight : x;
  return bias.defined() ? scaled + bias : scaled;
}

Tensor layer_normalized(const Tensor& x, int64_t axis, const Tensor& weight, const Tensor& bias,
                        double eps) {
  const Shape normalized = part_of(x.shape(), axis);
  const auto suits = [&](const Tensor& part) {
    return !part.defined() || part.shape() == normalized;
  };
  if (suits(weight) && suits(bias)) return layer_norm(x, normalized, weight, bias, eps);
  return affine(layer_norm(x, normalized, {}, {}, eps), weight, bias);
}

int64_t softmax_axis(const Call& call, const Tensor& x) {
  return call.axis(x, call.node.opset >= 13 ? -1 : 1);
}

Tensor softmax_of(const Call& call, const Tensor& x) {
  return along_softmax_axis(call, x,
                            [](const Tensor& y, int64_t axis) { return softmax(y, axis); });
}

Operators network_operators() { return network_table; }

}  // namespace tapewind::detail::onnx::loading
