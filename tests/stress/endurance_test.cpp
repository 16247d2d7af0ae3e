// Long runs and long tapes. TAPEWIND_FULL_STRESS=1 makes them fifty times as long.
#include <malloc.h>
#include <pthread.h>

#include <future>

#include "tests/stress/learner.hpp"
#include "tests/stress/length.hpp"

#ifdef TAPEWIND_CUDA
#include <cuda_runtime_api.h>
#endif

namespace tapewind::test {
namespace {

int64_t in_full_or_brief(int64_t full) { return full_stress() ? full : full / 50; }

// As the system sees it, so that what the library does not count is there too.
struct Footprint {
  explicit Footprint(Device device) {
    synchronize(device);
    const struct mallinfo2 host = mallinfo2();
    heap = static_cast<int64_t>(host.uordblks + host.hblkhd);
    const MemoryUsage usage = memory_usage(device);
    counted = usage.in_use + usage.cached;
#ifdef TAPEWIND_CUDA
    std::size_t free = 0;
    std::size_t total = 0;
    if (device != cpu() && cudaMemGetInfo(&free, &total) == cudaSuccess) {
      gpu = static_cast<int64_t>(total - free);
    }
#endif
  }

  int64_t heap = 0;
  int64_t counted = 0;
  int64_t gpu = 0;
};

TAPEWIND_SUITE_OF(SteppedTest, Endurance, all_places());

TEST_P(Endurance, AMillionStepsLeaveMemoryFlat) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizer has the heap, and looks for leaks by itself";
  nn::Sequential model(nn::Linear(8, 16), nn::ReLU(), nn::Dropout(0.1), nn::Linear(16, 3));
  model.to(device());
  optim::Adam optimizer(model.parameters());
  const Batches batches(randn({76, 8}), randint(0, 3, {76}),
                        {.size = 8, .shuffle = true, .device = device()});
  const auto train = [&](int64_t steps) {
    for (int64_t epoch = 0; epoch < steps / batches.size(); ++epoch) {
      optimizer.set_lr(1e-2 / static_cast<double>(epoch + 1));
      Tensor total = scalar(0, on_device());
      for (const Batch& batch : batches) {
        step([&] {
          const Tensor loss = cross_entropy(model(batch.inputs), batch.targets);
          optimizer.minimize(loss);
          total += loss.detach();
        });
      }
      ASSERT_GE(total.item<double>(), 0);
    }
  };

  train(10'000);
  const Footprint warm(device());
  const int64_t steps = in_full_or_brief(1'000'000);
  train(steps);
  const Footprint after(device());
  EXPECT_EQ(after.counted, warm.counted);
  EXPECT_EQ(after.gpu, warm.gpu);
  EXPECT_LE(after.heap, warm.heap + 16'384);  // Less than a byte a step, even in a brief run.
  RecordProperty("heap_growth", std::to_string(after.heap - warm.heap));
}

void run_on_a_small_stack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{256} << 10U);
  const auto run = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_P(Endurance, TenMillionEntriesAreDifferentiatedAndDroppedOnASmallStack) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizer's own frames need a large stack";
  run_on_a_small_stack([&] {
    const int64_t entries = in_full_or_brief(10'000'000);
    const Tensor x = leaf({1}, {}, DType::float64);
    const auto chain = [&] {
      Tensor y = x;
      for (int64_t i = 0; i < entries; ++i) y = y + x;
      return y;
    };
    const auto expected = static_cast<double>(entries + 1);
    EXPECT_TRUE(near(step(chain), {expected}, 0));
    step([&] { chain().backward(); });
    EXPECT_TRUE(near(x.grad(), {expected}, 0));
  });
}

TEST_P(Endurance, EveryKindOfLayerTrainsOnASmallStack) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizer's own frames need a large stack";
  std::vector<float> trained;
  run_on_a_small_stack([&] { trained = train_reader(3, GetParam()); });
  EXPECT_TRUE(trained == std::async(std::launch::async, train_reader, 3, GetParam()).get());
}

}  // namespace
}  // namespace tapewind::test
