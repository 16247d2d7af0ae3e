#include "saving.hpp"

#include <csignal>
#include <cstdio>

namespace example {
namespace {

volatile std::sig_atomic_t signal_caught = 0;

void catch_once(int signal) {
  struct sigaction action {};
  action.sa_handler = [](int caught) { signal_caught = caught; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

Saving::Saving(const Files& files, tapewind::io::Checkpoint checkpoint)
    : file_(files.save), checkpoint_(std::move(checkpoint)) {
  if (!files.resume.empty()) checkpoint_.load(files.resume);
  if (file_.empty()) return;
  catch_once(SIGINT);
  catch_once(SIGTERM);
}

void Saving::save() const {
  if (!file_.empty()) checkpoint_.save(file_);
}

void Saving::stop_if_asked() const {
  if (signal_caught == 0) return;
  save();
  std::printf("\nstopped and saved; to go on, add --resume %s\n", file_.c_str());
  throw Stopped(signal_caught);
}

tapewind::StateDict weights_in(const std::string& file) {
  namespace io = tapewind::io;
  return io::load_safetensors_metadata(file).contains("tapewind.checkpoint")
             ? io::load_checkpoint_part(file, "model")
             : io::load_safetensors(file);
}

}  // namespace example
