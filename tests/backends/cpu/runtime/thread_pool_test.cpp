#include "backends/cpu/runtime/thread_pool.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/platform/processors.hpp"
#include "tapewind/device.hpp"

#if defined(__linux__)
#include <sched.h>
#endif
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tapewind::detail::cpu_backend {
namespace {

template <class Body>
void for_each_piece_of(int pieces, const Body& body) {
  const auto run = [](const void* erased, int piece) {
    (*static_cast<const Body*>(erased))(piece);
  };
  run_tasks(pieces, {run, &body});
}

bool runs_each_piece_once(int pieces) {
  std::vector<int> runs(pieces);
  for_each_piece_of(pieces, [&](int piece) { ++runs[piece]; });
  return runs == std::vector<int>(pieces, 1);
}

// What `ask` gives on a worker.
template <class Ask>
auto on_a_worker(Ask ask) {
  decltype(ask()) answer{};
  std::atomic<bool> answered = false;
  for_each_piece_of(2, [&](int piece) {
    while (piece == 0 && !answered) std::this_thread::yield();
    if (piece == 1) answer = ask();
    answered = true;
  });
  return answer;
}

float product_at_run_time(float a, float b) {
  const volatile float unknown = a;
  return unknown * b;
}

TEST(CpuThreadPool, WorkersRoundAsTheirCallerDoes) {
  const auto inexact = [] { return product_at_run_time(0.1F, 0.3F); };
  std::vector<float> products;
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    products.push_back(on_a_worker(inexact));
    EXPECT_EQ(products.back(), inexact());
  }
  EXPECT_GT(products[0], products[1]);

#if defined(__x86_64__)
  constexpr unsigned flush_to_zero = 0x8000;
  constexpr unsigned denormals_are_zero = 0x40;
  const auto flushes = [] {
    return std::pair(product_at_run_time(1e-30F, 1e-10F) == 0,
                     product_at_run_time(1e-40F, 1e30F) == 0);
  };
  const unsigned usual = _mm_getcsr();
  _mm_setcsr(usual | flush_to_zero | denormals_are_zero);
  EXPECT_EQ(on_a_worker(flushes), std::pair(true, true));
  _mm_setcsr(usual);
  EXPECT_EQ(on_a_worker(flushes), std::pair(false, false));
#endif
}

#if defined(__linux__)
int own_processor_count() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  return CPU_COUNT(&allowed);
}

[[noreturn]] void exit_with_whether_a_pin_spreads() {
  unsetenv("OMP_NUM_THREADS");
  const int all = own_processor_count();
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  const int within_quota = std::clamp(static_cast<int>(cpu_quota().value_or(all)), 1, all);
  std::_Exit(own_processor_count() == 1 && num_threads() == within_quota &&
                     on_a_worker(own_processor_count) == all
                 ? 0
                 : 1);
}

TEST(CpuThreadPoolDeathTest, APinnedFirstCallerLimitsNobodyElse) {
  if (own_processor_count() == 1) GTEST_SKIP() << "there is one processor";
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, which has no workers yet.
  EXPECT_EXIT(exit_with_whether_a_pin_spreads(), testing::ExitedWithCode(0), "");
}
#endif

TEST(CpuThreadPool, EachPieceRunsOnceWhileCallersCompete) {
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 3000; ++i) wrong += runs_each_piece_once(2 + i % 4) ? 0 : 1;
      });
    }
  }
  EXPECT_EQ(wrong, 0);
}

TEST(CpuThreadPool, ASleepingHelperWakesAndItsExceptionReachesTheCaller) {
  ASSERT_TRUE(runs_each_piece_once(2));
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::atomic<bool> helped = false;
  const auto body = [&](int piece) {
    // The caller would otherwise take the other piece too.
    while (piece == 0 && !helped) std::this_thread::yield();
    if (!helped.exchange(true)) throw std::range_error("from the worker");
  };
  EXPECT_THROW(for_each_piece_of(2, body), std::range_error);
  EXPECT_TRUE(runs_each_piece_once(2));
}

TEST(CpuThreadPoolDeathTest, AForkedChildDoesWithoutHelpers) {
  ASSERT_TRUE(runs_each_piece_once(3));
  EXPECT_EXIT(std::_Exit(runs_each_piece_once(3) ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tapewind::detail::cpu_backend
