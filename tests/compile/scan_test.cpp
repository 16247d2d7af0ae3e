#include "tests/compile/compare.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE_OF(SteppedTest, Scan, all_places());

using Step = std::function<Scanned(const Tensors&, const Tensors&)>;
using Scanner = std::function<Scanned(const Step&, const Tensors&, const Tensors&)>;

Scanned by_hand(const Step& step, const Tensors& state, const Tensors& inputs) {
  Scanned last{state, {}};
  Tensors outputs;
  for (int64_t t = 0; t < inputs[0].size(0); ++t) {
    last = step(last.state, {inputs[0][t]});
    outputs.push_back(last.outputs[0]);
  }
  return {last.state, {stack(outputs)}};
}

Scanner scanner(const ScanOptions& options) {
  return [=](const Step& step, const Tensors& state, const Tensors& inputs) {
    return scan(step, state, inputs, options);
  };
}

TEST_P(Scan, IsItsLoopToAnyOrderNestedAndCompiled) {
  const Tensor w = weight({3, 3}, device()), x = weight({21, 2, 3}, device()),
               start = weight({3}, device());
  const auto program = [&](const Scanner& loop) {
    return [&, loop] {
      const Tensor gain = tanh(w);
      const Step inner = [&](const Tensors& state, const Tensors& in) {
        Tensor next = state[0] * 0.5;
        next += sin(matmul(gain, state[0]) + in[0]) + 0.1 * randn_like(next);
        return Scanned{{next, state[0]}, {sum(next * state[1])}};
      };
      const Scanned all =
          loop([&](const Tensors& state, const Tensors& in) { return loop(inner, state, in); },
               {start, start}, {x});
      return all.outputs[0] + sum(all.state[1]);
    };
  };
  for (const bool recompute : {false, true}) {
    const auto scanned = program(scanner({.recompute = recompute}));
    expect_same_derivatives(GetParam().fused, scanned, program(by_hand), {x, w, start});
    const Compiled compiled =
        compile([&](const Tensors& /*none*/) { return Tensors{scanned()}; }, {});
    expect_same_derivatives(GetParam().fused, [&] { return compiled({})[0]; }, program(by_hand),
                            {x, w, start});
  }
}

TEST_P(Scan, WorksUnderVmapAndForwardMode) {
  const Tensor w = weight({2}, device()), x = weight({3, 6, 2}, device());
  const auto program = [&](const Scanner& loop) {
    const Function filter = [&, loop](const Tensor& signal) {
      const Tensor level = mean(signal);
      return loop(
                 [&](const Tensors& state, const Tensors& in) {
                   return Scanned{{tanh(state[0] * w + in[0] - level)}, {state[0]}};
                 },
                 {zeros_like(w)}, {signal})
          .outputs[0];
    };
    return [&, filter] { return vmap(filter, x) + jvp(filter, x[0], x[1]).second; };
  };
  expect_same_derivatives(GetParam().fused, program(scanner({})), program(by_hand), {x, w});
}

TEST_P(Scan, TradesMemoryForRecomputation) {
  const Tensor start = rand({20000}, on_device()).set_requires_grad();
  const auto peak_of = [&](bool recompute) {
    synchronize(device());
    reset_peak_memory(device());
    const int64_t before = memory_usage(device()).in_use;
    step([&] {
      const Step turn = [](const Tensors& state, const Tensors& /*none*/) {
        return Scanned{{sin(state[0])}, {}};
      };
      sum(scan(turn, {start}, {}, {.length = 400, .recompute = recompute}).state[0]).backward();
    });
    return memory_usage(device()).peak - before;
  };
  EXPECT_LT(4 * peak_of(true), peak_of(false));
}

TEST_P(Scan, TracesOnceAndChecksItsArguments) {
  int runs = 0;
  const Step add = [&](const Tensors& state, const Tensors& in) {
    ++runs;
    return Scanned{{state[0] + in[0]}, {state[0]}};
  };
  const Tensor zero = values({0}, {});
  const Scanned sums = step([&] { return scan(add, {zero}, {values({1, 2, 3})}); });
  EXPECT_EQ(runs, 1);
  EXPECT_TRUE(near(sums.state[0], {6}));
  EXPECT_TRUE(near(sums.outputs[0], {0, 1, 3}));
  EXPECT_EQ(scan(add, {zero}, {values({})}).outputs[0].shape(), Shape{0});
  EXPECT_TRUE(refuses(
      [&] {
        scan(add, {zero}, {ones({3, 2}, on_device())});
      },
      "state 0 starts as [] float32"));
  EXPECT_TRUE(refuses(
      [&] {
        scan(add, {zero}, {values({1}), values({1, 2})});
      },
      "input 1 is [2], but needs a first axis of 1 steps"));
  EXPECT_TRUE(refuses([&] { scan(add, {zero}, {}); }, ".length"));
  EXPECT_TRUE(refuses([&] { scan(add, {zero, zero}, {values({1})}); }, "gives one of 1"));
}

}  // namespace
}  // namespace tapewind::test
