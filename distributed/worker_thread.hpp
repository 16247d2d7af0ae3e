#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/platform/processors.hpp"

namespace tapewind::detail {

// Runs tasks in order on a thread of its own, which starts with the first. After one has thrown,
// the rest are dropped. It must never be destroyed: a task may wait for ever for a rank that has
// failed, and that must not keep this process from ending.
template <class Task>
class WorkerThread {
 public:
  explicit WorkerThread(std::function<void(const Task&)> run) : run_(std::move(run)) {}

  void post(const Task& task) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) {
      thread_ = std::thread(&WorkerThread::serve, this);
      allow_every_processor(thread_);
    }
    tasks_.push_back(task);
    changed_.notify_all();
  }

  // Until no task is left. Throws what one of them threw.
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return tasks_.empty(); });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return !tasks_.empty(); });
      for (std::size_t next = 0; next < tasks_.size() && !failure_; ++next) {
        const Task task = tasks_[next];
        lock.unlock();
        const std::exception_ptr failure = attempt(task);
        lock.lock();
        failure_ = failure;
      }
      tasks_.clear();
      changed_.notify_all();
    }
  }

  std::exception_ptr attempt(const Task& task) const try {
    run_(task);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }

  std::function<void(const Task&)> run_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Task> tasks_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace tapewind::detail
