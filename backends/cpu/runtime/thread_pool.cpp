#include "backends/cpu/runtime/thread_pool.hpp"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/platform/processors.hpp"
#include "core/platform/system.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

constinit thread_local bool runs_a_task = false;

std::exception_ptr attempt(Job job, int task) noexcept {
  std::exception_ptr failure;
  runs_a_task = true;
  try {
    job.run(job.body, task);
  } catch (...) {
    failure = std::current_exception();
  }
  runs_a_task = false;
  return failure;
}

// The calling thread's rounding mode, and whether it takes subnormal numbers for zero.
class FloatModes {
 public:
#if defined(__x86_64__)  // One register has both, and takes a few cycles.
  void adopt() const { __builtin_ia32_ldmxcsr(modes_); }

 private:
  unsigned modes_ = __builtin_ia32_stmxcsr();
#else
  FloatModes() { std::fegetenv(&modes_); }
  void adopt() const { std::fesetenv(&modes_); }

 private:
  std::fenv_t modes_{};
#endif
};

// Whether the condition came true within some tens of microseconds.
template <class Condition>
bool spin_until(Condition condition) {
  for (int turn = 0; turn < 1000; ++turn) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  return false;
}

// One thread, and the cache line through which it is given work. It is never destroyed.
class alignas(128) Worker {
 public:
  explicit Worker(int task) : task_(task) {}

  void start() {
    try {
      std::thread thread([this] { serve(); });
      allow_every_processor(thread);
      thread.detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): callers do its tasks.
    }
  }

  void offer(Job job, const FloatModes& modes) {
    job_ = job;
    modes_ = modes;
    if (state_.exchange(State::offered) == State::asleep) platform::wake(state_);
  }

  void run_here_unless_taken() {
    if (change(State::offered, State::idle)) failure_ = attempt(job_, task_);
  }

  std::exception_ptr wait() {
    while (!spin_until([this] { return state_ != State::taken; })) std::this_thread::yield();
    return failure_ ? std::exchange(failure_, nullptr) : nullptr;
  }

 private:
  enum State : std::int32_t { idle, asleep, offered, taken };

  bool change(std::int32_t from, State to) {
    return state_ == from && state_.compare_exchange_strong(from, to);
  }

  [[noreturn]] void serve() {
    for (;;) {
      await_offer();
      if (!change(State::offered, State::taken)) continue;
      modes_.adopt();
      failure_ = attempt(job_, task_);
      state_.store(State::idle, std::memory_order_release);
    }
  }

  // Waking takes longer than many a task does, so it stays awake through the gaps within a step.
  void await_offer() {
    using Clock = std::chrono::steady_clock;
    const auto is_offered = [this] { return state_ == State::offered; };
    if (spin_until(is_offered)) return;
    const Clock::time_point bedtime = Clock::now() + std::chrono::milliseconds(1);
    while (Clock::now() < bedtime) {
      std::this_thread::yield();
      if (spin_until(is_offered)) return;
    }
    if (change(State::idle, State::asleep)) platform::sleep_while(state_, State::asleep);
  }

  std::atomic<std::int32_t> state_ = State::idle;
  int task_;
  Job job_{};
  FloatModes modes_;
  std::exception_ptr failure_;
};

// The workers, for as long as it lives; or none, if another caller has them.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() {
    if (is_mine_) is_engaged_.clear(std::memory_order_release);
  }

  std::span<const std::unique_ptr<Worker>> workers(int count) const {
    if (!is_mine_) return {};
    static auto& all = *new std::vector<std::unique_ptr<Worker>>;
    while (std::ssize(all) < count) {
      if (all.empty()) platform::keep_code_loaded();  // Workers never end.
      all.emplace_back(std::make_unique<Worker>(static_cast<int>(all.size()) + 1))->start();
    }
    return {all.begin(), all.begin() + count};
  }

 private:
  static inline constinit std::atomic_flag is_engaged_;
  bool is_mine_ = !is_engaged_.test_and_set(std::memory_order_acquire);
};

}  // namespace

bool is_in_task() { return runs_a_task; }

void run_tasks(int tasks, Job job) {
  const ThreadPool pool;
  const auto workers = pool.workers(tasks - 1);
  std::exception_ptr first_failure;
  const auto note = [&](std::exception_ptr failure) {
    if (failure && !first_failure) first_failure = std::move(failure);
  };
  const FloatModes modes;
  for (const auto& worker : workers) worker->offer(job, modes);
  for (int task = 0; task < tasks - std::ssize(workers); ++task) note(attempt(job, task));
  for (const auto& worker : workers) worker->run_here_unless_taken();
  for (const auto& worker : workers) note(worker->wait());
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace tapewind::detail::cpu_backend
