// Small inputs on which the obvious formula is wrong. The values are PyTorch's.
#include <numeric>

#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

// Whether `function` gives `result` at the leaf x, and its sum has the gradient `slope`.
::testing::AssertionResult gives(const Function& function, const Tensor& x,
                                 const std::vector<double>& result,
                                 const std::vector<double>& slope) {
  const Tensor y = function(x);
  if (auto same = near(y, result); !same) return same << "\nwhich is the result";
  // A recorded pass takes the ops' compositions, and a plain one their kernels.
  for (const bool recorded : {true, false}) {
    auto same = near(grad(sum(y), {x}, {.create_graph = recorded})[0], slope);
    if (!same) return same << "\nwhich is the gradient, with create_graph = " << recorded;
  }
  return ::testing::AssertionSuccess();
}

Function loss_against(const Tensor& target, const CrossEntropyOptions& options = {}) {
  return [=](const Tensor& logits) { return cross_entropy(logits, target, options); };
}

TAPEWIND_SUITE(Edges, all_places());

TEST_P(Edges, SoftmaxOfLargeInputs) {
  EXPECT_TRUE(near(softmax(values({1000, 1001, 1002})), {0.090031, 0.244728, 0.665241}));
  EXPECT_TRUE(near(softmax(values({-1000, -1001})), {0.731059, 0.268941}));
  EXPECT_TRUE(near(log_softmax(values({1e16, 1e16})), {-0.693147, -0.693147}));
}

TEST_P(Edges, SoftmaxOfMaskedInputs) {
  const Tensor x = leaf({0, -inf, 0});
  const Tensor y = softmax(x);
  y.backward(values({1, 5, 3}));
  EXPECT_TRUE(near(y, {0.5, 0, 0.5}));
  EXPECT_TRUE(near(x.grad(), {-0.5, 0, 0.5}));

  const Tensor rows = values({-inf, -inf, 3, 3}, {2, 2});
  EXPECT_TRUE(near(softmax(rows), {not_a_number, not_a_number, 0.5, 0.5}));
  EXPECT_TRUE(near(log_softmax(rows), {not_a_number, not_a_number, -0.693147, -0.693147}));
}

TEST_P(Edges, SoftmaxAlongAnyAxisOfAnyShape) {
  const Tensor x = values({1, 2, 3, 5}, {2, 2});
  EXPECT_TRUE(near(softmax(x, 0), {0.119203, 0.047426, 0.880797, 0.952574}));
  EXPECT_TRUE(near(softmax(transpose(x, 0, 1), 1), {0.119203, 0.880797, 0.047426, 0.952574}));
  for (const Shape& empty : {Shape{0, 3}, Shape{3, 0}}) {
    const Tensor nothing = leaf({}, empty);
    const Tensor y = softmax(nothing, 1);
    EXPECT_EQ(y.shape(), empty);
    EXPECT_EQ(grad(sum(y), {nothing})[0].shape(), empty);
  }
  EXPECT_TRUE(matches(softmax(values({7}, {})), values({1}, {}), 0));
  EXPECT_TRUE(refuses([&] { softmax(x, 2); }, "softmax: axis 2 is out of range"));
}

TEST_P(Edges, SoftmaxRowsOfEveryLengthSumToOne) {
  std::vector<Shape> shapes{{3, 1023}, {3, 1025}, {3, 50257}, {70000, 3}};
  for (int length = 1; length <= 70; ++length) shapes.push_back({3, length});
  for (const Shape& shape : shapes) {
    const Tensor y = softmax(5 * randn(shape).to(device())).to(cpu());
    EXPECT_TRUE(near(sum(y, 1), std::vector(shape[0], 1.0), 1e-5)) << shape;
  }
}

TEST_P(Edges, CrossEntropyOfExtremeLogits) {
  EXPECT_TRUE(gives(loss_against(integers({1})), leaf({100, -100}, {1, 2}), {200}, {1, -1}));
  EXPECT_TRUE(
      gives(loss_against(integers({0})), leaf({0, -inf, 0}, {1, 3}), {0.693147}, {-0.5, 0, 0.5}));
}

TEST_P(Edges, CrossEntropyWithEveryRowIgnored) {
  const Tensor logits = leaf({1, 2, 3, 4}, {2, 2});
  const Tensor ignored = integers({-100, -100});
  for (CrossEntropyOptions options :
       {CrossEntropyOptions{}, {.label_smoothing = 0.1}, {.weight = values({1, 3})}}) {
    EXPECT_TRUE(gives(loss_against(ignored, options), logits, {not_a_number}, {0, 0, 0, 0}));
    options.reduction = Reduction::sum;
    EXPECT_TRUE(gives(loss_against(ignored, options), logits, {0}, {0, 0, 0, 0}));
  }
}

