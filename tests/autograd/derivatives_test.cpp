// What is built on the reverse walk: functional derivatives, custom ops, checkpoints and hooks.
#include <cmath>
#include <thread>

#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

// (x0 x1, x1², x0)
Tensor three_of_two(const Tensor& x) { return stack({x[0] * x[1], x[1] * x[1], x[0]}); }
// x0² x1 + x1³
Tensor cubic_form(const Tensor& x) { return x[0] * x[0] * x[1] + pow(x[1], 3); }

TAPEWIND_SUITE(Functional, all_places());

TEST_P(Functional, GivesEachDerivativeOffTheTape) {
  const Tensor x = values({2, 3});
  const auto [value, tangent] = jvp(three_of_two, x, values({1, 10}));
  EXPECT_TRUE(near(value, {6, 9, 2}));
  EXPECT_TRUE(near(tangent, {23, 60, 1}));
  EXPECT_FALSE(value.requires_grad() || tangent.requires_grad() || x.requires_grad());
  EXPECT_TRUE(near(vjp(three_of_two, x, values({1, 10, 100})).second, {103, 62}));
  EXPECT_TRUE(matches(jacobian(three_of_two, x), values({3, 2, 0, 6, 1, 0}, {3, 2}), 0));
  const NoGrad no_grad;
  EXPECT_TRUE(matches(hessian(cubic_form, x), values({6, 4, 4, 18}, {2, 2}), 1e-6));
  EXPECT_TRUE(near(hvp(cubic_form, x, values({1, 10})).first, {39}));
  EXPECT_TRUE(near(hvp(cubic_form, x, values({1, 10})).second, {46, 184}));
}

TEST_P(Functional, GivesZerosWhereNothingDepends) {
  const Tensor x = values({2, 3});
  const auto constant = [&](const Tensor&) { return values({1, 2, 3}); };
  EXPECT_TRUE(matches(jacobian(constant, x), zeros({3, 2}, on_device()), 0));
  EXPECT_TRUE(near(jvp(constant, x, x).second, {0, 0, 0}));
  EXPECT_TRUE(near(hessian([](const Tensor& v) { return sum(v); }, x), {0, 0, 0, 0}));
  EXPECT_TRUE(near(jacobian([](const Tensor& v) { return v; }, x), {1, 0, 0, 1}));
}

TEST_P(Functional, NestsAndCanBeTrainedOn) {
  const Tensor x = leaf({2});
  const auto slope = [](const Function& f) -> Function {
    return [f](const Tensor& at) { return jvp(f, at, ones_like(at)).second; };
  };
  EXPECT_TRUE(
      near(slope(slope(slope([](const Tensor& v) { return pow(v, 4); })))(x.detach()), {48}));
  // The inner derivative must not take the captured x for its own variable.
  EXPECT_TRUE(near(jacobian([&](const Tensor& v) { return v * x; }, x), {2}));

  const Tensor w = leaf({3});
  sum(hessian([&](const Tensor& v) { return w * w * v * v; }, x.detach())).backward();
  EXPECT_TRUE(near(w.grad(), {12}));
  EXPECT_FALSE(x.grad().defined());
}

TEST_P(Functional, RefusesWhatHasTheWrongShape) {
  const Tensor x = values({2, 3});
  EXPECT_TRUE(
      refuses([&] { jvp(three_of_two, x, values({1})); }, "jvp: the vector is [1] but x is [2]"));
  EXPECT_TRUE(refuses([&] { vjp(three_of_two, x, x); }, "but the value is [3]"));
  EXPECT_TRUE(refuses([&] { hessian(three_of_two, x); }, "not one element"));
  EXPECT_TRUE(refuses([&] { jacobian(three_of_two, integers({1, 2})); }, "floating point"));
}

TAPEWIND_SUITE(Custom, all_places());

