// Inputs that catch out statistics, norms, windows, factories and random numbers.
#include <thread>

#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

// The value, then the gradient of its sum.
Tensor with_gradient(const Function& op, const Tensor& x) {
  const Tensor y = op(x);
  return cat({flatten(y), flatten(grad(sum(y), {x})[0])});
}

TAPEWIND_SUITE(SpecialCases, all_places());

TEST_P(SpecialCases, GradientsAtZeroAreFinite) {
  EXPECT_TRUE(near(with_gradient([](auto& x) { return norm(x); }, leaf({0, 0})), {0, 0, 0}));
  EXPECT_TRUE(
      near(with_gradient([](auto& x) { return norm(x, 0, {.p = 0.5}); }, leaf({0, 4})), {4, 0, 1}));
  EXPECT_TRUE(
      near(with_gradient([](auto& x) { return tapewind::std(x); }, leaf({5, 5, 5})), {0, 0, 0, 0}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return prod(x); }, leaf({2, 0, 3})), {0, 0, 6, 0}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return atan2(x, x); }, leaf({0})), {0, 0}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return clamp(x, 0, 1); }, leaf({0, 1, 2})),
                   {0, 1, 1, 1, 1, 0}));
  EXPECT_TRUE(near(kl_div(values({-inf, -1}), values({0, 1}), {Reduction::sum}), {1}));
}

// Finite differences cannot choose a side, so these are PyTorch's choices.
TEST_P(SpecialCases, KinksTakePyTorchsSlope) {
  const Tensor zero = leaf({0});
  EXPECT_TRUE(near(with_gradient([](auto& x) { return relu(x); }, zero), {0, 0}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return abs(x); }, zero), {0, 0}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return leaky_relu(x, 0.1); }, zero), {0, 0.1}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return elu(x, 2); }, zero), {0, 2}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return minimum(x, 0); }, zero), {0, 0.5}));
  EXPECT_TRUE(near(with_gradient([&](auto& x) { return l1_loss(x, values({0})); }, zero), {0, 0}));
  EXPECT_TRUE(
      near(with_gradient([](auto& x) { return max(x); }, leaf({1, not_a_number, not_a_number})),
           {not_a_number, 0, 0.5, 0.5}));
}

TEST_P(SpecialCases, ActivationsAreStraightFarFromZero) {
  const std::vector<Function> activations{
      [](auto& x) { return elu(x); },     [](auto& x) { return softplus(x); },
      [](auto& x) { return silu(x); },    [](auto& x) { return log_sigmoid(x); },
      [](auto& x) { return gelu(x); },    [](auto& x) { return gelu_tanh(x); },
      [](auto& x) { return sigmoid(x); }, [](auto& x) { return tanh(x); }};
  const Tensor x = leaf({-200, 200});
  for (const Function& activation : activations) {
    const Tensor slope = grad(sum(activation(x)), {x}, {.create_graph = true})[0];
    EXPECT_TRUE(near(grad(sum(slope), {x})[0], {0, 0}));
  }
}

TEST_P(SpecialCases, LargeAndTinyArgumentsKeepTheirPrecision) {
  EXPECT_TRUE(near(layer_norm(values({10000, 10001, 10002}), {3}), {-1.224736, 0, 1.224736}));
  EXPECT_TRUE(near(with_gradient([](auto& x) { return softplus(x); }, leaf({-100, 0, 100})),
                   {0, 0.693147, 100, 0, 0.5, 1}));
  EXPECT_TRUE(near(logsumexp(values({-inf, -inf, 1000, 1000, inf, 0}, {3, 2}), 1),
                   {-inf, 1000.693147, inf}));
  EXPECT_TRUE(near(log1p(values({1e-20})) * 1e20 + expm1(values({1e-20})) * 1e20, {2}));
  EXPECT_TRUE(near(
      with_gradient([](auto& x) { return elu(x) + silu(x) + gelu_tanh(x); }, leaf({-200, 200})),
      {-1, 600, 0, 3}));
  const auto against = [&](const std::vector<double>& target) {
    return [this, target](const Tensor& x) {
      return binary_cross_entropy_with_logits(x, values(target));
    };
  };
  EXPECT_TRUE(near(with_gradient(against({1, 0}), leaf({-100, 100})), {100, -0.5, 0.5}));
  EXPECT_TRUE(near(with_gradient(against({1}), leaf({0})), {0.693147, -0.5}));
}

