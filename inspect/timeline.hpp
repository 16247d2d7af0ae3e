#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "tapewind/inspect.hpp"

namespace tapewind::detail {

// What a profiler has measured: totals by op, and the events behind them.
class Timeline {
 public:
  using Clock = std::chrono::steady_clock;

  // An op that has just ended.
  void add(const std::string& op, Clock::time_point start, int64_t bytes);
  // A user's range, which is in the trace only. `close` takes what `open` gave.
  std::size_t open(std::string name);
  void close(std::size_t event) noexcept;

  std::vector<OpCost> costs() const;
  std::string table() const;
  std::string trace() const;

 private:
  struct Event {
    std::string name;
    Clock::time_point start;
    Clock::time_point end;
    int64_t bytes = 0;
  };
  static constexpr std::size_t most_events = 1'000'000;

  Clock::time_point origin_ = Clock::now();
  std::map<std::string, OpCost> costs_;
  std::vector<Event> events_;
};

}  // namespace tapewind::detail
