// Every row of the op table, and the layers, against PyTorch's values and gradients.
#include "tests/ops/table/table.hpp"
#include "tests/reference/cases.hpp"

namespace tapewind::test {
namespace {

void check_row(const Row& row, const ReferenceCase& reference) {
  Tensors inputs;
  StateDict leaves;
  for (int position = 0;; ++position) {
    const std::string name = std::to_string(position);
    if (const Tensor real = reference.input(name + ".real"); real.defined()) {
      inputs.push_back(leaves[name + ".real"] = real);
      inputs.back().set_requires_grad(reference.input("grad." + name + ".real").defined());
    } else if (const Tensor index = reference.input(name + ".index"); index.defined()) {
      inputs.push_back(index.to(DType::int64));
    } else if (const Tensor truth = reference.input(name + ".mask"); truth.defined()) {
      inputs.push_back(truth.to(DType::boolean));
    } else {
      break;
    }
  }
  const Tensor result = row.call(inputs);
  if (row.differentiable) return reference.expect_both_passes(leaves, {{"result", result}});
  reference.expect("result", result.to(reference.dtype()));
}

// Loads PyTorch's state, and checks the state afterwards too.
template <class Layer, class Apply>
void check_layer(const std::string& family, Device device, Layer layer, Apply apply) {
  for_each_case("modules", family, device, [&](const ReferenceCase& reference) {
    layer.to(device);
    layer.to(reference.dtype());
    layer.zero_grad();
    StateDict state;
    for (const auto& [name, tensor] : layer.state_dict()) state[name] = reference.input(name);
    layer.load_state_dict(state);
    EXPECT_EQ(state.size(), reference.option("part_count", 0));

    StateDict leaves{{"x", reference.leaf("x")}};
    for (int index = 0; const Tensor& parameter : layer.parameters()) {
      leaves[std::to_string(index++)] = parameter;
    }
    reference.expect_both_passes(leaves, {{"y", apply(layer, leaves["x"])}});
    for (const auto& [name, tensor] : layer.state_dict()) {
      if (reference.input("after." + name).defined())
        reference.expect("after." + name, tensor.to(reference.dtype()));
    }
  });
}

TAPEWIND_SUITE(OpReference, all_places());

TEST_P(OpReference, EveryRowOfTheTable) {
  for (const Row& row : op_table()) {
    for_each_case("ops", row.name, device(),
                  [&](const ReferenceCase& reference) { check_row(row, reference); });
  }
}

TEST_P(OpReference, Layers) {
  const auto once = [](const auto& layer, const Tensor& x) { return layer(x); };
  const auto train_then_evaluate = [](auto& layer, const Tensor& x) {
    layer.train();
    const Tensor trained = layer(x);
    layer.eval();
    return trained + layer(x);
  };
  using namespace nn;
  check_layer("images", device(),
              Sequential(Conv2d(2, 2, {3, 2}, {.padding = 1, .groups = 2}),
                         BatchNorm2d(2, {.momentum = 0.3}), LeakyReLU(0.1), MaxPool2d(2),
                         ConvTranspose2d(2, 1, 2, {.stride = 2}), ELU(),
                         AvgPool2d(2, {.stride = 1}), AdaptiveAvgPool2d(2), Flatten()),
              train_then_evaluate);
  check_layer("signals", device(),
              Sequential(Conv1d(2, 3, 2, {.dilation = 2}, false),
                         BatchNorm1d(3, {.affine = false, .track_running_stats = false}), SiLU(),
                         MaxPool1d(2, {.stride = 1}), LayerNorm({3, 4}), GELU(),
                         AvgPool1d(2, {.stride = 1}), RMSNorm(3, {.eps = 0.01}), Softplus(),
                         LayerNorm(3, {.eps = 0.1, .bias = false}), GELUTanh(), Tanh(),
                         AdaptiveAvgPool1d(2), Sigmoid()),
              train_then_evaluate);
  check_layer("self_attention", device(), MultiheadAttention(4, 2, {.batch_first = true}),
              [](const auto& layer, const Tensor& x) { return layer(x, {.causal = true}); });
  check_layer("unbatched_attention", device(), MultiheadAttention(4, 2, {.bias = false}), once);
  check_layer("cross_attention", device(), MultiheadAttention(4, 2),
              [&](const auto& layer, const Tensor& x) {
                const AttentionMasks masks{
                    reshape(arange(0, 24, 1, {x.dtype(), device()}), {4, 2, 3}) / 8,
                    values({0, 0, 1, 0, 1, 0}, {2, 3}) > 0};
                return layer(slice(x, 0, 0, 2), x, x * x, masks);
              });
}

TEST_P(OpReference, Distributions) {
  for_each_case("modules", "distributions", device(), [](const ReferenceCase& reference) {
    const Tensor x = reference.leaf("x");
    const Tensor classes = reference.input("classes").to(DType::int64);
    const distributions::Normal normal(x, exp(x[0]));
    const auto by_logits = distributions::Categorical::from_logits(x);
    const auto by_probs = distributions::Categorical::from_probs(x * x);
    reference.expect_both_passes({{"x", x}}, {{"normal.log_prob", normal.log_prob(x[1] + 1)},
                                              {"normal.entropy", normal.entropy()},
                                              {"logits.log_prob", by_logits.log_prob(classes)},
                                              {"logits.entropy", by_logits.entropy()},
                                              {"probs.log_prob", by_probs.log_prob(classes)}});
  });
}

}  // namespace
}  // namespace tapewind::test
