// Every rank runs every test, and checks what it gets against what one process computes.
#pragma once

#include "tapewind/distributed.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {

class WorldTest : public PlacedTest {
 protected:
  void SetUp() override {
    rejoin({});
    const bool on_gpu = GetParam().device != cpu() && cuda_available();
    enter({on_gpu ? world->device() : GetParam().device, GetParam().fused});
  }
  void TearDown() override {
    world.reset();
    PlacedTest::TearDown();
  }

  void rejoin(distributed::WorldOptions options) { world.emplace(options); }
  int rank() const { return world->rank(); }
  int ranks() const { return world->size(); }
  bool is_last() const { return rank() == ranks() - 1; }
  // 1 + 2 + ... + ranks
  double triangle() const { return ranks() * (ranks() + 1) / 2.0; }

  std::optional<distributed::World> world;
};

// NOLINTBEGIN(bugprone-macro-parentheses): it names a class.
#define TAPEWIND_WORLD_SUITE(Suite, places)                        \
  class Suite : public ::tapewind::test::WorldTest {};             \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(places), \
                           [](const auto& test) { return name_of(test.param); })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tapewind::test
