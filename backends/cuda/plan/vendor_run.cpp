#include <algorithm>

#include "backends/cuda/plan/segments.hpp"

namespace tapewind::detail::cuda_backend {

VendorRun::VendorRun(Gpu& gpu, std::vector<VendorStep> steps)
    : gpu_(gpu), steps_(std::move(steps)) {
  for (const VendorStep& step : steps_) {
    for (const Operand& input : step.instruction->inputs) operands_.push_back(&input);
    for (const Operand& output : step.instruction->outputs) operands_.push_back(&output);
  }
  for (Sighting& sighting : sightings_) sighting.words.resize(operands_.size());
}

void VendorRun::launch() {
  const auto is_current = [&](const Sighting& sighting) {
    return sighting.is_seen &&
           std::equal(
               operands_.begin(), operands_.end(), sighting.words.begin(),
               [](const Operand* operand, std::uint64_t word) { return operand->word == word; });
  };
  auto* const sighting = std::find_if(sightings_.begin(), sightings_.end(), is_current);
  if (sighting == sightings_.end()) {
    Sighting& replaced = sightings_[std::exchange(oldest_, (oldest_ + 1) % sightings_.size())];
    std::transform(operands_.begin(), operands_.end(), replaced.words.begin(),
                   [](const Operand* operand) { return operand->word; });
    replaced.is_seen = true;
    replaced.executable.reset();
    return run_plainly();
  }

  if (sighting->executable == nullptr && captures_left_ > 0) {
    sighting->executable = capture();
    captures_left_ = sighting->executable != nullptr ? captures_left_ - 1 : 0;
  }
  if (sighting->executable == nullptr) return run_plainly();
  check(cudaGraphLaunch(sighting->executable.get(), gpu_.stream()), "launching a graph");
}

void VendorRun::run_plainly() {
  for (const VendorStep& step : steps_) {
    gpu_.allocator().making_room_for([&] { step.work(gpu_.vendor()); });
  }
}

GraphExec VendorRun::capture() {
  const auto no_waiting = gpu_.forbid_waiting();
  check(cudaStreamBeginCapture(gpu_.stream(), cudaStreamCaptureModeThreadLocal),
        "starting a capture");
  bool is_whole = true;
  try {
    for (const VendorStep& step : steps_) step.work(gpu_.vendor());
  } catch (const std::exception&) {
    // If the capture was not the cause, the plain run that follows throws it again.
    is_whole = false;
  }
  cudaGraph_t captured = nullptr;
  is_whole &= cudaStreamEndCapture(gpu_.stream(), &captured) == cudaSuccess;
  const Graph graph(captured);

  cudaGraphExec_t executable = nullptr;
  if (is_whole && cudaGraphInstantiate(&executable, captured) == cudaSuccess) {
    return GraphExec(executable);
  }
  static_cast<void>(cudaGetLastError());
  return nullptr;
}

}  // namespace tapewind::detail::cuda_backend
