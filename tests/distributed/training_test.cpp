#include "tests/distributed/fixture.hpp"
#include "tests/distributed/problem.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_WORLD_SUITE(Training, all_devices());

constexpr std::size_t one_bucket = 1 << 20;
constexpr std::size_t four_buckets = 600;

void train(const Perceptron& model, optim::Optimizer optimizer, const Batches& batches,
           bool is_fused) {
  for (int epoch = 0; epoch < 4; ++epoch) {
    for (const Batch& batch : batches) {
      const auto step = [&] {
        model.loss(batch).backward();
        nn::clip_grad_norm(model.parameters(), 0.5);
        optimizer.step();
        optimizer.zero_grad();
      };
      is_fused ? fused(step) : step();
    }
  }
}

optim::SGD descent(const nn::Module& model) {
  return {model.parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 1e-3}};
}

TEST_P(Training, GivesTheWeightsOfOneProcess) {
  const Perceptron alone(0, device());
  train(alone, descent(alone), shuffled_batches(device()), false);
  EXPECT_GT(largest_difference(alone, Perceptron(0, device())), 0.1);

  for (const std::size_t bucket_bytes : {one_bucket, four_buckets}) {
    rejoin({.bucket_bytes = bucket_bytes});
    for (const bool is_fused : {false, true}) {
      Perceptron model(rank(), device());
      const optim::SGD optimizer = world->wrap(model, descent(model));
      train(model, optimizer, shuffled_batches(device(), world->shard()), is_fused);
      EXPECT_LT(largest_difference(model, alone), 1e-10) << bucket_bytes << ' ' << is_fused;
      for (const Tensor& weights : model.parameters()) {
        EXPECT_TRUE(matches(weights, world->broadcast(weights), 0)) << "the replicas differ";
      }
    }
  }
}

// The transfers are long enough for a missing wait to show.
TEST_P(Training, LargeBucketsArriveWhole) {
  Tensors weights;
  while (weights.size() < 3) weights.push_back(zeros({1 << 21}, on_device()).set_requires_grad());
  world->replicate(weights);
  optim::SGD optimizer(weights, {.lr = 1});
  for (int step = 1; step <= 4; ++step) {
    fused([&] {
      optimizer.minimize(sum(weights[0] + 2 * weights[1] + 3 * weights[2]) * step * (rank() + 1));
    });
  }
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double expected = -10 * (i + 1.0) * triangle() / ranks();
    EXPECT_TRUE(near(stack({max(weights[i]), -max(-weights[i])}), {expected, expected}));
  }
}

TEST_P(Training, AFusedStepIsOnePlanPerBucketAndOneForTheUpdate) {
  if (world->transport(cpu()) == distributed::Transport::none) GTEST_SKIP() << "nothing is sent";
  for (const auto& [bucket_bytes, plans] : {std::pair(one_bucket, 2), std::pair(four_buckets, 5)}) {
    rejoin({.bucket_bytes = bucket_bytes});
    Perceptron model(0, device());
    optim::SGD optimizer = world->wrap(model, descent(model));
    const Batch batch = *shuffled_batches(device()).begin();
    const auto step = [&] { fused([&] { optimizer.minimize(model.loss(batch)); }); };
    // Earlier tests may have filled the cache, which then plans only work seen 32 times.
    for (int warm_up = 0; warm_up < 40; ++warm_up) step();
    const FusionCounters before = fusion_counters();
    step();
    const FusionCounters after = fusion_counters();
    EXPECT_EQ(after.planned_flushes - before.planned_flushes, plans);
    EXPECT_EQ(after.unplanned_flushes, before.unplanned_flushes);
    EXPECT_EQ(after.plans_built, before.plans_built);
  }
}

}  // namespace
}  // namespace tapewind::test
