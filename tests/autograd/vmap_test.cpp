// The op table runs every op under vmap. These are its meetings with everything else.
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Vmap, all_places());

constexpr DType f64 = DType::float64;

Tensor in_a_loop(const Function& function, const Tensor& x) {
  Tensors parts;
  for (int64_t i = 0; i < x.size(0); ++i) parts.push_back(function(x[i]));
  return stack(parts);
}

using Mapper = Tensor (*)(const Function&, const Tensor&);

// `program` is given vmap, and then a loop. Compares its result, and two orders of derivative.
void expect_like_a_loop(const std::function<Tensor(Mapper)>& program, const Tensors& variables) {
  const auto outcome = [&](Mapper mapper) {
    Tensors all{program(mapper)};
    const BackwardOptions again{.retain_graph = true};
    for (const Tensor& gradient : grad(sum(sin(all[0])), variables, again)) all.push_back(gradient);
    Tensor size = sum(all[0]);
    for (const Tensor& gradient : grad(sum(sin(all[0])), variables, {.create_graph = true}))
      size = size + sum(gradient * gradient);
    for (const Tensor& gradient : grad(size, variables)) all.push_back(gradient);
    return all;
  };
  const Tensors found = outcome(vmap);
  const Tensors expected = outcome(in_a_loop);
  for (std::size_t i = 0; i < found.size(); ++i)
    EXPECT_TRUE(matches(found[i], expected[i], 1e-9)) << i;
}

Tensor variable(const Shape& shape, Device device) { return randn(shape, {f64, device, true}); }

TEST_P(Vmap, NestsAndSharesWhatItCaptures) {
  const Tensor a = variable({3, 4}, device()), b = variable({5, 4}, device()),
               w = variable({4, 4}, device());
  expect_like_a_loop(
      [&](Mapper map) {
        const Tensor pairs = map(
            [&](const Tensor& x) {
              const Tensor shared = w * w;
              return map(
                  [&](const Tensor& y) {
                    return sum(matmul(shared, x) * tanh(matmul(y, w))) + sum(w);
                  },
                  b);
            },
            a);
        return pairs + map([&](const Tensor& /*x*/) { return w[0][1]; }, b) + sum(w);
      },
      {a, b, w});
}

TEST_P(Vmap, TakesGradientsInsideThatAreTrainedOutside) {
  const Tensor tasks = variable({4, 6, 3}, device()), w = variable({3, 2}, device());
  expect_like_a_loop(
      [&](Mapper map) {
        return map(
            [&](const Tensor& x) {
              Tensor fast = w;
              for (int step = 0; step < 2; ++step) {
                fast = fast - 0.1 * grad(mean(pow(tanh(matmul(x, fast)), 2)), {fast},
                                         {.create_graph = true})[0];
              }
              return mean(cos(matmul(x, fast)));
            },
            tasks);
      },
      {tasks, w});
}

TEST_P(Vmap, GivesOneMembersGradientOfTheWholeInput) {
  const Tensor w = variable({3, 2}, device());
  expect_like_a_loop(
      [&](Mapper map) {
        return map(
            [&](const Tensor& x) { return grad(sum(x * x), {w}, {.create_graph = true})[0]; },
            exp(w));
      },
      {w});
}

TEST_P(Vmap, WorksAroundAndInsideForwardModeAndJacobians) {
  const Tensor x = variable({4, 3}, device()), w = variable({3, 5}, device());
  const Function f = [&](const Tensor& v) { return sin(matmul(v, w)); };
  expect_like_a_loop(
      [&](Mapper map) { return map([&](const Tensor& v) { return jvp(f, v, v * v).second; }, x); },
      {x, w});
  expect_like_a_loop(
      [&](Mapper map) {
        return jvp([&](const Tensor& all) { return map(f, all); }, x, cos(x)).second;
      },
      {x, w});
  expect_like_a_loop(
      [&](Mapper map) { return map([&](const Tensor& v) { return jacobian(f, v); }, x); }, {x, w});
  expect_like_a_loop(
      [&](Mapper map) {
        return hessian([&](const Tensor& all) { return prod(map(f, all) + 2) / 1e6; }, x);
      },
      {x, w});
  expect_like_a_loop(
      [&](Mapper map) {
        const Function slope = [&](const Tensor& v) {
          return grad(sum(map([&](const Tensor& row) { return sin(matmul(row, v)); }, x)), {v},
                      {.create_graph = true})[0];
        };
        return jvp(slope, w, w * w).second;
      },
      {x, w});
}

