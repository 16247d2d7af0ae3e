#include "progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <string>

#include "ranks.hpp"

namespace example {
namespace {

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Progress::Progress(int epochs, int64_t steps_per_epoch, tapewind::Device device)
    : epochs_(epochs), steps_per_epoch_(steps_per_epoch), on_terminal_(isatty(STDOUT_FILENO) != 0) {
  std::printf("training on %s, %" PRId64 " steps per epoch\n", to_string(device).c_str(),
              steps_per_epoch);
  using tapewind::distributed::Transport;
  if (const Transport transport = world().transport(device); transport != Transport::none) {
    on_terminal_ = false;  // mpirun poses as one, wherever its own output goes.
    std::printf("world of %d, through %s\n", world().size(),
                transport == Transport::nccl ? "NCCL" : "MPI");
  }
  std::fflush(stdout);
}

void Progress::keep(const Files& files, tapewind::io::Checkpoint checkpoint,
                    std::function<void()> before_saving) {
  checkpoint.track("epoch", epoch_).track("step", step_);
  checkpoint.track("validation_loss", validation_.loss);
  checkpoint.track("validation_accuracy", validation_.accuracy);
  saving_.emplace(files, std::move(checkpoint), std::move(before_saving));
  curves_.emplace(world().is_first() ? files.curves : CurveFiles(),
                  Table{"epoch",
                        {{"loss", "loss"},
                         {"accuracy", "accuracy"},
                         {"validation loss", "loss"},
                         {"validation accuracy", "accuracy"}}});
  if (files.resume.empty()) return;
  std::printf("resuming after %d epochs and %" PRId64 " steps\n", epoch_ - 1, step_);
  std::fflush(stdout);
}

bool Progress::next_epoch() {
  if (saving_ && std::exchange(has_unsaved_epoch_, false)) saving_->save();
  return epoch_ <= epochs_;
}

void Progress::end_step() {
  ++step_;
  if (saving_) saving_->stop_if_asked();
  if (!on_terminal_ || seconds_since(last_drawn_) < 0.1) return;
  constexpr int width = 40;
  const std::string done(width * std::clamp<int64_t>(step_, 0, steps_per_epoch_) / steps_per_epoch_,
                         '=');
  std::printf("\repoch %d/%d  [%-*s] %" PRId64 "/%" PRId64, epoch_, epochs_, width, done.c_str(),
              step_, steps_per_epoch_);
  std::fflush(stdout);
  last_drawn_ = Clock::now();
}

void Progress::end_epoch(Scores training, Scores validation) {
  if (on_terminal_) std::printf("\r\033[K");
  std::printf(
      "epoch %d/%d  %.2f s  loss %.4f  accuracy %.4f  validation loss %.4f  "
      "validation accuracy %.4f\n",
      epoch_, epochs_, seconds_since(epoch_start_), training.loss, training.accuracy,
      validation.loss, validation.accuracy);
  std::fflush(stdout);
  if (curves_) {
    curves_->add({static_cast<double>(epoch_),
                  {training.loss, training.accuracy, validation.loss, validation.accuracy}});
  }
  validation_ = validation;
  has_unsaved_epoch_ = true;
  ++epoch_;
  step_ = 0;
  epoch_start_ = Clock::now();
}

void Progress::finish(const char* name, double figure) const {
  std::printf("total time %.2f s\n%s %.4f\n", seconds_since(start_), name, figure);
}

}  // namespace example
