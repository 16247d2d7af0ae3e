#include "saving.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <stdexcept>

#include "ranks.hpp"

namespace example {
namespace {

volatile std::sig_atomic_t signal_caught = 0;

void catch_once(int signal) {
  std::signal(signal, [](int caught) {
    signal_caught = caught;
    std::signal(caught, SIG_DFL);
  });
}

[[noreturn]] void diverge(const std::string& symptom) {
  throw std::runtime_error("training has diverged: " + symptom + "; start again with a lower --lr");
}

bool is_finite(const tapewind::nn::Module& model) {
  const tapewind::StateDict state = model.state_dict();
  return std::all_of(state.begin(), state.end(), [](const tapewind::StateDict::value_type& part) {
    return tapewind::all(tapewind::isfinite(part.second)).item<bool>();
  });
}

}  // namespace

void require_finite(const char* name, double figure) {
  if (!std::isfinite(figure)) diverge(std::string(name) + " is not finite");
}

Saving::Saving(const Files& files, tapewind::nn::Module& model, tapewind::io::Checkpoint rest,
               std::function<void()> prepare)
    : file_(files.save), model_(model), checkpoint_(std::move(rest)), prepare_(std::move(prepare)) {
  checkpoint_.track("model", model);
  if (!files.resume.empty()) checkpoint_.load(files.resume);
  if (file_.empty()) return;
  catch_once(SIGINT);
  catch_once(SIGTERM);
}

void Saving::save() const {
  if (world().any(!is_finite(model_))) diverge("a weight is not finite");
  if (file_.empty()) return;
  if (prepare_) prepare_();
  if (world().is_first()) checkpoint_.save(file_);
}

void Saving::stop_if_asked() const {
  if (file_.empty() || !world().any(signal_caught != 0)) return;
  save();
  std::printf("\nstopped and saved; to go on, add --resume %s\n", file_.string().c_str());
  throw Stopped(signal_caught != 0 ? signal_caught : SIGTERM);
}

tapewind::StateDict weights_in(const std::filesystem::path& file) {
  namespace io = tapewind::io;
  return io::load_safetensors_metadata(file).contains("tapewind.checkpoint")
             ? io::load_checkpoint_part(file, "model")
             : io::load_safetensors(file);
}

}  // namespace example
