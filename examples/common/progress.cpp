#include "progress.hpp"

#if defined(_WIN32)
#include <io.h>
#else
#include <unistd.h>
#endif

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

Table empty_table() {
  return {"epoch",
          {{"loss", "loss"},
           {"accuracy", "accuracy"},
           {"validation loss", "loss"},
           {"validation accuracy", "accuracy"}}};
}

}  // namespace

Progress::Progress(const Recipe& recipe, tapewind::nn::Module& model, int64_t steps_per_epoch,
                   tapewind::io::Checkpoint& rest)
    : epochs_(recipe.epochs),
      steps_per_epoch_(steps_per_epoch),
      device_(model.parameters().front().device()),
      on_terminal_(isatty(fileno(stdout)) != 0),
      saving_(recipe.files, model, with_own_parts(rest), [this] { tally_.pool(); }),
      curves_(world().is_first() ? recipe.files.curves : CurveFiles(), empty_table()) {
  std::printf("training on %s, %" PRId64 " steps per epoch\n", to_string(device_).c_str(),
              steps_per_epoch_);
  using tapewind::distributed::Transport;
  if (const Transport transport = world().transport(device_); transport != Transport::none) {
    on_terminal_ = false;  // mpirun poses as one, wherever its own output goes.
    std::printf("world of %d, through %s\n", world().size(),
                transport == Transport::nccl ? "NCCL" : "MPI");
  }
  if (!recipe.files.resume.empty()) {
    std::printf("resuming after %d epochs and %" PRId64 " steps\n", epoch_ - 1, step_);
  }
  std::fflush(stdout);
}

tapewind::io::Checkpoint& Progress::with_own_parts(tapewind::io::Checkpoint& checkpoint) {
  checkpoint.track("epoch", epoch_).track("step", step_).track("tally", tally_);
  checkpoint.track("validation_loss", validation_.loss);
  return checkpoint.track("validation_accuracy", validation_.accuracy);
}

bool Progress::next_epoch() {
  if (std::exchange(has_unsaved_epoch_, false)) saving_.save();
  return epoch_ <= epochs_;
}

void Progress::end_step() {
  ++step_;
  saving_.stop_if_asked();
  if (!on_terminal_ || seconds_since(last_drawn_) < 0.1) return;
  constexpr int width = 40;
  const std::string done(width * std::clamp<int64_t>(step_, 0, steps_per_epoch_) / steps_per_epoch_,
                         '=');
  std::printf("\repoch %d/%d  [%-*s] %" PRId64 "/%" PRId64, epoch_, epochs_, width, done.c_str(),
              step_, steps_per_epoch_);
  std::fflush(stdout);
  last_drawn_ = Clock::now();
}

void Progress::end_epoch(Scores validation) {
  if (on_terminal_) std::printf("\r\033[K");
  const Scores training = tally_.take();
  require_finite("the loss", training.loss);
  require_finite("the validation loss", validation.loss);
  std::printf(
      "epoch %d/%d  %.2f s  loss %.4f  accuracy %.4f  validation loss %.4f  "
      "validation accuracy %.4f\n",
      epoch_, epochs_, seconds_since(epoch_start_), training.loss, training.accuracy,
      validation.loss, validation.accuracy);
  std::fflush(stdout);
  curves_.add({static_cast<double>(epoch_),
               {training.loss, training.accuracy, validation.loss, validation.accuracy}});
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
