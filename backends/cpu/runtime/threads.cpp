// How many threads the backend may use.
#include "backends/cpu/runtime/threads.hpp"

#include <atomic>
#include <cstdlib>

#include "core/platform/processors.hpp"
#include "core/support/fail.hpp"

namespace tapewind {
namespace {

constexpr int most_threads = 1024;

constinit std::atomic<int> chosen_thread_count = 0;  // 0 until the user chooses.

// Job schedulers set OMP_NUM_THREADS for every numerical library, whatever its threads are.
long default_thread_count() {
  if (const char* setting = std::getenv("OMP_NUM_THREADS")) {
    if (const long count = std::strtol(setting, nullptr, 10); count > 0) return count;
  }
  return detail::usable_processors();
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > most_threads) {
    detail::fail("set_num_threads: the count is {}; it must be from 1 to {}", count, most_threads);
  }
  chosen_thread_count.store(count, std::memory_order_relaxed);
}

int num_threads() {
  const int chosen = chosen_thread_count.load(std::memory_order_relaxed);
  if (chosen != 0) return chosen;
  static const long by_default = std::clamp<long>(default_thread_count(), 1, most_threads);
  return static_cast<int>(by_default);
}

int detail::cpu_backend::available_threads() { return is_in_task() ? 1 : num_threads(); }

}  // namespace tapewind
