// The op table runs every op in forward mode. These are its other promises.
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(ForwardMode, all_devices());

TEST_P(ForwardMode, KeepsNoTape) {
  const Tensor x = linspace(0, 1, 20000, on_device(DType::float64));
  const Tensor rate = scalar(0.001, on_device(DType::float64)).set_requires_grad();
  const auto rollout = [](const Tensor& step) {
    return [=](Tensor v) {
      for (int t = 0; t < 300; ++t)
        v = v + step * sin(cat({slice(v, 0, 0, 1) * 0, slice(v, 0, 1, 20000)}));
      return v;
    };
  };
  const Tensor expected = vjp(rollout(rate), x, ones_like(x)).second.detach();
  for (const bool captures_a_weight : {false, true}) {
    std::optional<NoGrad> no_grad;
    if (captures_a_weight) no_grad.emplace();
    reset_peak_memory(device());
    const int64_t before = memory_usage(device()).in_use;
    const Tensor found =
        jvp(rollout(captures_a_weight ? rate : rate.detach()), x, ones_like(x)).second;
    EXPECT_LT(memory_usage(device()).peak - before, 20 * x.numel() * 8);
    EXPECT_FALSE(found.requires_grad());
    EXPECT_TRUE(matches(found, expected, 1e-10));
  }
}

TEST_P(ForwardMode, LetsTheFunctionTakeGradients) {
  for (const int64_t size : {3, 30000}) {
    const Tensor x = linspace(0, 1, size, on_device(DType::float64));
    int calls = 0;
    Tensor first_noise;
    const auto slope = [&](const Tensor& v) {
      const Tensor noise = rand_like(v);
      if (++calls == 1) first_noise = noise;
      return grad(sum(noise * exp(2 * v)), {v}, {.create_graph = true})[0];
    };
    const Tensor found = jvp(slope, x, x).second;
    EXPECT_TRUE(matches(found, 4 * first_noise * exp(2 * x) * x, 1e-12));
    EXPECT_EQ(calls, size == 3 ? 1 : 2);
  }
}

TEST_P(ForwardMode, CanBeTrainedOnAfterALongStart) {
  const Tensor x = linspace(0, 1, 30000, on_device(DType::float64));
  const Tensor w = leaf({0.5}, {}, DType::float64);
  const auto [value, slope] =
      jvp([&](const Tensor& v) { return sin(w * exp(v)); }, x, ones_like(x));
  const Tensor expected = sum(sin(w * exp(x)) + cos(w * exp(x)) * w * exp(x));
  EXPECT_TRUE(matches(grad(sum(value + slope), {w})[0], grad(expected, {w})[0], 1e-10));
}

TEST_P(ForwardMode, NestsWithoutConfusingTangents) {
  const Tensor x = linspace(1, 2, 30000, on_device(DType::float64));
  const auto outer = [&](const Tensor& a) {
    return a * jvp([&](const Tensor& b) { return a * b * b; }, a, ones_like(a)).second;
  };
  EXPECT_TRUE(matches(jvp(outer, x, ones_like(x)).second, 6 * x * x, 1e-12));
}

TEST_P(ForwardMode, JacobiansAreTheSameFromEitherSide) {
  nn::Sequential model{nn::Linear(3, 6), nn::LayerNorm(6), nn::Tanh(), nn::Linear(6, 8)};
  model.to(device(), DType::float64);
  const Tensor x = randn({3}, on_device(DType::float64));
  const Tensor tall = jacobian([&](const Tensor& v) { return model(v); }, x);
  for (int64_t row = 0; row < 8; row += 2) {
    const Tensor wide =
        jacobian([&](const Tensor& v) { return slice(model(v), 0, row, row + 2); }, x);
    EXPECT_TRUE(matches(wide, slice(tall, 0, row, row + 2), 1e-12));
  }
  const Tensor many = linspace(0, 1, 5000, on_device());
  const Tensor diagonal = jacobian([](const Tensor& v) { return v * v; }, many);
  EXPECT_TRUE(matches(sum(diagonal, 0), 2 * many, 1e-6));
}

TEST_P(ForwardMode, CustomOpsAndCheckpointsMayHaveSeveralResults) {
  const MultiFunction polar = [](const Tensors& in) {
    return Tensors{in[0] > 0, in[0] * cos(in[1]), in[0] * sin(in[1])};
  };
  const MultiCustomOp custom("polar", polar, [](const MultiCustomOp::Point& at) {
    return Tensors{at.grads[1] * cos(at.inputs[1]) + at.grads[2] * sin(at.inputs[1]),
                   at.grads[2] * at.results[1] - at.grads[1] * at.results[2]};
  });
  const Tensors inputs{leaf({1, -2}, {2}, DType::float64), leaf({0.3, 0.5}, {2}, DType::float64)};
  for (const MultiFunction& op : {MultiFunction(custom), MultiFunction([&](const Tensors& in) {
                                    return checkpoint(polar, in);
                                  })}) {
    EXPECT_FALSE(op(inputs)[0].requires_grad());
    EXPECT_NO_THROW(gradcheck([&](const Tensors& in) { return op(in)[2]; }, inputs, {.order = 2}));
    EXPECT_NO_THROW(gradcheck(
        [&](const Tensors& in) {
          const Tensors all = op(in);
          return all[1] * all[2];
        },
        inputs));
    const auto turned = [&](const Tensor& angle) { return op({inputs[0], angle})[2]; };
    EXPECT_TRUE(
        matches(jvp(turned, inputs[1], ones_like(inputs[1])).second, polar(inputs)[1], 1e-12));
  }
}

TEST_P(ForwardMode, GradMayAllowUnusedInputsAndRunUnderNoGrad) {
  const Tensor x = leaf({3}, {}), unused = leaf({1});
  const NoGrad no_grad;
  const EnableGrad enabled;
  const Tensors gradients = grad(x * x, {x, unused}, {.allow_unused = true});
  EXPECT_TRUE(near(gradients[0], {6}));
  EXPECT_FALSE(gradients[1].defined());
}

}  // namespace
}  // namespace tapewind::test
