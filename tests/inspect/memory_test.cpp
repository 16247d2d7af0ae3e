#include "tapewind/memory.hpp"

#include <thread>

#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Memory, all_devices());

TEST_P(Memory, FollowsTensorsAndRemembersItsPeak) {
  constexpr int64_t mebibyte = 1 << 20;
  reset_peak_memory(device());
  const int64_t before = memory_usage(device()).in_use;
  Tensor large = zeros({mebibyte}, on_device());
  const Tensor small = zeros({256}, on_device());
  const Tensor view = reshape(small, {16, 16});
  EXPECT_EQ(memory_usage(device()).in_use, before + 4 * mebibyte + 1024);

  large = {};
  EXPECT_EQ(memory_usage(device()).in_use, before + 1024);
  EXPECT_EQ(memory_usage(device()).peak, before + 4 * mebibyte + 1024);
  reset_peak_memory(device());
  EXPECT_EQ(memory_usage(device()).peak, before + 1024);
}

TEST(MemoryOfAThread, IsCountedAfterItEnds) {
  const int64_t before = memory_usage(cpu()).in_use;
  Tensors made;
  std::thread([&] { made = {zeros({100}), zeros({100})}; }).join();
  EXPECT_EQ(memory_usage(cpu()).in_use, before + 800);
  made.clear();
  EXPECT_EQ(memory_usage(cpu()).in_use, before);
}

}  // namespace
}  // namespace tapewind::test