TEST_P(SpecialCases, IntegersAndNanKeepTheirOrder) {
  const Tensor extremes = integers({INT64_MAX, INT64_MIN, 0});
  EXPECT_EQ(min(extremes).item<int64_t>(), INT64_MIN);
  EXPECT_EQ(argsort(extremes).to_vector<int>(), (std::vector{1, 2, 0}));
  EXPECT_EQ(min(integers({7, 200}).to(DType::uint8)).item<int>(), 7);
  EXPECT_EQ(cumsum(extremes > -1, 0).to_vector<int>(), (std::vector{1, 1, 2}));
  EXPECT_EQ(prod(integers({100, 100}).to(DType::uint8)).item<int>(), 10000);
  EXPECT_TRUE(
      matches(tril(ones({2, 2}, on_device(DType::boolean))), values({1, 0, 1, 1}, {2, 2}) > 0, 0));
  EXPECT_TRUE(matches(round(extremes), extremes, 0));

  const Tensor x = values({1, not_a_number, -inf, 1});
  EXPECT_TRUE(near(sort(x).indices, {2, 0, 3, 1}));
  EXPECT_TRUE(near(topk(x, 3).indices, {1, 0, 3}));
  EXPECT_TRUE(near(min(x), {not_a_number}));
  for (const auto& [a, b] : {std::pair{x, x[0]}, std::pair{x[0], x}}) {
    EXPECT_TRUE(near(minimum(a, b), {1, not_a_number, -inf, 1}));
    EXPECT_TRUE(near(maximum(a, b), {1, not_a_number, 1, 1}));
  }
  EXPECT_TRUE(near(round(values({0.5, 1.5, -2.5})), {0, 2, -2}));
}

TEST_P(SpecialCases, DrawingWithReplacementFollowsEachRowsWeights) {
  constexpr int64_t draws = 40000;
  const Tensor weights = values({0, 1, 0, 0, 3, 4, 0, 2, 0, 2, 2, 0, 0, 2}, {2, 7});
  const Tensor shares = mean(one_hot(multinomial(weights, draws, true), 7) * 1.0, 1);
  EXPECT_TRUE(matches(shares, weights / 8, 0.01));
  EXPECT_TRUE(matches(eq(shares, 0), eq(weights, 0), 0));
  EXPECT_TRUE(near(multinomial(values({1e-320}, {1}, DType::float64), 2, true), {0, 0}));
}

// A number for each class in each draw would be 160 GB.
TEST_P(SpecialCases, DrawingWithReplacementTakesLittleMemory) {
  constexpr int64_t count = 200000;
  const Tensor drawn = multinomial(arange(count, on_device()), count, true);
  EXPECT_TRUE(near(mean(drawn / count), {2.0 / 3}, 0.005));
}

TEST_P(SpecialCases, TilingAddsAxesAndMayLeaveNothing) {
  const Tensor x = leaf({1, 2});
  EXPECT_TRUE(matches(tile(x, {2, 2}), values({1, 2, 1, 2, 1, 2, 1, 2}, {2, 4}), 0));
  EXPECT_TRUE(matches(tile(x, {}), x, 0));
  EXPECT_EQ(tile(x, {2, 1, 1, 1, 1, 1, 1, 2}).numel(), 8);
  const Tensor nothing = tile(x, {0, 3});
  EXPECT_EQ(nothing.shape(), (Shape{0, 6}));
  EXPECT_TRUE(near(grad(sum(nothing), {x})[0], {0, 0}));
  EXPECT_TRUE(refuses([&] { tile(x, {-1}); }, "none may be negative"));
}

