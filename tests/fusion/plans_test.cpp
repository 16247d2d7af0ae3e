// When plans are made and kept, and what a user can see of that.
#include <cstdlib>

#include "fusion/cache.hpp"
#include "tests/fusion/scripts.hpp"
#include "tests/support/environment.hpp"

namespace tapewind::test {
namespace {

// Three instructions that merge into one.
void small_step(int64_t width) {
  const Tensor x = ones({width});
  EXPECT_TRUE(near(fused([&] { return relu(x * 2 + 1); })[0], {3}));
}

void five_small_steps() {
  for (int step = 0; step < 5; ++step) small_step(4);
}

TEST(Plans, AreMadeAtSecondSightAndThenReused) {
  const FusionCounters counters = counted(Fusion::repeated, five_small_steps);
  EXPECT_EQ(counters.unplanned_flushes, 1);
  EXPECT_EQ(counters.planned_flushes, 4);
  EXPECT_EQ(counters.plans_built, 1);
  EXPECT_EQ(counters.instructions_recorded, 5 * 3);
  EXPECT_EQ(counters.instructions_run, 3 + 4);
}

TEST(Plans, AreMadeAtFirstSightOrNeverIfAsked) {
  EXPECT_EQ(counted(Fusion::always, five_small_steps).planned_flushes, 5);
  EXPECT_EQ(counted(Fusion::off, five_small_steps).instructions_recorded, 0);
}

TEST(Plans, ServeEveryStepOfATrainingLoop) {
  const FusionCounters counters = counted(Fusion::repeated, [] {
    nn::Sequential model(nn::Linear(8, 8), nn::Dropout(), nn::Linear(8, 3));
    optim::Adam optimizer(model.parameters());
    for (const Batch& batch : Batches(randn({400, 8}), randint(0, 3, {400}), {4, true})) {
      optimizer.set_lr(optimizer.lr() * 0.9);
      fused([&] { optimizer.minimize(cross_entropy(model(batch.inputs), batch.targets)); });
    }
  });
  EXPECT_EQ(counters.plans_built, 1);
  EXPECT_GE(counters.planned_flushes, 97);
}

TEST(Plans, AreNotMadeForWorkThatNeverRepeats) {
  const FusionCounters counters = counted(Fusion::repeated, [] {
    for (int64_t width = 1; width <= 500; ++width) small_step(width);
  });
  EXPECT_EQ(counters.plans_built, 0);
}

TEST(Plans, ThatWentUnusedLongestMakeRoom) {
  constexpr int64_t most = detail::most_cache_entries;
  counted(Fusion::always, [] {
    for (int64_t width = 2; width <= 2 * most; ++width) {
      small_step(1);
      small_step(width);
    }
    EXPECT_EQ(fusion_counters().plans_built, 2 * most);
    small_step(2);
    EXPECT_EQ(fusion_counters().plans_built, 2 * most + 1);
  });
}

TEST(Plans, AreNotRemadeOnEveryTurnOfACycleTooLongToKeep) {
  constexpr int64_t cycle = 2 * detail::most_cache_entries;
  const FusionCounters counters = counted(Fusion::repeated, [] {
    for (int64_t step = 0; step < 20 * cycle; ++step) small_step(1 + step % cycle);
  });
  EXPECT_LE(counters.plans_built, cycle);
}

TEST(Plans, StayRightWhenEndlessShapesMakeTheThreadForgetThem) {
  counted(Fusion::repeated, [] {
    five_small_steps();
    const Tensor wide = ones({40000});
    fused([&] {
      for (int64_t step = 1; step < 40000; ++step) slice(wide, 0, 0, step + 1, step) + 1;
    });
    const int64_t before = fusion_counters().plans_built;
    five_small_steps();
    EXPECT_EQ(fusion_counters().plans_built, before + 1);
  });
}

TEST(Plans, CoverALongLoopWithOnePlanOfItsBody) {
  const FusionCounters counters = counted(Fusion::repeated, [] {
    Tensor total = scalar(0);
    fused([&] {
      for (int i = 0; i < 70000; ++i) total += 1;
    });
    EXPECT_TRUE(near(total, {70000}, 0));
  });
  EXPECT_EQ(counters.planned_flushes, 1);
  EXPECT_EQ(counters.unplanned_flushes, 0);
  EXPECT_EQ(counters.plans_built, 1);
}

// The environment is read once, so each of these runs in a new process.
class PlansFromTheEnvironment : public ::testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  [[noreturn]] static void exit_with_planned_flushes(const char* variable, const char* setting) {
    setenv(variable, setting, 1);
    five_small_steps();
    small_step(5);
    std::exit(static_cast<int>(fusion_counters().planned_flushes));
  }
};

TEST_F(PlansFromTheEnvironment, CanBeSwitched) {
  using ::testing::ExitedWithCode;
  EXPECT_EXIT(exit_with_planned_flushes("TAPEWIND_FUSE", "0"), ExitedWithCode(0), "^$");
  EXPECT_EXIT(exit_with_planned_flushes("TAPEWIND_FUSE", "always"), ExitedWithCode(6), "^$");
  const auto misspell = [] {
    setenv("TAPEWIND_FUSE", "off", 1);
    std::exit(refuses(five_small_steps, "must be 0, 1 or always") ? 0 : 1);
  };
  EXPECT_EXIT(misspell(), ExitedWithCode(0), "");
}

TEST_F(PlansFromTheEnvironment, ExplainThemselvesAndEachMiss) {
  EXPECT_EXIT(exit_with_planned_flushes("TAPEWIND_EXPLAIN", "1"), ::testing::ExitedWithCode(4),
              "it is the first on this thread.*\n.*\n"
              ".*3 instructions became 1 kernel.*arena of 0 bytes.*\n.*map .multiply add relu.*\n"
              ".*no plan .* is float32 .5.*it was float32 .4");
}

}  // namespace
}  // namespace tapewind::test
