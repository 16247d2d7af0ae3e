#pragma once

#include <exception>
#include <filesystem>
#include <functional>
#include <string>
#include <tapewind/tapewind.hpp>

#include "curves.hpp"

namespace example {

// What `--save`, `--resume`, `--log` and `--plot` name. Any may be empty.
struct Files {
  std::filesystem::path save;
  std::filesystem::path resume;
  CurveFiles curves{};
};

// Ends a run that was saved because it was asked to stop.
struct Stopped : std::exception {
  explicit Stopped(int signal) : signal(signal) {}
  int signal;
};

// Ends a run that has diverged, unless the figure is finite.
void require_finite(const char* name, double figure);

// Keeps a run in its files. If there is one to save to, the first Ctrl-C or SIGTERM only asks the
// run to stop.
class Saving {
 public:
  // Resumes the run, if there is a file to resume from. `rest` tracks all else that a step changes.
  // Only the first rank saves, after all have called `prepare`.
  Saving(const Files& files, tapewind::nn::Module& model, tapewind::io::Checkpoint rest,
         std::function<void()> prepare = {});

  // A model that has diverged is an error, and never takes the place of one that had not.
  void save() const;
  // Saves and throws Stopped, if any rank was asked to stop.
  void stop_if_asked() const;

 private:
  std::filesystem::path file_;
  const tapewind::nn::Module& model_;
  tapewind::io::Checkpoint checkpoint_;
  std::function<void()> prepare_;
};

// The model's weights in a checkpoint, or else the tensors of a plain safetensors file.
tapewind::StateDict weights_in(const std::filesystem::path& file);

}  // namespace example