TEST_P(SpecialCases, AxesAndPairsComeFromShapesAndEnumerators) {
  enum { side = 2 };
  const Tensor x = ones({1, side, 4}, on_device());
  EXPECT_EQ(permute(x, Shape{2, 0, 1}).shape(), (Shape{4, 1, 2}));
  EXPECT_EQ(max_pool2d(x, {side, side}).shape(), (Shape{1, 1, 2}));
}

TEST_P(SpecialCases, MaxPoolingIgnoresPaddingAndAddsGradients) {
  EXPECT_TRUE(near(max_pool2d(values({-3, -2, -5, -4}, {1, 2, 2}), 2, {2, 1}), {-3, -2, -5, -4}));
  const auto pairs = [](const Tensor& x) { return max_pool1d(x, 2, {.stride = 1}); };
  EXPECT_TRUE(near(with_gradient(pairs, leaf({1, 9, 2}, {1, 3})), {9, 9, 0, 2, 0}));
  EXPECT_TRUE(near(with_gradient(pairs, leaf({-inf, -inf, not_a_number}, {1, 3})),
                   {-inf, not_a_number, 1, 0, 1}));
  EXPECT_TRUE(refuses([&] { max_pool1d(values({1, 2}, {1, 2}), 2, {1, 2}); }, "at most half"));
  EXPECT_TRUE(refuses(
      [&] {
        conv1d(values({1}, {1, 1}), values({1}, {1, 1, 1}), {}, {0});
      },
      "stride is 0"));
}

// Large enough to be cut into bands and shared among threads.
TEST_P(SpecialCases, AConvolutionIsTheSumOfItsShiftedProducts) {
  const Tensor x = randn({3, 12, 41, 37}, on_device(DType::float64)).set_requires_grad();
  const Tensor w = randn({7, 12, 3, 4}, on_device(DType::float64)).set_requires_grad();
  for (const int64_t stride : {1, 2}) {
    const Tensor y = conv2d(x, w, {}, {.stride = stride, .padding = 1});
    Tensor expected = zeros_like(y);
    for (int64_t i = 0; i < 12; ++i) {
      const Tensor rows = slice(pad(x, {1, 1, 1, 1}), 2, i / 4, i / 4 + 41, stride);
      expected += einsum("nchw,oc->nohw",
                         {slice(rows, 3, i % 4, i % 4 + 36, stride), select(flatten(w, 2), 2, i)});
    }
    const auto everything = [&](const Tensor& result) {
      const Tensors gradients = grad(sum(sin(result)), {x, w});
      return nn::parameters_to_vector({result, gradients[0], gradients[1]});
    };
    EXPECT_TRUE(matches(everything(y), everything(expected), 1e-10));
  }
}

TEST_P(SpecialCases, BatchNormFollowsItsBatches) {
  nn::BatchNorm layer(1);
  layer.to(device());
  layer(values({1, 3}, {2, 1}));
  EXPECT_TRUE(refuses([&] { layer(values({1}, {1, 1})); }, "more than one value per channel"));
  EXPECT_TRUE(near(cat({layer.running_mean, layer.running_var}), {0.2, 1.1}));
  EXPECT_TRUE(near(layer.num_batches_tracked, {1}));
}

TEST_P(SpecialCases, AQueryThatSeesNothingGivesZeros) {
  const auto attend = [&](const Tensor& x) {
    return scaled_dot_product_attention(x, x, x, {.mask = values({0, 1}) > 0, .causal = true});
  };
  EXPECT_TRUE(near(with_gradient(attend, leaf({1, 2}, {2, 1})), {0, 2, 0, 1}));
}

