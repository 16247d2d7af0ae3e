// Ten times the model or the data costs at most ten times as much. It is counted, and not timed.
#include <future>

#include "tests/support/tally.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

struct Size {
  int64_t batch = 8;
  int64_t depth = 2;
  int64_t steps = 8;
};

struct Cost {
  int64_t instructions = 0;
  int64_t bytes_written = 0;
  int64_t instructions_planned = 0;
  int64_t peak_bytes = 0;
};

struct Block : nn::Module {
  static constexpr int64_t width = 64;

  Tensor operator()(const Tensor& x) const {
    Tensors states;
    for (int64_t t = 0; t < x.size(0); ++t)
      states.push_back(cell(x[t], t > 0 ? states.back() : Tensor()));
    return norm(x + mix(layer(stack(states)).output));
  }
  void visit(nn::Visitor& visitor) override {
    visitor("cell", cell);
    visitor("layer", layer);
    visitor("mix", mix);
    visitor("norm", norm);
  }

  nn::GRUCell cell{width, width};
  nn::LSTM layer{width, width};
  nn::Linear mix{width, width};
  nn::LayerNorm norm{width};
};

// Of a warm training step, the model and the optimizer's state included.
Cost cost_of(Size size, const Place& place) {
  const int64_t in_use_before = memory_usage(place.device).in_use;
  std::vector<Block> blocks(size.depth);
  Tensors parameters;
  for (Block& block : blocks) {
    block.to(place.device);
    for (const Tensor& parameter : block.parameters()) parameters.push_back(parameter);
  }
  optim::Adam optimizer(parameters);
  const auto body = [&] {
    Tensor x = randn({size.steps, size.batch, Block::width},
                     {.device = place.device, .requires_grad = true});
    for (const Block& block : blocks) x = block(x);
    optimizer.minimize(mean(x * x));
  };
  const auto train = [&] { place.fused ? fused(body) : body(); };
  for (int warming = 0; warming < 3; ++warming) train();

  reset_peak_memory(place.device);
  const int64_t planned_before = fusion_counters().instructions_run;
  const Tally tally(train);
  return {tally.instructions, tally.bytes, fusion_counters().instructions_run - planned_before,
          memory_usage(place.device).peak - in_use_before};
}

TAPEWIND_SUITE_OF(SteppedTest, Scaling, all_places());

TEST_P(Scaling, IsLinearInBatchDepthAndSequence) {
  // Each on a thread of its own, which has no arena yet.
  const auto measure = [](Size size) {
    return std::async(std::launch::async, cost_of, size, GetParam()).get();
  };
  const Cost once = measure({});
  ASSERT_EQ(once.instructions_planned > 0, GetParam().fused);
  for (int64_t Size::*const axis : {&Size::batch, &Size::depth, &Size::steps}) {
    const auto measure_times = [&](int64_t factor) {
      Size size;
      size.*axis *= factor;
      return measure(size);
    };
    const Cost twice = measure_times(2);
    const Cost tenfold = measure_times(10);
    EXPECT_GT(twice.bytes_written, once.bytes_written);
    EXPECT_LE(tenfold.peak_bytes, 10 * once.peak_bytes);
    // By their growth, since the first step or layer has less to do than the others.
    for (const auto count :
         {&Cost::instructions, &Cost::bytes_written, &Cost::instructions_planned}) {
      EXPECT_LE(tenfold.*count - once.*count, 9 * (twice.*count - once.*count));
    }
  }
}

}  // namespace
}  // namespace tapewind::test