TEST_P(Custom, HasEveryDerivativeIfItsRuleIsMadeOfOps) {
  const CustomOp scaled_exp(
      "scaled_exp", [](const Tensors& in) { return exp(in[0]) * in[1]; },
      [](const CustomOp::Point& at) {
        return Tensors{at.grad * at.result, at.grad * exp(at.inputs[0])};
      });
  const Tensor x = leaf({0.5, -1}, {2}, DType::float64);
  EXPECT_NO_THROW(gradcheck(scaled_exp, {x, leaf({2, 3}, {2}, DType::float64)}, {.order = 2}));
  const auto both = [&](const Tensor& v) { return sum(scaled_exp(v, v)); };
  EXPECT_TRUE(near(hessian(both, values({0})), {2}));
  EXPECT_TRUE(near(jvp(both, values({0}), values({5})).second, {5}));
}

TEST_P(Custom, NamesARuleThatCannotBeDifferentiated) {
  const auto through_host = [&](const Tensor& x) { return values(x.to_vector<double>()); };
  const auto square_with = [](const std::function<Tensor(const Tensor&, const Tensor&)>& rule) {
    return CustomOp(
        "my_square", [](const Tensors& in) { return in[0] * in[0]; },
        [rule](const auto& at) { return Tensors{rule(at.grad, at.inputs[0])}; });
  };
  const CustomOp reads_x = square_with([&](auto& g, auto& x) { return g * through_host(2 * x); });
  const CustomOp reads_all = square_with([&](auto& g, auto& x) { return through_host(g * 2 * x); });
  const CustomOp detaches = square_with([&](auto& g, auto& x) { return (g * 2 * x).detach(); });
  const Tensor x = values({3});
  for (const CustomOp& op : {reads_x, reads_all, detaches}) {
    EXPECT_TRUE(near(jacobian(op, x), {6}));
    EXPECT_TRUE(refuses([&] { hessian([&](const Tensor& v) { return op(v) + v * v; }, x); },
                        "my_square: this derivative needs"));
  }
  EXPECT_TRUE(near(jvp(reads_x, x, x).second, {18}));
  EXPECT_TRUE(refuses([&] { jvp(reads_all, x, x); }, "my_square"));
  EXPECT_TRUE(refuses([&] { jacobian(square_with([](auto& g, auto&) { return sum(g); }), x); },
                      "gradient 0 is [], but that input is [1]"));
}

TAPEWIND_SUITE(Recomputing, all_places());

TEST_P(Recomputing, GivesTheSameGradientsDrawsAndStatistics) {
  const auto run = [&](bool recomputes) {
    manual_seed(3);
    nn::Sequential net(nn::Linear(3, 4), nn::Dropout(0.5), nn::BatchNorm(4), nn::Tanh());
    net.to(device());
    const Tensor x = randn({6, 3}, on_device()).set_requires_grad();
    // What is captured may depend on other things that are captured.
    const Tensor gain = exp(net.at<nn::Linear>(0).bias);
    const Function inner = [&](const Tensor& v) { return net(v) * gain; };
    const Function outer = [&](const Tensor& v) {
      return dropout(recomputes ? checkpoint(inner, v * x) : inner(v * x), 0.3);
    };
    sum(pow(recomputes ? checkpoint(outer, x) : outer(x), 2)).backward();
    Tensors all{x.grad(), rand({1}, on_device())};
    for (const Tensor& parameter : net.parameters()) all.push_back(parameter.grad());
    for (const auto& [name, part] : net.state_dict()) all.push_back(part.to(DType::float32));
    return nn::parameters_to_vector(all);
  };
  EXPECT_TRUE(matches(run(true), run(false), rounding_of(DType::float32)));
}

