#include <thread>

#include "tests/compile/compare.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE_OF(SteppedTest, Compile, all_places());

TEST_P(Compile, RunsTheFunctionOnceAndFollowsItsCaptures) {
  const Tensor w = weight({4, 4}, device()), x = weight({4, 3}, device());
  const Tensor anchor = w.detach();  // The same value, until w moves on.
  int runs = 0;
  const MultiFunction f = [&](const Tensors& in) {
    ++runs;
    const Tensor noisy = dropout(tanh(linear(in[0], w - 0.5 * anchor)), 0.3) + randn_like(in[0]);
    return Tensors{
        layer_norm(noisy, {4}) * w[1] * tensor({1, 2, 3, 4}, {4}, on_device(DType::float64)),
        argmax(noisy, 1), w};
  };
  const Compiled compiled = compile(f, {zeros({3, 4}, on_device(DType::float64))});
  EXPECT_EQ(runs, 1);
  const auto through = [&](const MultiFunction& function) {
    return [&, function] {
      const Tensors results = function({transpose(x, 0, 1)});
      return function({results[0]})[0] * sum(results[2]) + sum(results[1]);
    };
  };
  expect_same_derivatives(GetParam().fused, through(compiled), through(f), {x, w});
  runs = 0;
  const Tensor input = transpose(x, 0, 1);
  EXPECT_FALSE(matches(compiled({input})[0], compiled({input})[0], 1e-3));
  EXPECT_EQ(runs, 0);
}

TEST_P(Compile, NestsAndTakesGradientsAndTransformsInsideAndOut) {
  const Tensor w = weight({3, 3}, device()), x = weight({5, 3}, device());
  const auto program = [&](bool compiles) {
    const auto maybe = [&](const MultiFunction& f, const Tensor& example) {
      return compiles ? MultiFunction(compile(f, {example})) : f;
    };
    const MultiFunction energy =
        maybe([&](const Tensors& in) { return Tensors{sum(cos(matmul(w, in[0])))}; }, x[0]);
    const MultiFunction force = maybe(
        [=](const Tensors& in) { return grad(energy(in)[0], in, {.create_graph = true}); }, x[0]);
    const MultiFunction forces = maybe([=](const Tensors& in) { return vmap(force, in); }, x);
    const Function of_one = [=](const Tensor& v) { return force({v})[0]; };
    return [=] {
      return forces({x})[0] + vmap(force, {x})[0] + jvp(of_one, x[0], x[1]).second +
             sum(jacobian(of_one, x[2]), 0) + checkpoint(of_one, x[3]);
    };
  };
  expect_same_derivatives(GetParam().fused, program(true), program(false), {x, w});
}

TEST_P(Compile, DrawsForEachMemberOfAVmap) {
  const Tensor x = ones({4, 100}, on_device()).set_requires_grad();
  const Compiled drop =
      compile([](const Tensors& in) { return Tensors{dropout(in[0], 0.5)}; }, {x[0]});
  step([&] {
    const Tensor kept = vmap(drop, {x})[0];
    EXPECT_FALSE(matches(kept[0], kept[1], 0));
    EXPECT_TRUE(matches(grad(sum(kept), {x})[0], kept, 0));
  });
}

TEST_P(Compile, TrainsAModelAsItsFunctionDoes) {
  const auto train = [&](bool compiles) {
    manual_seed(3);
    nn::Sequential model{nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), nn::ReLU(),
                         nn::Flatten(),       nn::Dropout(0.2),   nn::Linear(16, 3)};
    model.to(device(), DType::float64);
    const Tensor x = randn({6, 8, 1, 4, 4}, on_device(DType::float64));
    const Tensor y = randint(0, 3, {6, 8}, {.device = device()});
    MultiFunction loss = [&](const Tensors& in) {
      return Tensors{cross_entropy(model(in[0]), in[1])};
    };
    if (compiles) loss = compile(loss, {x[0], y[0]});
    optim::Adam optimizer(model.parameters(), {.eps = 1e-3});
    for (int64_t batch = 0; batch < 6; ++batch)
      step([&] { optimizer.minimize(loss({x[batch], y[batch]})[0]); });
    EXPECT_TRUE(refuses([&] { loss({x[0], y[0] + 3})[0].item<double>(); }, "out of range"));
    return model.state_dict();
  };
  const StateDict expected = train(false);
  for (const auto& [name, found] : train(true))
    EXPECT_TRUE(matches(found, expected.at(name), 1e-9)) << name;
}

