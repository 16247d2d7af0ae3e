#include "saving.hpp"

#include <csignal>
#include <cstdio>

#include "ranks.hpp"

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

Saving::Saving(const Files& files, tapewind::io::Checkpoint checkpoint,
               std::function<void()> prepare)
    : file_(files.save), checkpoint_(std::move(checkpoint)), prepare_(std::move(prepare)) {
  if (!files.resume.empty()) checkpoint_.load(files.resume);
  if (file_.empty()) return;
  catch_once(SIGINT);
  catch_once(SIGTERM);
}

void Saving::save() const {
  if (file_.empty()) return;
  if (prepare_) prepare_();
  if (world().is_first()) checkpoint_.save(file_);
}

void Saving::stop_if_asked() const {
  if (file_.empty() || !world().any(signal_caught != 0)) return;
  save();
  std::printf("\nstopped and saved; to go on, add --resume %s\n", file_.c_str());
  throw Stopped(signal_caught != 0 ? signal_caught : SIGTERM);
}

tapewind::StateDict weights_in(const std::string& file) {
  namespace io = tapewind::io;
  return io::load_safetensors_metadata(file).contains("tapewind.checkpoint")
             ? io::load_checkpoint_part(file, "model")
             : io::load_safetensors(file);
}

}  // namespace example
