// Where recording does not pay, `fused` stops for a while.
#include <random>

#include "tests/fusion/scripts.hpp"

namespace tapewind::test {
namespace {

constexpr int chain_length = 1000;

// Tiny ops in an order that follows from the seed, with no loop and nothing to batch.
Tensor chain(unsigned seed) {
  std::mt19937 random(seed);
  Tensor x = scalar(0.5);
  for (int i = 0; i < chain_length; ++i)
    x = random() % 2 == 0 ? cos(x) : random() % 2 == 0 ? tanh(x) : x + 0.25;
  return x;
}

void check_chain(unsigned seed) {
  EXPECT_TRUE(matches(fused([&] { return chain(seed); }), chain(seed), 1e-5));
}

TEST(Backoff, RecordsFewOfTheStepsThatNeverRepay) {
  const FusionCounters counters = counted(Fusion::repeated, [] {
    for (unsigned step = 0; step < 100; ++step) check_chain(step);
  });
  EXPECT_LE(counters.instructions_recorded, 12 * chain_length);
  EXPECT_EQ(counters.unplanned_flushes, 100);
}

TEST(Backoff, EndsWhenTheStepsBeginToRepeat) {
  counted(Fusion::repeated, [] {
    for (unsigned step = 0; step < 100; ++step) check_chain(step);
    for (int step = 0; step < 52; ++step) check_chain(1000);
    const int64_t before = fusion_counters().planned_flushes;
    for (int step = 0; step < 10; ++step) check_chain(1000);
    EXPECT_EQ(fusion_counters().planned_flushes, before + 10);
  });
}

TEST(Backoff, LetsAStepThatRepeatsIntoAFullCache) {
  counted(Fusion::repeated, [] {
    for (int64_t size = 1; size <= 70; ++size) {
      for (int step = 0; step < 2; ++step) fused([&] { return tanh(ones({size}) + 1); });
    }
    for (int step = 0; step < 33; ++step) check_chain(1000);
    const int64_t before = fusion_counters().planned_flushes;
    check_chain(1000);
    EXPECT_EQ(fusion_counters().planned_flushes, before + 1);
  });
}

TEST(Backoff, LeavesOtherBodiesAlone) {
  const FusionCounters counters = counted(Fusion::repeated, [] {
    for (unsigned step = 0; step < 20; ++step) {
      check_chain(step);
      fused([] { return chain(1000); });
    }
  });
  EXPECT_EQ(counters.planned_flushes, 19);
}

TEST(Backoff, GivesUpWithinABodyThatReadsEveryResult) {
  const auto count_up = [] {
    Tensor n = scalar(0);
    fused([&] {
      while (n.item<int>() < 5000) n = fused([&] { return n + 1; });
    });
    EXPECT_TRUE(near(n, {5000}, 0));
  };
  EXPECT_LT(counted(Fusion::repeated, count_up).instructions_recorded, 500);
  EXPECT_GE(counted(Fusion::always, count_up).instructions_recorded, 5000);
}

}  // namespace
}  // namespace tapewind::test