TEST_P(Recomputing, HasHigherDerivativesAndTrainsWeightsOnPlainData) {
  const Tensor w = leaf({0.3, 2}, {2}, DType::float64);
  const Function bent = [&](const Tensor& v) { return sin(v * w); };
  EXPECT_NO_THROW(gradcheck([&](const Tensor& v) { return checkpoint(bent, v); },
                            leaf({1, -1}, {2}, DType::float64), {.order = 2}));
  sum(checkpoint(bent, values({5, 0}, {2}, DType::float64))).backward();
  EXPECT_TRUE(near(w.grad(), {5 * std::cos(1.5), 0}));
}

TEST_P(Recomputing, RefusesWeightsThatChangedMeanwhile) {
  Tensor w = leaf({2});
  const Tensor y = checkpoint([&](const auto& v) { return tanh(v + w); }, leaf({1}));
  w.assign(values({5}));
  EXPECT_TRUE(refuses([&] { y.backward(); }, "have changed since the forward pass"));
}

TAPEWIND_SUITE(RecomputingMemory, all_devices());

TEST_P(RecomputingMemory, IsLowerBothEagerAndPlanned) {
  const Function block = [](Tensor v) {
    for (int i = 0; i < 8; ++i) v = softmax(v);
    return v;
  };
  const auto peak = [&](bool recomputes, bool planned) {
    int64_t bytes = 0;
    // A thread of its own has no arena from earlier plans.
    std::thread([&] {
      const Tensor x = randn({64, 1024}, on_device()).set_requires_grad();
      const auto step = [&] {
        Tensor y = x;
        for (int i = 0; i < 8; ++i) y = recomputes ? checkpoint(block, y) : block(y);
        sum(y * y).backward();
      };
      reset_peak_memory(device());
      const int64_t before = memory_usage(device()).in_use;
      set_fusion(planned ? Fusion::always : Fusion::off);
      fused(step);
      set_fusion(Fusion::repeated);
      bytes = memory_usage(device()).peak - before;
    }).join();
    return bytes;
  };
  for (const bool planned : {false, true})
    EXPECT_LT(2 * peak(true, planned), peak(false, planned)) << planned;
}

TAPEWIND_SUITE(Inspection, all_places());

TEST_P(Inspection, HooksSeeWholeGradientsAndMayReplaceThem) {
  Tensor x = leaf({2});
  const Tensor y = x * 3;
  const Tensor z = y * y + checkpoint([&](const auto& in) { return in[0] * in[1]; }, {x, y});
  std::vector<double> seen;
  register_hook(y, [&](const Tensor& g) { seen.push_back(g.item<double>()); });
  HookHandle flip_sign = register_hook(x, [](const Tensor& g) { return -g; });
  z.backward();
  EXPECT_EQ(seen, std::vector{14.0});
  EXPECT_TRUE(near(x.grad(), {-48}));

  flip_sign.remove();
  EXPECT_TRUE(near(grad(x * 5, {x})[0], {5}));
  register_hook(x, [](const Tensor& g) { return sum(g); });
  EXPECT_TRUE(refuses([&] { (x * 1).backward(); }, "a hook returned [] float32"));
  EXPECT_TRUE(
      refuses([&] { register_hook(values({1}), [](const Tensor&) {}); }, "needs no gradient"));
}

TEST_P(Inspection, AnomalyModeNamesTheOpThatMadeTheNan) {
  const Tensor x = leaf({0, 1});
  const Tensor bad_data = values({not_a_number});
  {
    const DetectAnomalies detect;
    EXPECT_TRUE(refuses([&] { exp(log(x.detach() - 1)); },
                        "log made a NaN in the forward pass, from inputs [2]"));
    EXPECT_TRUE(
        refuses([&] { sum(sqrt(x * 2) * x).backward(); }, "sqrt made a NaN in the backward pass"));
    EXPECT_TRUE(refuses([&] { tanh(bad_data); }, "tanh was given a NaN"));
    EXPECT_NO_THROW(norm(x * 0).backward());
  }
  EXPECT_TRUE(near(log(x - 1), {not_a_number, -inf}));
}

}  // namespace
}  // namespace tapewind::test
