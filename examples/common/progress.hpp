#pragma once

#include <chrono>

#include "metrics.hpp"

namespace example {

// What a training run prints: a bar while an epoch runs, if there is a terminal, and then its line.
class Progress {
 public:
  Progress(int epochs, int64_t steps_per_epoch, tapewind::Device device);

  void end_step();
  void end_epoch(Scores training, Scores validation);
  // Prints the total time, and last the figure that the run is judged by.
  void finish(const char* name, double figure) const;

 private:
  using Clock = std::chrono::steady_clock;

  int epochs_;
  int64_t steps_per_epoch_;
  bool on_terminal_;
  int epoch_ = 1;
  int64_t step_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point epoch_start_ = start_;
  Clock::time_point last_drawn_{};
};

}  // namespace example
