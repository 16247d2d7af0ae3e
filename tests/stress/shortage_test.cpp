// Running out of memory, really: the host's is limited, and a GPU's is filled.
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "tests/stress/learner.hpp"

namespace tapewind::test {
namespace {

constexpr int64_t mebibyte = 1 << 20;

Tensor mebibytes(int64_t count, Device device) {
  return zeros({count * mebibyte}, {DType::uint8, device});
}

bool runs_out(const std::function<void()>& action) {
  try {
    action();
    return false;
  } catch (const OutOfMemory&) {
    return true;
  }
}

// Leaves a device only so much room while it lives.
class Squeeze {
 public:
  explicit Squeeze(Device device) : device_(device) {
    release_cached_memory(device);
    ballast_.reserve(1 << 16);
    getrlimit(RLIMIT_AS, &limit_);
    mebibytes(piece, device);  // Loads the kernel while there is room.
    if (device == cpu()) {
      std::ifstream("/proc/self/statm") >> limit_.rlim_cur;
      limit_.rlim_cur *= getpagesize();
      setrlimit(RLIMIT_AS, &limit_);
    } else {
      fill_with(2048);
      ballast_.pop_back();
    }
    fill_with(piece);
  }
  Squeeze(const Squeeze&) = delete;
  Squeeze& operator=(const Squeeze&) = delete;
  ~Squeeze() {
    limit_.rlim_cur = limit_.rlim_max;
    setrlimit(RLIMIT_AS, &limit_);
    ballast_.clear();
    release_cached_memory(device_);
  }

  // On a GPU the room is in spare blocks, which the library must release before it can be used.
  void add_room(int64_t mebibytes) {
    if (device_ != cpu()) return ballast_.resize(ballast_.size() - mebibytes / piece);
    limit_.rlim_cur += mebibytes * mebibyte;
    setrlimit(RLIMIT_AS, &limit_);
  }

 private:
  static constexpr int64_t piece = 2;

  void fill_with(int64_t size) {
    while (!runs_out([&] { ballast_.push_back(mebibytes(size, device_)); })) {
    }
  }

  Device device_;
  rlimit limit_{};
  Tensors ballast_;
};

TAPEWIND_SUITE_OF(SteppedTest, Shortage, all_places());

TEST_P(Shortage, SaysHowMuchWasAskedForAndIsInUse) {
  release_cached_memory(device());
  const Tensor held = mebibytes(96, device());
  const auto ask = [&] { step([&] { return mebibytes(int64_t{1} << 30, device()); }); };
  EXPECT_TRUE(runs_out(ask));
  const int64_t in_use = memory_usage(device()).in_use / mebibyte;
  EXPECT_GE(in_use, 96);
  EXPECT_TRUE(refuses(ask, "1073741824.0 MiB were asked for, with " + std::to_string(in_use)));
  if (is_sanitized) return;  // Its `new` aborts where it should throw.
  EXPECT_TRUE(runs_out([&] { expand(held[0], {int64_t{1} << 50}).to_vector<float>(); }));
}

TEST_P(Shortage, AtAnyPointOfAStepLeavesAModelThatTrainsOnASmallerBatch) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizer's addresses cannot be limited";
  Reader model;
  model.to(device());
  optim::Adam optimizer(model.parameters());
  const auto train = [&](int64_t batch) {
    optimizer.zero_grad();
    step([&] {
      const Tensor classes = randint(0, Reader::classes, {batch}, {.device = device()});
      optimizer.minimize(cross_entropy(model(random_tokens(batch, device())), classes));
    });
    synchronize(device());
  };
  const auto weights = [&] { return model.embed.weight.to_vector<float>(); };
  train(2);

  Squeeze squeeze(device());
  int failures = 0;
  for (bool fits = false; !fits;) {
    squeeze.add_room(8);
    const std::vector<float> before = weights();
    fits = !runs_out([&] { train(2048); });
    failures += fits ? 0 : 1;
    ASSERT_EQ(weights() != before, fits) << failures;
    train(2);
    ASSERT_NE(weights(), before) << failures;
  }
  EXPECT_GE(failures, 5);
  for (const Tensor& parameter : model.parameters())
    EXPECT_LT(max(abs(parameter)).item<double>(), 10);
}

TEST_P(Shortage, ComesOnlyAfterCachesWereReleased) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizer's addresses cannot be limited";
  const auto large_step = [&] {
    return step([&] { return sum(softmax(ones({10, mebibyte / 2}, on_device()), 0)); });
  };
  const Tensor expected = large_step();
  std::thread([] { zeros({1}); }).join();  // The C library keeps its stack and heap for the next.

  Squeeze squeeze(device());
  squeeze.add_room(120);
  for (int turn = 0; turn < 3; ++turn) large_step();
  std::thread([&] { mebibytes(64, device()); }).join();
  EXPECT_FALSE(runs_out([&] { mebibytes(112, device()); }));
  EXPECT_TRUE(runs_out([&] { mebibytes(256, device()); }));
  EXPECT_TRUE(matches(large_step(), expected, 0));
}

TEST_P(Shortage, OfRoomForTheTapeItselfIsAnErrorToo) {
  if (is_sanitized || device() != cpu()) GTEST_SKIP() << "the host's addresses cannot be limited";
  const Tensor x = leaf({1}, {});
  Squeeze squeeze(cpu());
  squeeze.add_room(16);
  for (int turn = 0; turn < 3; ++turn) {
    EXPECT_TRUE(runs_out([&] {
      for (Tensor y = x;;) y = step([&] { return y * x; });
    }));
  }
  step([&] { (x * x).backward(); });
  EXPECT_TRUE(near(x.grad(), {2}));
}

// In a process that has used none of NVIDIA's libraries, and few kernels.
TAPEWIND_SUITE_OF(SteppedTest, ShortageDeathTest, (std::vector<Place>{{cuda()}, {cuda(), true}}));

TEST_P(ShortageDeathTest, SpareBlocksMakeWayForTheDriver) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  set_fusion(Fusion::always);
  const auto program = [&] {
    const Tensor x = ones({16, 64, 32, 32}, on_device());
    const Tensor filters = ones({64, 64, 3, 3}, on_device());
    const auto crowded = [&](const auto& body) {
      Squeeze squeeze(device());
      squeeze.add_room(1024);
      return step(body).template item<double>();
    };
    const Tensor square = reshape(x, {1024, 1024});
    const bool is_right = crowded([&] { return max(matmul(square, square)); }) == 1024 &&
                          crowded([&] { return max(conv2d(x, filters)); }) > 575;
    std::_Exit(is_right ? 0 : 1);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tapewind::test