TEST_P(Compile, KeepsRecurrentLayersAttentionAndCustomRules) {
  nn::GRU gru(4, 4);
  gru.to(device(), DType::float64);
  const Tensor x = weight({5, 2, 4}, device());
  const Tensor factor = values({2}, {}, DType::float64);
  const CustomOp steep(
      "steep", [](const Tensors& in) { return in[0] * 1; },
      [=](const CustomOp::Point& at) { return Tensors{at.grad * factor}; });
  const MultiFunction f = [&](const Tensors& in) {
    const Tensor h = steep(gru(in[0], {}, {5, 3}).output);
    return Tensors{scaled_dot_product_attention(h, h, h, {.dropout = 0.2}).to(cpu()).to(device())};
  };
  const Compiled compiled = compile(f, {x});
  expect_same_derivatives(
      GetParam().fused, [&] { return compiled({x})[0]; }, [&] { return f({x})[0]; },
      {x, gru.parameters()[1]});
}

TEST_P(Compile, ServesManyThreads) {
  const Tensor w = weight({8}, device());
  const auto serve = [&](const Compiled& compiled, int fill) {
    const Tensor x = full({8}, fill, on_device(DType::float64)).set_requires_grad();
    for (int round = 0; round < 20; ++round) {
      EXPECT_TRUE(matches(step([&] { return grad(compiled({x})[0], {x})[0]; }), 2 * w * x, 1e-12));
    }
  };
  // Not on this thread, whose count of buffers would miss those that the first to differentiate
  // makes.
  const std::jthread owner([&] {
    const Compiled compiled =
        compile([&](const Tensors& in) { return Tensors{sum(w * in[0] * in[0])}; }, {w});
    std::array<std::jthread, 4> threads;
    for (int i = 0; i < 4; ++i) threads[i] = std::jthread(serve, std::cref(compiled), i);
  });
}

TEST_P(Compile, RefusesWhatWouldGoStale) {
  Tensor w = leaf({1, 2});
  Tensor frozen = values({3, 4});
  const Tensor x = values({1, 1});
  const auto refused = [&](const std::function<void(const Tensor&)>& body, std::string_view words) {
    const auto f = [&](const Tensors& in) {
      body(in[0]);
      return in;
    };
    return refuses([&] { step([&] { compile(f, {x}); }); }, words);
  };
  EXPECT_TRUE(refused([](const Tensor& v) { sum(v).item<float>(); }, "The host cannot read it"));
  EXPECT_TRUE(
      refused([&](const Tensor&) { frozen.to_vector<float>(); }, "The host cannot read it"));
  EXPECT_TRUE(refused([](const Tensor& v) { nonzero(v); }, "no shape can depend on it"));
  EXPECT_TRUE(refused([&](const Tensor& v) { sum(v * w).backward(); }, "use grad"));
  EXPECT_TRUE(refused([&](const Tensor& v) { frozen += v; }, "detach()"));
  optim::SGD optimizer({w});
  EXPECT_TRUE(refused([&](const Tensor&) { optimizer.step(); }, "step outside"));
  EXPECT_TRUE(refused(
      [](const Tensor& v) {
        Generator own(1);
        const UseGenerator use(own);
        rand_like(v);
      },
      "around the call"));
  EXPECT_FALSE(w.grad().defined());
  EXPECT_TRUE(near(frozen, {3, 4}));

  Tensor escaped;
  const Compiled compiled =
      compile([&](const Tensors& in) { return Tensors{escaped = in[0] * frozen}; }, {x});
  EXPECT_TRUE(refuses([&] { (escaped + 1).to_vector<float>(); }, "has no value of its own"));
  EXPECT_TRUE(refuses([&] { compiled({values({1, 2, 3})}); }, "input 0 is [3] float32"));
  EXPECT_TRUE(refuses([&] { compiled({x.to(DType::float64)}); }, "compile it again"));
  EXPECT_TRUE(refuses([&] { compiled({x, x}); }, "there are 2 inputs"));
  EXPECT_TRUE(refuses([&] { Compiled()({x}); }, "empty"));
  frozen.set_requires_grad();
  EXPECT_TRUE(refuses([&] { compiled({x}); }, "needs a gradient, but did not"));
}

}  // namespace
}  // namespace tapewind::test
