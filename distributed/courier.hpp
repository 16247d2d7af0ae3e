#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace tapewind::detail {

// Runs errands in order on a thread of its own, which starts with the first. After one has thrown,
// the rest are dropped. It must never be destroyed: an errand may wait for ever for a rank that has
// failed, and that must not keep this process from ending.
template <class Errand>
class Courier {
 public:
  explicit Courier(std::function<void(const Errand&)> run) : run_(std::move(run)) {}

  void post(const Errand& errand) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread(&Courier::serve, this);
    errands_.push_back(errand);
    changed_.notify_all();
  }

  // Until no errand is left. Throws what one of them threw.
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return errands_.empty(); });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return !errands_.empty(); });
      for (std::size_t next = 0; next < errands_.size() && !failure_; ++next) {
        const Errand errand = errands_[next];
        lock.unlock();
        const std::exception_ptr failure = attempt(errand);
        lock.lock();
        failure_ = failure;
      }
      errands_.clear();
      changed_.notify_all();
    }
  }

  std::exception_ptr attempt(const Errand& errand) const try {
    run_(errand);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }

  std::function<void(const Errand&)> run_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Errand> errands_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace tapewind::detail
