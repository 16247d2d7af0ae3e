// Tensors that are made before `main`, or used after it or after their thread.
#include <cstdio>
#include <thread>

#include "core/platform/thread_object.hpp"
#include "tests/stress/learner.hpp"

namespace tapewind::test {
namespace {

// NOLINTNEXTLINE(cert-err58-cpp)
const Tensor made_before_main = fused([] { return sum(exp(zeros({3}))); });

TEST(BeforeMain, OpsAlreadyWork) { EXPECT_TRUE(near(made_before_main, {3})); }

// A program's global state, in the middle of an epoch and of a step. It is made before it first
// uses the library, and so is destroyed after the library's own objects and CUDA's runtime.
class Trainer {
 public:
  void start(const Place& place) {
    place_ = place;
    model_.emplace().to(place.device);
    optimizer_.emplace(model_->parameters());
    batches_.emplace(random_tokens(64, cpu()), randint(0, Reader::classes, {64}),
                     BatchOptions{.size = 8, .shuffle = true, .device = place.device});
    for (batch_ = batches_->begin(); steps_ < 3; ++batch_) train();
    unfinished_ = sum((*model_)(batch_->inputs));
  }

  Tensor train_without_reading() {
    const auto body = [&] {
      const Tensor loss = cross_entropy((*model_)(batch_->inputs), batch_->targets);
      optimizer_->minimize(loss);
      return loss.detach();
    };
    return place_.fused ? fused(body) : body();
  }

  ~Trainer() {
    if (!model_) return;
    try {
      train();
      std::fprintf(stderr, "[%d steps]", steps_);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "[%s]", error.what());
    }
  }

 private:
  void train() { steps_ += train_without_reading().item<double>() > 0 ? 1 : 0; }

  Place place_;
  std::optional<Reader> model_;
  std::optional<optim::Adam> optimizer_;
  std::optional<Batches> batches_;
  Batches::Iterator batch_;
  Tensor unfinished_;
  int steps_ = 0;
};

Trainer global_trainer;

// CUDA may have shut down by then.
const char* last_words(Device device) {
  return device == cpu() ? R"(\[4 steps\])" : R"(\[(4 steps|cuda: .*)\])";
}

TAPEWIND_SUITE_OF(SteppedTest, ExitDeathTest, all_places());

// NOLINTBEGIN(concurrency-mt-unsafe)
TEST_P(ExitDeathTest, AGlobalModelIsUsedAndDestroyedAfterMain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [&] {
    global_trainer.start(GetParam());
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), last_words(device()));
}

TEST_P(ExitDeathTest, AModelOfOneThreadIsUsedWhileThatThreadEnds) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [&] {
    std::thread([&] { detail::platform::thread_object<Trainer>().start(GetParam()); }).join();
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), R"(\[4 steps\])");
}

TEST_P(ExitDeathTest, AProgramMayEndInsideAStep) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [&] {
    global_trainer.start(GetParam());
    step([&] {
      global_trainer.train_without_reading();
      std::exit(0);
    });
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), last_words(device()));
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace tapewind::test
