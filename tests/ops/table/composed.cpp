// Rows whose only reference is PyTorch's.
#include "tests/ops/table/table.hpp"

// A row's call, in which `in` names the inputs.
#define CALL(...) [](const Tensors& in) -> Tensor { return __VA_ARGS__; }

namespace tapewind::test {
namespace {

using Samples = std::vector<Sample>;
using Refusals = std::vector<BadSample>;

class Family {
 public:
  // Those that are added next take these inputs.
  void take(Samples small, Samples large = {}) {
    small_ = std::move(small);
    large_ = std::move(large);
  }
  void add(const char* name, Tensor (*call)(const Tensors&), const Refusals& bad = {}) {
    rows.push_back({name, call, nullptr, small_, bad, large_});
  }
  void add_discrete(const char* name, Tensor (*call)(const Tensors&), const Refusals& bad = {}) {
    add(name, call, bad);
    rows.back().differentiable = false;
  }
  // Of the row that was added last.
  void optional(std::vector<std::size_t> inputs) { rows.back().optional = std::move(inputs); }

  Rows rows;

 private:
  Samples small_, large_;
};

Tensor optional_input(const Tensors& in, std::size_t index) {
  return index < in.size() ? in[index] : Tensor();
}
Arg fixed(const Index& shape, double low, double high) {
  return {shape, low, high, Arg::Kind::constant};
}
// Keeps long sums, and so their rounding, near 1.
Arg faint(const Index& shape) { return {shape, -0.2, 0.2}; }

void add_functions(Family& f) {
  f.take({{positive({2, 3})}, {positive({})}, {positive({0})}}, {{positive({67, 31})}});
  f.add("log1p", CALL(log1p(in[0])));
  f.add("rsqrt", CALL(rsqrt(in[0])));
  f.take({{of({2, 3})}, {of({})}, {of({0})}}, {{of({67, 31})}});
  f.add("expm1", CALL(expm1(in[0])));
  f.add("floor", CALL(floor(in[0])));
  f.add("round", CALL(round(in[0])));
  f.add("clamp", CALL(clamp(in[0], -0.5, 1)));
  f.add("leaky_relu", CALL(leaky_relu(in[0], 0.2)));
  f.add("elu", CALL(elu(in[0], 0.7)));
  f.add("silu", CALL(silu(in[0])));
  f.add("softplus", CALL(softplus(in[0], 2)));
  f.add("log_sigmoid", CALL(log_sigmoid(in[0])));
  f.add("gelu_tanh", CALL(gelu_tanh(in[0])));
  f.add_discrete("isnan", CALL(isnan(log(in[0]))));
  f.add_discrete("isinf", CALL(isinf(log(floor(in[0])))));
  f.add_discrete("isfinite", CALL(isfinite(log(floor(in[0])))));
  f.add_discrete("logical_not", CALL(logical_not(floor(in[0]))));
  f.take({{Arg{{4, 3}, -8, 8}}, {of({})}, {of({0})}}, {{Arg{{67, 31}, -8, 8}}});
  f.add("relu6", CALL(relu6(in[0])));
  f.add("hardsigmoid", CALL(hardsigmoid(in[0])));
  f.add("hardswish", CALL(hardswish(in[0])));
  f.take({{of({2, 3}), of({3})}, {of({}), of({2})}}, {{of({67, 31}), positive({31})}});
  f.add("atan2", CALL(atan2(in[0], in[1])));
  f.add("clamp_tensors", CALL(clamp(in[0], in[1], in[1] + 1)));
  f.add_discrete("logical_and", CALL(logical_and(relu(in[0]), in[1] > 0)));
  f.add_discrete("logical_or", CALL(logical_or(relu(in[0]), in[1] > 0)));
  f.add_discrete("logical_xor", CALL(logical_xor(relu(in[0]), in[1] > 0)));
  f.take({{of({2, 3}), mask({3})}, {of({}), mask({})}});
  f.add("masked_fill", CALL(masked_fill(in[0], in[1], 5)),
        {{{of({3}), mask({2, 3})}, "broadcast to [3]"}});
}

void add_statistics(Family& f) {
  const BadSample nothing{{of({2, 0, 3})}, "no minimum of nothing"};
  const BadSample integers{{indices({2, 2, 2}, 3)}, "must be floating point"};
  f.take({{of({2, 5, 3})}, {of({1, 2, 1})}}, {{Arg{{7, 130, 9}, 0.9, 1.1}}});
  f.add("min", CALL(min(in[0])), {nothing});
  f.add("amin", CALL(amin(in[0], 1, true)), {nothing});
  f.add_discrete("argmin", CALL(argmin(in[0], 1)), {nothing});
  f.add("std", CALL(tapewind::std(in[0], 1)), {integers});
  f.add("norm", CALL(norm(in[0])), {integers});
  f.add("norm_1", CALL(norm(in[0], 1, {.p = 1})));
  f.add("norm_3", CALL(norm(in[0], {0, 1}, {.p = 3, .keepdims = true})));
  f.add("norm_inf", CALL(norm(in[0], -1, {.p = INFINITY})));
  f.add("normalize", CALL(normalize(in[0])), {integers, {{of({2})}, "normalize: axis 1"}});
  f.add("logsumexp", CALL(logsumexp(in[0], {0, 2})), {integers});
  f.take({{of({2, 5, 3})}, {of({1, 2, 1})}, {of({2, 0, 3})}}, {{positive({3, 130, 5})}});
  f.add("prod", CALL(prod(in[0], {0, 2})), {{{of({2})}, "prod: axis 2 is out of range"}});
  f.add("cumsum", CALL(cumsum(in[0], 1)), {{{of({2})}, "cumsum: axis 1 is out of range"}});
  f.add_discrete("any", CALL(any(in[0] > 0.6, 1)));
  f.add_discrete("all", CALL(all(in[0] > -0.6, -1, true)));
  f.add_discrete("nonzero", CALL(nonzero(in[0] > 0.6)));
  f.add("sort", CALL(sort(in[0], 1).values));
  f.add_discrete("argsort", CALL(argsort(floor(in[0]), 1, true)));
  f.take({{of({2, 5, 3})}, {of({1, 2, 1})}}, {{of({3, 130, 5})}});
  f.add("topk", CALL(topk(in[0], 2, 1).values), {{{of({2, 1})}, "k is 2"}});
  f.add_discrete("topk_smallest", CALL(topk(in[0], 2, 1, false).indices));
}

void add_rearrangements(Family& f) {
  f.take({{of({1, 4, 3})}, {of({0, 4, 3})}}, {{of({5, 4, 37})}});
  f.add("squeeze", CALL(squeeze(in[0], 0)));
  f.add("flatten", CALL(flatten(in[0], 1)), {{{of({2})}, "out of range"}});
  f.add("split", CALL(split(in[0], {1, 3}, 1)[1]), {{{of({2, 5})}, "sum to 5"}});
  f.add("chunk", CALL(chunk(in[0], 2, -1)[1]));
  f.add("tile", CALL(tile(in[0], {2, 1, 1, 3})));
  f.add("repeat_interleave", CALL(repeat_interleave(in[0], 3, 1)), {{{of({2})}, "out of range"}});
  f.add("flip", CALL(flip(in[0], {1, -1})), {{{of({2, 2})}, "twice"}});
  f.add("tril", CALL(tril(in[0], -1)), {{{of({2})}, "needs two axes"}});
  f.add("triu", CALL(triu(in[0], 1)));
  f.add("pad", CALL(pad(in[0], {1, 2, -1, 1}, {.value = 7})), {{{of({2})}, "4 widths for [2]"}});
  f.add("pad_reflect", CALL(pad(in[0], {2, 1}, {PadMode::reflect})), {{{of({2})}, "too short"}});
  f.add("pad_replicate", CALL(pad(in[0], {4, 1}, {PadMode::replicate})));
  f.add("pad_circular", CALL(pad(in[0], {2, 3}, {PadMode::circular})));

  const Arg beyond{{2}, 3, 4, Arg::Kind::index};
  f.take({{indices({2, 3}, 3)}, {indices({}, 3)}, {indices({0}, 3)}});
  f.add_discrete("one_hot", CALL(one_hot(in[0], 3)), {{{beyond}, "index 3 is out of range"}});
  f.take({{of({2, 3}), indices({2, 4}, 3), of({2, 5})}, {of({3}), indices({0}, 3), of({0})}},
         {{of({9, 7}), indices({8, 90}, 7), faint({8, 90})}});
  f.add("scatter_add", CALL(scatter_add(in[0], -1, in[1], in[2])),
        {{{of({3}), beyond, of({2})}, "index 3 is out of range"},
         {{of({4}), beyond, of({1})}, "source is [1]"}});
  // Repeated indices would give each of their values a gradient, as in PyTorch.
  f.take({{of({2, 3}), indices({2, 1}, 3), of({2, 2})}, {of({3}), indices({0}, 3), of({0})}},
         {{of({90, 7}), indices({80, 1}, 7), of({80, 1})}});
  f.add("scatter", CALL(scatter(in[0], -1, in[1], in[2])),
        {{{of({3}), beyond, of({2})}, "index 3 is out of range"},
         {{of({4}), beyond, of({1})}, "source is [1]"}});
  f.take({{of({3, 2}), indices({5}, 3), of({5, 2})}},
         {{of({9, 40}), indices({90}, 9), faint({90, 40})}});
  f.add("index_add", CALL(index_add(in[0], 0, in[1], in[2])),
        {{{of({3}), beyond, of({2})}, "index 3 is out of range"},
         {{of({0}), beyond, of({2})}, "is empty"}});

  f.take({{of({2, 2, 3}), of({3, 2})}, {of({3}), of({1, 2})}, {of({2, 0}), of({0, 2})}});
  f.add("einsum_product", CALL(einsum("...j,jk", in)),
        {{{of({3}), of({2, 2})}, "j stands for both 3 and 2"},
         {{of({3})}, "there are 2 operands"},
         {{of({3}), of({3})}, "does not name the axes of [3]"}});
  f.take({{of({2, 3, 3}), of({3, 2}), of({2, 4})}});
  f.add("einsum_chain", CALL(einsum("bii, ij, bk -> kb", in)));
}

void add_windows(Family& f) {
  f.take({{of({2, 2, 4, 3}), of({3, 2, 2, 2}), of({3})},
          {of({1, 2, 2}), of({1, 1, 2, 1})},
          {of({0, 1, 2, 2}), of({2, 1, 1, 1}), of({2})}},
         {{faint({3, 16, 23, 19}), faint({20, 16, 5, 5}), of({20})}});
  f.add("conv2d", CALL(conv2d(in[0], in[1], optional_input(in, 2))),
        {{{of({1, 3, 4, 4}), of({2, 2, 3, 3})}, "x must have 2 channels"},
         {{of({1, 2, 2, 4}), of({2, 2, 3, 3})}, "spans 3 does not fit in 2"},
         {{of({2, 4}), of({2, 2, 3, 3})}, "must be [n, channels, height, width]"},
         {{of({2, 4, 4}), of({2, 2, 3, 3}), of({3})}, "must be [2], one per channel"}});
  f.optional({2});
  f.take({{of({1, 4, 4, 4}), of({2, 2, 3, 2}), of({2})}},
         {{faint({5, 6, 17, 40}), faint({10, 3, 3, 4}), of({10})}});
  f.add("conv2d_everything", CALL(conv2d(in[0], in[1], in[2], {{2, 3}, {1, 2}, {1, 2}, 2})),
        {{{of({4, 4, 4}), of({3, 2, 1, 1}), of({3})}, "groups is 2"}});
  f.optional({2});
  f.take({{of({2, 2, 6}), of({4, 1, 2}), of({4})}, {of({2, 3}), of({2, 1, 2}), of({2})}});
  f.add("conv1d", CALL(conv1d(in[0], in[1], in[2], {2, 1, 2, 2})));
  f.optional({2});
  f.take({{of({1, 2, 2, 3}), of({2, 2, 3, 2}), of({4})}},
         {{faint({3, 6, 9, 11}), faint({6, 5, 4, 3}), of({10})}});
  f.add("conv_transpose2d",
        CALL(conv_transpose2d(in[0], in[1], in[2], {{2, 1}, {1, 0}, 1, {1, 2}, 2})));
  f.optional({2});

  f.take({{of({1, 2, 5, 4})}, {of({1, 3, 2})}, {of({0, 1, 3, 3})}}, {{of({3, 5, 28, 30})}});
  f.add("max_pool2d", CALL(max_pool2d(in[0], 2)), {{{of({1, 1, 3})}, "does not fit"}});
  f.add("max_pool2d_overlapping", CALL(max_pool2d(in[0], {3, 2}, {{2, 1}, 1})));
  f.add("avg_pool2d", CALL(avg_pool2d(in[0], 2)));
  f.add("avg_pool2d_overlapping", CALL(avg_pool2d(in[0], {3, 2}, {{2, 1}, 1})));
  f.add("adaptive_avg_pool2d", CALL(adaptive_avg_pool2d(in[0], {2, 3})));
  f.add("adaptive_avg_pool2d_global", CALL(adaptive_avg_pool2d(in[0], 1)));
  f.add("interpolate", CALL(interpolate(in[0], {7, 3})), {{{of({2, 2})}, "[n, channels, height"}});
  f.add("interpolate_bilinear", CALL(interpolate(in[0], {3, 9}, {Interpolation::bilinear})));
  f.add("interpolate_bicubic", CALL(interpolate(in[0], {7, 3}, {Interpolation::bicubic})));
  f.add("interpolate_corners", CALL(interpolate(in[0], {1, 6}, {Interpolation::bicubic, true})));
  f.take({{of({2, 2, 5})}, {of({1, 3})}});
  f.add("max_pool1d", CALL(max_pool1d(in[0], 2, {1, 1})), {{{of({3})}, "[n, channels, length]"}});
  f.add("avg_pool1d", CALL(avg_pool1d(in[0], 3, {2, 1})));
  f.add("adaptive_avg_pool1d", CALL(adaptive_avg_pool1d(in[0], 4)));
}

void add_norms_and_attention(Family& f) {
  f.take({{of({2, 2, 3}), of({2, 3}), of({2, 3})}, {of({2, 3})}, {of({0, 2, 3}), of({2, 3})}},
         {{of({70, 2, 3}), of({2, 3}), of({2, 3})}});
  f.add("layer_norm", CALL(layer_norm(in[0], {2, 3}, optional_input(in, 1), optional_input(in, 2))),
        {{{of({3, 2})}, "must end in [2, 3]"}, {{of({2, 3}), of({3})}, "weight must be [2, 3]"}});
  f.optional({1, 2});
  f.take({{of({2, 3}), of({3})}, {of({3})}}, {{of({70, 3}), of({3})}});
  f.add("rms_norm", CALL(rms_norm(in[0], {3}, optional_input(in, 1), 0.01)));
  f.optional({1});
  f.take({{of({2, 4, 3}), of({4}), of({4})}, {of({1, 6})}, {of({0, 2, 3}), of({2}), of({2})}},
         {{of({3, 6, 9, 7}), of({6}), of({6})}});
  f.add("group_norm", CALL(group_norm(in[0], 2, optional_input(in, 1), optional_input(in, 2))),
        {{{of({2, 3})}, "2 equal groups"}, {{of({2, 4}), of({2})}, "weight must be [4]"}});
  f.optional({1, 2});
  f.take({{of({3, 2, 2}), of({2}), of({2})}, {of({4, 2})}, {of({0, 2}), of({2}), of({2})}},
         {{of({4, 5, 3, 7}), of({5}), of({5})}});
  f.add("batch_norm",
        CALL(batch_norm(in[0], {}, {}, optional_input(in, 1), optional_input(in, 2),
                        {.training = true})),
        {{{of({1, 2})}, "more than one value per channel"}, {{of({2})}, "[n, channels, ...]"}});
  f.optional({1, 2});
  f.take({{of({3, 2, 2}), fixed({2}, -1, 1), fixed({2}, 1, 2), of({2}), of({2})}});
  f.add("batch_norm_eval", CALL(batch_norm(in[0], in[1], in[2], in[3], in[4])));
  f.optional({3, 4});

  f.take({{of({2, 3, 2}), of({2, 4, 2}), of({2, 4, 1})}, {of({2, 2, 2}), of({1, 2}), of({1, 2})}},
         {{of({2, 3, 17, 8}), of({2, 3, 17, 8}), of({2, 3, 17, 5})}});
  f.add("attention", CALL(scaled_dot_product_attention(in[0], in[1], in[2], {.scale = 0.4})),
        {{{of({2, 3}), of({4, 3}), of({5, 3})}, "query is [2, 3], key [4, 3] and value [5, 3]"}});
  f.add("attention_causal",
        CALL(scaled_dot_product_attention(in[0], in[1], in[2], {.causal = true})));
  f.take({{of({4, 5, 2}), of({2, 7, 2}), of({2, 7, 3})}},
         {{of({2, 6, 17, 8}), of({2, 2, 20, 8}), of({2, 2, 20, 8})}});
  f.add("attention_cached",
        CALL(scaled_dot_product_attention(in[0], in[1], in[2],
                                          {.causal = true, .query_offset = 3, .grouped = true})),
        {{{of({4, 1, 1}), of({3, 1, 1}), of({3, 1, 1})}, "must divide its heads"}});
  f.take({{of({4, 2}), of({2, 2}), of({2, 3}), mask({4, 2})},
          {of({2, 2}), of({3, 2}), of({3, 1}), of({3})}});
  f.add("attention_masked",
        CALL(scaled_dot_product_attention(in[0], in[1], in[2], {.mask = in[3]})),
        {{{of({4, 2}), of({2, 2}), of({2, 3}), mask({3})}, "broadcast to [4, 2]"}});
  f.optional({3});
}

void add_losses(Family& f) {
  const BadSample column{{of({3, 1}), of({3})}, "they must have one shape"};
  f.take({{of({2, 3}), positive({2, 3})}, {of({}), positive({})}},
         {{of({37, 9}), positive({37, 9})}});
  f.add("mse_loss", CALL(mse_loss(in[0], in[1])), {column});
  f.add("l1_loss", CALL(l1_loss(in[0], in[1], {Reduction::sum})), {column});
  f.add("huber_loss", CALL(huber_loss(in[0], in[1], {Reduction::none, 1.5})), {column});
  f.add("kl_div", CALL(kl_div(in[0], in[1], {.batchmean = true})), {column});
  f.add("kl_div_of_logs", CALL(kl_div(in[0], in[1], {.log_target = true})));
  f.add("bce", CALL(binary_cross_entropy_with_logits(in[0], in[1] / 2)), {column});
  f.take({{of({2, 3}), Arg{{2, 3}, 0, 1}, fixed({2, 1}, 1, 2), fixed({3}, 1, 2)}});
  f.add("bce_weighted",
        CALL(binary_cross_entropy_with_logits(in[0], in[1], {Reduction::sum, in[2], in[3]})));
  f.optional({2, 3});
  f.take({{of({7, 3}), indices({7}, 3), fixed({3}, 1, 2)}, {of({2, 3, 2}), indices({2, 2}, 3)}});
  f.add("nll_loss",
        CALL(nll_loss(in[0], in[1], {.ignore_index = 1, .weight = optional_input(in, 2)})),
        {{{of({2, 3}), of({2, 3})}, "must be integer classes [2]"},
         {{of({2, 3}), Arg{{2}, 3, 4, Arg::Kind::index}}, "3 is out of range"}});
  f.optional({2});
}

}  // namespace

Rows composed_rows() {
  Family family;
  for (const auto add : {add_functions, add_statistics, add_rearrangements, add_windows,
                         add_norms_and_attention, add_losses}) {
    add(family);
  }
  return family.rows;
}

}  // namespace tapewind::test

#undef CALL