TEST_P(Edges, CrossEntropyWithWeightsOrLooseProbabilities) {
  EXPECT_TRUE(gives(loss_against(integers({0, 1}), {.weight = values({1, 3})}),
                    leaf({0, 0, 0, 1}, {2, 2}), {0.408233}, {-0.125, 0.125, 0.201706, -0.201706}));
  EXPECT_TRUE(gives(loss_against(values({0.5, 1.5}, {1, 2})), leaf({0, 0}, {1, 2}), {1.386294},
                    {0.5, -0.5}));
}

TEST_P(Edges, CrossEntropyRefusesBadClassesAndLeavesTheDeviceUsable) {
  const Tensor logits = values({0, 0}, {1, 2});
  for (const CrossEntropyOptions& options :
       {CrossEntropyOptions{}, {.label_smoothing = 0.1}, {.weight = values({1, 3})}}) {
    for (const int64_t bad : {-1, 2}) {
      EXPECT_TRUE(refuses([&] { cross_entropy(logits, integers({bad}), options).item<float>(); },
                          std::to_string(bad) + " is out of range"));
      EXPECT_TRUE(near(cross_entropy(logits, integers({1})), {0.693147}));
    }
  }
  EXPECT_TRUE(refuses([&] { cross_entropy(logits, integers({1}, {1, 1})); }, "int64 [1, 1]"));
}

TEST_P(Edges, FunctionsSaturateAndHaveKinks) {
  const Function sigmoid_of = [](const Tensor& x) { return sigmoid(x); };
  const Function tanh_of = [](const Tensor& x) { return tanh(x); };
  const Function relu_of = [](const Tensor& x) { return relu(x); };
  EXPECT_TRUE(gives(sigmoid_of, leaf({-100, 100}), {0, 1}, {0, 0}));
  EXPECT_TRUE(gives(tanh_of, leaf({-100, 100, 1e-8}), {-1, 1, 1e-8}, {0, 0, 1}));
  EXPECT_TRUE(near(tanh(values({1e-8})) * 1e8, {1}));
  EXPECT_TRUE(gives(relu_of, leaf({-1, 0, 1}), {0, 0, 1}, {0, 0, 1}));
  EXPECT_TRUE(near(relu(values({not_a_number})), {not_a_number}));
  EXPECT_TRUE(gives([](const Tensor& x) { return abs(x); }, leaf({0}), {0}, {0}));
}

TEST_P(Edges, PowersOfNegativeNumbersAndZero) {
  const auto power = [](double exponent) {
    return [=](const Tensor& x) { return pow(x, exponent); };
  };
  EXPECT_TRUE(gives(power(3), leaf({-2}), {-8}, {12}));
  EXPECT_TRUE(gives(power(0), leaf({0}), {1}, {0}));
  EXPECT_TRUE(gives([](const Tensor& x) { return pow(0, x); }, leaf({2}), {0}, {0}));
}

TEST_P(Edges, TiesShareTheGradient) {
  EXPECT_TRUE(gives([](const Tensor& x) { return max(x); }, leaf({3, 3, 1}), {3}, {0.5, 0.5, 0}));
  EXPECT_TRUE(near(argmax(values({3, 3, 1}), 0), {0}));
  EXPECT_TRUE(
      gives([](const Tensor& x) { return maximum(x[0], x[1]); }, leaf({2, 2}), {2}, {0.5, 0.5}));
}

TEST_P(Edges, ReductionsOfCloseNumbersAndOfNothing) {
  EXPECT_TRUE(near(var(values({1000001, 1000002, 1000003}), 0), {1}));
  EXPECT_TRUE(near(var(values({1000001, 1000002, 1000002}), 0), {1.0 / 3}));  // Its mean rounds.
  const Tensor nothing = values({}, {0});
  EXPECT_TRUE(near(sum(nothing), {0}));
  EXPECT_TRUE(near(mean(nothing), {not_a_number}));
  EXPECT_TRUE(refuses([&] { max(nothing); }, "no maximum of nothing"));
}

TEST_P(Edges, IntegersStayExact) {
  EXPECT_EQ((integers({(int64_t{1} << 53) + 1}) + 1).item<int64_t>(), 9007199254740994);
  EXPECT_TRUE(matches(integers({7}) / 2, values({3.5}), 0));
  EXPECT_TRUE(matches(sum(ones({300}, on_device(DType::uint8))), integers({300}, {}), 0));
}

TEST_P(Edges, ProductsKeepEveryBitOfFloat32) {
  std::vector<int64_t> positions(64);
  std::iota(positions.begin(), positions.end(), 0);
  const Tensor identity = eq(integers(positions), integers(positions, {64, 1})) * 1.0;
  const Tensor matrix = full({64, 64}, 1 + 0x1p-12, on_device());
  EXPECT_TRUE(matches(matmul(matrix, identity), matrix, 0));
}

}  // namespace
}  // namespace tapewind::test
