// What a warm fused step must do without: the heap, the device's allocator, and locks.
#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include "tests/fusion/tripwires.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

using Step = std::function<void()>;

Trips trips_when_warm(const Step& step, Device device) {
  const auto run = [&] {
    for (int i = 0; i < 40; ++i) fused(step);
    synchronize(device);
  };
  run();
  const int64_t planned = fusion_counters().planned_flushes;
  Trips trips = trips_during(run);
  EXPECT_EQ(fusion_counters().planned_flushes - planned, 40);
  return trips;
}

class WarmStep : public PlacedTest {
 protected:
  void SetUp() override {
    if (!tripwires_work) GTEST_SKIP() << "the allocator cannot be replaced in this build";
    PlacedTest::SetUp();
    set_num_threads(1);
  }

  void expect_no_allocation(const Step& step) {
    const Trips trips = trips_when_warm(step, device());
    EXPECT_EQ(trips.heap, Callers{});
    EXPECT_EQ(trips.device, Callers{});
  }
};
INSTANTIATE_TEST_SUITE_P(On, WarmStep, ::testing::ValuesIn(all_devices()),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(WarmStep, TheTripwiresSeeWhatTheyAreFor) {
  std::mutex mutex;
  const Trips plain = trips_during([&] {
    const std::lock_guard lock(mutex);
    const auto number = std::make_unique<int>();
    void* volatile block = std::malloc(1);
    std::free(block);
  });
  EXPECT_EQ(plain.heap.size(), 2U);
  EXPECT_EQ(plain.locks.size(), 1U);

  // No other test has left a block of this size behind.
  const Trips cold = trips_during([&] { zeros({40'000'000}, on_device()); });
  EXPECT_NE(device() == cpu() ? cold.heap : cold.device, Callers{});
}

TEST_P(WarmStep, TrainingAnMlpOnNewBatchesAllocatesNothing) {
  nn::Sequential model(nn::Linear(400, 64), nn::ReLU(), nn::Linear(64, 10));
  model.to(device());
  const Tensor x = rand({128, 400}, on_device());
  const Tensor y = randint(0, 10, {128}, {.device = device()});
  for (optim::Optimizer optimizer : {optim::Optimizer(optim::SGD(model.parameters(), {.lr = 0.01})),
                                     optim::Optimizer(optim::Adam(model.parameters()))}) {
    int64_t start = 0;
    Tensor total = zeros({}, on_device());
    expect_no_allocation([&] {
      start = (start + 16) % 128;
      const Tensor logits = model(slice(x, 0, start, start + 16));
      const Tensor loss = cross_entropy(logits, slice(y, 0, start, start + 16));
      optimizer.set_lr(optimizer.lr() * 0.99);
      optimizer.minimize(loss);
      total += loss.detach();
    });
  }
}

TEST_P(WarmStep, TrainingThroughACellLoopAllocatesNothing) {
  nn::GRUCell cell(8, 16);
  cell.to(device());
  const Tensor x = randn({6, 4, 8}, on_device());
  optim::Adam optimizer(cell.parameters());
  expect_no_allocation([&] {
    Tensor h;
    for (int64_t t = 0; t < 6; ++t) h = cell(dropout(x[t], 0.1), h);
    optimizer.minimize(mean(h * h));
  });
}

TEST_P(WarmStep, TrainingARecurrentLayerAllocatesNothing) {
  nn::LSTM layer(8, 16);
  layer.to(device());
  const Tensor x = randn({6, 4, 8}, on_device());
  optim::Adam optimizer(layer.parameters());
  expect_no_allocation([&] { optimizer.minimize(mean(layer(x).output)); });
}

// The CPU takes another route through a product whose left factor is largely zeros.
TEST(WarmProduct, AChangeInTheShareOfZerosAllocatesNothing) {
  if (!tripwires_work) GTEST_SKIP() << "the allocator cannot be replaced in this build";
  set_num_threads(1);
  for (const auto [rows, terms, columns] :
       {std::array{64, 16, 400}, std::array{200, 300, 130}, std::array{130, 200, 1000}}) {
    const Tensor weight = randn({columns, terms});
    const Tensor dense = randn({rows, terms});
    const Tensor sparse = relu(dense - 1);
    for (const Tensor& b : {transpose(weight, 0, 1), randn({terms, columns})}) {
      for (const auto& [first, later] : {std::pair(dense, sparse), std::pair(sparse, dense)}) {
        Tensor a = first;
        const Step step = [&] { sum(tanh(matmul(a, b))).item<float>(); };
        release_cached_memory(cpu());
        trips_when_warm(step, cpu());
        a = later;
        EXPECT_EQ(trips_during([&] { fused(step); }).heap, Callers{}) << rows << " rows";
      }
    }
  }
}

TEST(WarmInference, OneExampleOnOneThreadTakesNoLockAndAllocatesNothing) {
  if (!tripwires_work) GTEST_SKIP() << "the allocator cannot be replaced in this build";
  set_num_threads(1);
  nn::Sequential mlp(nn::Linear(8, 64), nn::ReLU(), nn::Linear(64, 64));
  nn::LSTMCell cell(64, 128);
  RnnState state(zeros({1, 128}), zeros({1, 128}));
  const Tensor x = rand({1, 8});
  float level = 0;
  const Step step = [&] {
    const NoGrad no_grad;
    state = cell(mlp(x), state);
    level = sum(state.h).item<float>();
  };
  const Trips planned = trips_when_warm(step, cpu());
  for (int i = 0; i < 3; ++i) step();
  for (const Trips& trips : {planned, trips_during(step)}) {
    EXPECT_EQ(trips.heap, Callers{});
    EXPECT_EQ(trips.locks, Callers{});
  }
  EXPECT_NE(level, 0);
}

}  // namespace
}  // namespace tapewind::test
