#include "backends/cpu/threads.hpp"

#include <omp.h>

#include <atomic>
#include <exception>

#include "core/fail.hpp"

// ThreadSanitizer cannot see how OpenMP's runtime orders its threads, and would report false races.
#if defined(__SANITIZE_THREAD__)
#define TAPEWIND_PLAIN_THREADS
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define TAPEWIND_PLAIN_THREADS
#endif
#endif

#ifdef TAPEWIND_PLAIN_THREADS
#include <thread>
#include <vector>
#endif

namespace tapewind {
namespace {

constexpr int most_threads = 1024;

constinit std::atomic<int> chosen_thread_count = 0;  // 0 until the user chooses.
constinit thread_local bool is_in_piece = false;

template <class Body>
void run_on_team(int pieces, const Body& body) {
#ifdef TAPEWIND_PLAIN_THREADS
  std::vector<std::jthread> team;
  for (int piece = 1; piece < pieces; ++piece) team.emplace_back(body, piece);
  body(0);
#else
  // The whole team is called even for a few pieces: when its size changes, OpenMP ends and starts
  // threads, and allocates.
#pragma omp parallel num_threads(num_threads())
  for (int piece = omp_get_thread_num(); piece < pieces; piece += omp_get_num_threads()) {
    body(piece);
  }
#endif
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
  // OMP_NUM_THREADS, or else the processors that this process may run on.
  static const int by_default = std::min(omp_get_max_threads(), most_threads);
  return by_default;
}

namespace detail::cpu_backend {

int available_threads() { return is_in_piece ? 1 : num_threads(); }

void run_pieces(int pieces, void (*run)(const void* body, int piece), const void* body) {
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  run_on_team(pieces, [&](int piece) {
    is_in_piece = true;
    try {
      run(body, piece);
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
    is_in_piece = false;
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace detail::cpu_backend
}  // namespace tapewind