TEST_P(Vmap, RunsRecurrentLayersAndCheckpoints) {
  nn::LSTM lstm(3, 4);
  lstm.to(device(), f64);
  const Tensor x = variable({2, 5, 1, 3}, device());
  const Function f = [&](const Tensor& steps) { return lstm(steps).output; };
  Tensors variables = lstm.parameters();
  variables.push_back(x);
  expect_like_a_loop([&](Mapper map) { return map(f, x); }, variables);
  expect_like_a_loop(
      [&](Mapper map) { return map([&](const Tensor& v) { return checkpoint(f, v); }, x); },
      variables);
  expect_like_a_loop(
      [&](Mapper map) { return checkpoint([=](const Tensor& v) { return map(f, v); }, x); },
      variables);
}

TEST_P(Vmap, GivesPerExampleGradientsAndEnsembles) {
  const auto make = [] {
    return nn::Sequential{nn::Conv2d(1, 3, 3), nn::GroupNorm(1, 3), nn::ReLU(),
                          nn::MaxPool2d(2),    nn::Flatten(),       nn::Linear(12, 4)};
  };
  nn::Sequential model = make();
  model.to(device(), f64);
  const Tensor x = randn({5, 1, 1, 6, 6}, on_device(f64));
  const Tensor y = integers({0, 3, 1, 1, 2}, {5, 1});
  const MultiFunction gradients = [&](const Tensors& in) {
    return grad(cross_entropy(model(in[0]), in[1]), model.parameters());
  };
  const Tensors all = vmap(gradients, {x, y});
  for (int64_t i = 0; i < 5; ++i) {
    const Tensors own = gradients({x[i], y[i]});
    for (std::size_t p = 0; p < own.size(); ++p) EXPECT_TRUE(matches(all[p][i], own[p], 1e-12));
  }

  const Tensor filters = variable({4, 3, 1, 3, 3}, device());
  const Tensor before = model(x[0]);
  expect_like_a_loop(
      [&](Mapper map) {
        return map(
            [&](const Tensor& own) {
              return nn::functional_call(model, {{"0.weight", own}}, x[0]);
            },
            filters);
      },
      {filters, model.parameters().back()});
  EXPECT_TRUE(refuses(
      [&] {
        nn::functional_call(model, {{"0.weight", filters}}, x[0]);
      },
      "[4, 3, 1, 3, 3]"));
  EXPECT_TRUE(refuses(
      [&] {
        nn::functional_call(model, {{"w", filters}}, x[0]);
      },
      "no tensor named \"w\""));
  EXPECT_TRUE(matches(model(x[0]), before, 0));

  model.eval();
  nn::Sequential twin = nn::clone(model, make);
  EXPECT_FALSE(twin.training());
  EXPECT_TRUE(matches(twin(x[0]), before, 0));
  optim::SGD(twin.parameters(), {.lr = 1}).minimize(sum(twin(x[0])));
  EXPECT_FALSE(matches(twin(x[0]), before, 1e-3));
  EXPECT_TRUE(matches(model(x[0]), before, 0));
  EXPECT_TRUE(refuses([&] { nn::clone(model); }, "0.weight"));
}

TEST_P(Vmap, SumsASharedWeightsGradientWithoutStoringEachMembers) {
  const Tensor w = variable({200, 200}, device());
  const Tensor words = randint(0, 200, {500}, {.device = device()});
  const Tensor loss =
      sum(vmap([&](const Tensor& word) { return tanh(linear(embedding(word, w), w)); }, words));
  synchronize(device());
  reset_peak_memory(device());
  const int64_t before = memory_usage(device()).in_use;
  const Tensor found = grad(loss, {w})[0];
  EXPECT_TRUE(matches(found, grad(sum(tanh(linear(embedding(words, w), w))), {w})[0], 1e-10));
  EXPECT_LT(memory_usage(device()).peak - before, 100 * w.numel() * 8);
}

