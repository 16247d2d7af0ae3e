#include "fusion/backoff.hpp"

#include <algorithm>
#include <utility>

#include "fusion/cache.hpp"

namespace tapewind::detail {
namespace {

// What the host spends on an op and its tape either way, on recording it, on an instruction
// unlike any before, and on each flush.
constexpr double op_ns = 120;
constexpr double recording_ns = 30;
constexpr double signature_ns = 500;
constexpr double flush_ns = 400;

constexpr double tolerated_loss = 0.03;
constexpr double negligible_ns = 50'000;
constexpr std::uint32_t losses_before_pause = 3;
// Enough to see that a body has begun to repeat.
constexpr std::uint32_t losses_between_pauses = 2;
constexpr std::uint32_t first_pause = 12;
constexpr std::uint32_t longest_pause = 48;
constexpr std::uint32_t flushes_before_giving_up = 256;

bool loses(Cost cost) { return cost.own_ns > (1 + tolerated_loss) * cost.eager_ns; }

}  // namespace

bool Backoff::begin_call() {
  call_ = {};
  turned_away_ = 0;
  flushes_ = 0;
  if (calls_to_skip_ == 0) return true;
  --calls_to_skip_;
  return false;
}

void Backoff::count_flush(Cost cost, std::uint32_t instructions, std::size_t new_signatures) {
  call_.eager_ns += cost.eager_ns + op_ns * instructions;
  call_.own_ns += cost.own_ns + (op_ns + recording_ns) * instructions +
                  signature_ns * static_cast<double>(new_signatures) +
                  (flushes_++ != 0 ? flush_ns : 0);
}

bool Backoff::is_hopeless() const { return flushes_ >= flushes_before_giving_up && loses(call_); }

void Backoff::end_call() {
  if (flushes_ == 0) return;
  if (!loses(call_)) {
    *this = {};
    return;
  }
  // A call that repeats is earning its place in a full cache, which pauses would put off for long.
  const bool repeats = std::exchange(last_turned_away_, turned_away_) == turned_away_;
  if (repeats && turned_away_ != 0 && ++calls_waited_ <= sightings_that_displace) return;
  lost_ns_ += call_.own_ns - call_.eager_ns;
  if (++losing_calls_ < (is_sampling() ? losses_between_pauses : losses_before_pause) ||
      lost_ns_ < negligible_ns) {
    return;
  }
  calls_to_skip_ = pause_ = std::clamp(2 * pause_, first_pause, longest_pause);
  losing_calls_ = 0;
}

}  // namespace tapewind::detail
