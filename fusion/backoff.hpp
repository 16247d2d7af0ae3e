// Recording costs a little, which small work that never repeats does not repay. A body that keeps
// losing is run eagerly for a while. Like the planner, this goes by counts and never by a clock.
#pragma once

#include <cstdint>

#include "fusion/run/strategy.hpp"

namespace tapewind::detail {

// For one place in the user's code.
class Backoff {
 public:
  // Whether to record the call that is beginning.
  bool begin_call();
  void count_flush(Cost cost, std::uint32_t instructions, std::size_t new_signatures);
  // Of a flush, as Planner::turned_away gives it.
  void note_turned_away(std::uint64_t hash) { turned_away_ += hash; }
  // Whether the rest of this call is better run eagerly.
  bool is_hopeless() const;
  void end_call();

  // Whether only a sample of the calls is being recorded.
  bool is_sampling() const { return pause_ != 0; }

 private:
  std::uint32_t pause_ = 0;  // The length of the last one, in calls.
  std::uint32_t calls_to_skip_ = 0;
  std::uint32_t losing_calls_ = 0;  // In a row,
  double lost_ns_ = 0;              // and what they lost.
  std::uint64_t last_turned_away_ = 0;
  std::uint32_t calls_waited_ = 0;

  Cost call_;
  std::uint64_t turned_away_ = 0;
  std::uint32_t flushes_ = 0;
};

}  // namespace tapewind::detail