TEST_P(SpecialCases, RangesEndWhereTheyShould) {
  EXPECT_TRUE(matches(arange(5, 0, -2, {.device = device()}), integers({5, 3, 1}), 0));
  EXPECT_TRUE(matches(arange(0, 1, 0.25, {.device = device()}), values({0, 0.25, 0.5, 0.75}), 0));
  EXPECT_EQ(arange(INT64_MAX - 1, INT64_MAX, 1, {.device = device()}).item<int64_t>(),
            INT64_MAX - 1);
  EXPECT_EQ(arange(0, on_device()).shape(), Shape{0});
  EXPECT_TRUE(near(linspace(0.1, 0.7, 7, on_device(DType::float64))[-1], {0.7}, 0));
  EXPECT_TRUE(near(linspace(3, 9, 1, on_device()), {3}));
  EXPECT_TRUE(matches(eye(2, on_device()), values({1, 0, 0, 1}, {2, 2}), 0));
  EXPECT_TRUE(refuses([] { arange(0, 1, 0); }, "steps of 0"));
  EXPECT_TRUE(refuses([] { arange(300, {DType::uint8}); }, "does not fit"));
}

TEST_P(SpecialCases, EinsumRefusesWhatItCannotRead) {
  const Tensor x = values({1, 2, 3, 4}, {2, 2});
  EXPECT_TRUE(near(einsum("ii", {x}), {5}));
  EXPECT_TRUE(near(einsum("ba", {x}), {1, 3, 2, 4}));
  for (const char* equation : {"i1", "i..j", "ij->ii", "ij->k", "ij->->", "......", "i\xff"}) {
    EXPECT_TRUE(refuses([&] { einsum(equation, {x}); }, "einsum: in")) << equation;
  }
}

TEST_P(SpecialCases, SamplesFollowTheirDistributions) {
  const Tensor centre = leaf({1, -2});
  const distributions::Normal normal(centre, 3);
  const Tensor draws = normal.rsample({20000});
  EXPECT_TRUE(near(cat({mean(draws, 0), tapewind::std(draws, 0)}), {1, -2, 3, 3}, 0.07));
  EXPECT_TRUE(near(grad(sum(draws), {centre})[0], {20000, 20000}));
  EXPECT_FALSE(normal.sample().requires_grad());

  const Tensor weights = leaf({1, 0, 3});
  const auto classes = distributions::Categorical::from_probs(weights);
  const Tensor shares = mean(one_hot(classes.sample({20000}), 3).to(DType::float32), 0);
  EXPECT_TRUE(near(shares, {0.25, 0, 0.75}, 0.01) && near(shares[1], {0}, 0));
  EXPECT_TRUE(near(mean(classes.rsample(0.01, {20000}), 0), {0.25, 0, 0.75}, 0.01));
  EXPECT_TRUE(near(classes.entropy(), {0.562335}));
  EXPECT_TRUE(all(isfinite(grad(classes.entropy(), {weights})[0])).item<bool>());
}

TEST(Generators, KeepAThreadsDrawsToItself) {
  const auto draw_with = [](Generator& generator) {
    const UseGenerator use(generator);
    return cat({dropout(ones({8}), 0.5), randperm(8, {DType::float32})}).to_vector<float>();
  };
  manual_seed(1);
  const float shared_first = rand({}).item<float>();
  manual_seed(1);
  Generator own(7), twin(7), restored;
  std::vector<float> on_thread;
  std::thread([&] { on_thread = draw_with(own); }).join();
  EXPECT_EQ(draw_with(twin), on_thread);
  EXPECT_EQ(rand({}).item<float>(), shared_first);

  restored.load_state_dict(own.state_dict());
  EXPECT_TRUE(refuses(
      [&] {
        restored.load_state_dict({{"seed", scalar(1)}});
      },
      "two int64 numbers"));
  const std::vector<float> next = draw_with(own);
  EXPECT_EQ(draw_with(restored), next);
  EXPECT_NE(next, on_thread);
}

}  // namespace
}  // namespace tapewind::test