TEST_P(Vmap, DrawsForEachMember) {
  const Tensor x = ones({6, 400}, on_device()).set_requires_grad();
  const auto differ = [](const Tensor& all) { return any(ne(all[0], all[1])).item<bool>(); };
  EXPECT_TRUE(differ(vmap([&](const Tensor& /*v*/) { return randn({9}, on_device()); }, x)));
  EXPECT_TRUE(
      differ(vmap([&](const Tensor& /*v*/) { return randperm(30, {.device = device()}); }, x)));
  EXPECT_TRUE(differ(vmap([](const Tensor& v) { return multinomial(v, 9); }, x)));
  const Tensor sequence = randn({1, 8, 4}, on_device());
  EXPECT_TRUE(differ(vmap(
      [&](const Tensor& /*v*/) {
        return scaled_dot_product_attention(sequence, sequence, sequence, {.dropout = 0.5});
      },
      x)));
  const Tensor nested = vmap(
      [&](const Tensor& v) { return vmap([](const Tensor& e) { return rand_like(e); }, v); }, x);
  EXPECT_TRUE(differ(nested) && differ(nested[0]));

  const Function drop = [](const Tensor& v) { return dropout(v, 0.5); };
  for (const Tensor& kept : {vmap([&](const Tensor& v) { return checkpoint(drop, v); }, x),
                             checkpoint([=](const Tensor& all) { return vmap(drop, all); }, x)}) {
    EXPECT_TRUE(differ(kept));
    EXPECT_TRUE(matches(grad(sum(kept), {x})[0], kept, 0));
  }
  const Tensor slopes = jacobian([&](const Tensor& v) { return checkpoint(drop, v) * 1; }, x[0]);
  EXPECT_NEAR(sum(slopes).item<double>(), 400, 120);
}

TEST_P(Vmap, CallsACustomOpThatReadsTheHostForEachMember) {
  const auto on_host = [&](const Tensor& x, double factor) {
    return values({factor * x.item<double>()}, {});
  };
  const CustomOp triple(
      "triple", [&](const Tensors& in) { return on_host(in[0], 3); },
      [&](const CustomOp::Point& at) { return Tensors{on_host(at.grad, 3)}; });
  const Tensor x = leaf({1, 2, 4});
  const Tensor y = vmap([&](const Tensor& v) { return triple(v); }, x);
  EXPECT_TRUE(near(y, {3, 6, 12}));
  EXPECT_TRUE(near(grad(sum(y * y), {x})[0], {18, 36, 72}));
}

TEST_P(Vmap, AddsUpTheGradientsOfBackwardAsALoopWould) {
  Tensor w = leaf({2}, {});
  (w * 100).backward();
  const Tensor seen = vmap(
      [&](const Tensor& v) {
        (w * v).backward();
        return w.grad();
      },
      values({1, 2, 4}));
  EXPECT_TRUE(near(seen, {101, 102, 104}));
  EXPECT_TRUE(near(w.grad(), {107}));
}

TEST_P(Vmap, RefusesWhatOnlyALoopCanDoAndLosesNothing) {
  const Tensor x = randn({3, 4, 2}, on_device());
  EXPECT_TRUE(refuses([&] { vmap([](const Tensor& v) { return v * sum(v).item<double>(); }, x); },
                      "the host cannot read it"));
  Tensor total = ones({4, 2}, on_device());
  EXPECT_TRUE(refuses([&] { vmap([&](const Tensor& v) { return total += v; }, x); },
                      "a tensor that it captured"));
  EXPECT_TRUE(matches(total, ones({4, 2}, on_device()), 0));
  nn::BatchNorm1d norm(2);
  norm.to(device());
  EXPECT_TRUE(refuses([&] { vmap([&](const Tensor& v) { return norm(v); }, x); }, "batch norm"));
  EXPECT_TRUE(near(norm.state_dict().at("running_mean"), {0, 0}));

  Tensor escaped;
  const Tensor doubled = vmap(
      [&](const Tensor& v) {
        Tensor own = zeros_like(v);
        own += v;
        escaped = v;
        return own += v;
      },
      x);
  EXPECT_TRUE(matches(doubled, 2 * x, 0));
  EXPECT_TRUE(refuses([&] { sum(escaped).item<double>(); }, "has escaped"));

  const MultiFunction same = [](const Tensors& in) { return in; };
  EXPECT_TRUE(refuses(
      [&] {
        vmap(same, {x, x[0]});
      },
      "input 1 is [4, 2] but input 0 is [3, 4, 2]"));
  EXPECT_TRUE(refuses([&] { vmap(same, {sum(x)}); }, "no axis to map over"));
  EXPECT_TRUE(refuses([&] { vmap(same, Tensors()); }, "no inputs"));
  EXPECT_EQ(vmap([](const Tensor& v) { return softmax(matmul(v, transpose(v, 0, 1))); },
                 slice(x, 0, 0, 0))
                .shape(),
            Shape({0, 4, 4}));
}

}  // namespace
}  // namespace tapewind::test
