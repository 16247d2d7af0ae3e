#pragma once

#include <chrono>

#include "metrics.hpp"
#include "program.hpp"

namespace example {

// Follows a run of epochs. It prints a bar while one runs, if there is a terminal, and then its
// line; and it saves, resumes and logs the run as the recipe's files say.
class Progress {
 public:
  // `batches` is a `Batches` or a `Loader`. `rest` tracks whatever else a step changes.
  Progress(const Recipe& recipe, tapewind::nn::Module& model, tapewind::optim::Optimizer& optimizer,
           auto& batches, tapewind::io::Checkpoint rest = {})
      : Progress(recipe, model, batches.size(),
                 rest.track("optimizer", optimizer).track("batches", batches)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Whether there is another. The epoch that has just ended is saved.
  bool next_epoch();
  // Of this epoch's training batches.
  Tally& tally() { return tally_; }
  // Call it outside `fused`, once the step is all done: the run may be saved and stopped here.
  void end_step();
  // A loss that is not finite is an error.
  void end_epoch(Scores validation);
  // Of the last epoch.
  Scores validation() const { return validation_; }
  // Prints the total time, and last the figure that the run is judged by.
  void finish(const char* name, double figure) const;

 private:
  using Clock = std::chrono::steady_clock;

  Progress(const Recipe& recipe, tapewind::nn::Module& model, int64_t steps_per_epoch,
           tapewind::io::Checkpoint& rest);
  tapewind::io::Checkpoint& with_own_parts(tapewind::io::Checkpoint& checkpoint);

  int epochs_;
  int64_t steps_per_epoch_;
  tapewind::Device device_;
  bool on_terminal_;
  int epoch_ = 1;
  int64_t step_ = 0;
  Tally tally_{device_};
  Scores validation_{};
  Saving saving_;  // It loads those above.
  Curves curves_;
  bool has_unsaved_epoch_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point epoch_start_ = start_;
  Clock::time_point last_drawn_{};
};

}  // namespace example
