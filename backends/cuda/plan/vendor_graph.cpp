#include <algorithm>

#include "backends/cuda/plan/segments.hpp"

namespace tapewind::detail::cuda_backend {

VendorGraph::VendorGraph(Executor& executor, std::vector<VendorLaunch> launches)
    : executor_(executor), launches_(std::move(launches)) {
  for (const VendorLaunch& launch : launches_) {
    for (const Operand& input : launch.instruction->inputs) operands_.push_back(&input);
    for (const Operand& output : launch.instruction->outputs) operands_.push_back(&output);
  }
  for (Capture& known : captures_) known.words.resize(operands_.size());
}

void VendorGraph::launch() {
  const auto is_current = [&](const Capture& known) {
    return known.is_seen && std::equal(operands_.begin(), operands_.end(), known.words.begin(),
                                       [](const Operand* operand, std::uint64_t word) {
                                         return operand->word == word;
                                       });
  };
  auto* const known = std::find_if(captures_.begin(), captures_.end(), is_current);
  if (known == captures_.end()) {
    Capture& replaced = captures_[std::exchange(oldest_, (oldest_ + 1) % captures_.size())];
    std::transform(operands_.begin(), operands_.end(), replaced.words.begin(),
                   [](const Operand* operand) { return operand->word; });
    replaced.is_seen = true;
    replaced.executable.reset();
    return run_plainly();
  }

  if (known->executable == nullptr && captures_left_ > 0) {
    known->executable = capture();
    captures_left_ = known->executable != nullptr ? captures_left_ - 1 : 0;
  }
  if (known->executable == nullptr) return run_plainly();
  check(cudaGraphLaunch(known->executable.get(), executor_.stream().get()), "launching a graph");
}

void VendorGraph::run_plainly() {
  for (const VendorLaunch& launch : launches_) {
    executor_.allocator().retry_when_full([&] { launch.work(executor_.vendor()); });
  }
}

GraphExec VendorGraph::capture() {
  const auto no_waiting = executor_.stream().forbid_waiting();
  check(cudaStreamBeginCapture(executor_.stream().get(), cudaStreamCaptureModeThreadLocal),
        "starting a capture");
  bool is_whole = true;
  try {
    for (const VendorLaunch& launch : launches_) launch.work(executor_.vendor());
  } catch (const std::exception&) {
    // If the capture was not the cause, the plain run that follows throws it again.
    is_whole = false;
  }
  cudaGraph_t captured = nullptr;
  is_whole &= cudaStreamEndCapture(executor_.stream().get(), &captured) == cudaSuccess;
  const Graph graph(captured);

  cudaGraphExec_t executable = nullptr;
  if (is_whole && cudaGraphInstantiate(&executable, captured, 0) == cudaSuccess) {
    return GraphExec(executable);
  }
  static_cast<void>(cudaGetLastError());
  return nullptr;
}

}  // namespace tapewind::detail::cuda_backend
