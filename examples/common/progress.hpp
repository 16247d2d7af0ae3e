#pragma once

#include <chrono>
#include <optional>

#include "metrics.hpp"
#include "saving.hpp"

namespace example {

// What a training run prints: a bar while an epoch runs, if there is a terminal, and then its line.
class Progress {
 public:
  Progress(int epochs, int64_t steps_per_epoch, tapewind::Device device);

  // Has the run saved, resumed and logged as `files` says. The checkpoint tracks all that a step
  // changes.
  void keep(const Files& files, tapewind::io::Checkpoint checkpoint,
            std::function<void()> before_saving = {});

  // Whether there is another. The epoch that has just ended is saved.
  bool next_epoch();
  // Call it outside `fused`, once the step is all done: the run may be saved and stopped here.
  void end_step();
  void end_epoch(Scores training, Scores validation);
  // Of the last epoch.
  Scores validation() const { return validation_; }
  // Prints the total time, and last the figure that the run is judged by.
  void finish(const char* name, double figure) const;

 private:
  using Clock = std::chrono::steady_clock;

  int epochs_;
  int64_t steps_per_epoch_;
  bool on_terminal_;
  int epoch_ = 1;
  int64_t step_ = 0;
  Scores validation_{};
  std::optional<Saving> saving_;
  std::optional<Curves> curves_;
  bool has_unsaved_epoch_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point epoch_start_ = start_;
  Clock::time_point last_drawn_{};
};

}  // namespace example
