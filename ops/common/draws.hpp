// Which random numbers the next op gets.
#pragma once

#include <cstdint>
#include <vector>

#include "tapewind/generator.hpp"

namespace tapewind::detail {

// Each random op takes a stream of its own, so what it draws does not depend on earlier sizes.
struct Draw {
  static Draw next();

  std::uint64_t seed = 0;
  std::uint64_t stream = 0;
};

// `dropout` of a floating-point x with the given draws, for a p from 0 to 1.
Tensor dropped_out(const Tensor& x, double p, Draw draw);

// While one lives, this thread is running a function that will be run more than once, and must
// compute the same each time. The first run fills `draws`, and repeats follow it.
class RepeatableRun {
 public:
  // In one that is `traced`, a draw's stream is its position in `draws`, for others to fill in.
  enum class Turn : std::uint8_t { first, repeat, traced };

  RepeatableRun(std::vector<Draw>& draws, Turn turn);
  RepeatableRun(const RepeatableRun&) = delete;
  RepeatableRun& operator=(const RepeatableRun&) = delete;
  ~RepeatableRun();

  // If so, side effects such as running statistics have already happened.
  static bool is_repeat();

 private:
  friend Draw;

  std::vector<Draw>& draws_;
  std::size_t used_ = 0;
  RepeatableRun* outer_;
  bool is_repeat_;
  const Generator* traced_generator_;  // Null unless it is traced.
};

}  // namespace tapewind::detail
