#include "fusion/recorder.hpp"

#include <algorithm>
#include <functional>

#include "core/values/observer.hpp"
#include "fusion/trace/fragment.hpp"

namespace tapewind::detail {

void Recorder::begin_call(const void* site, Fusion mode) {
  backoff_ = &backoffs_[site];
  mode_ = mode;
  if (mode == Fusion::always) *backoff_ = {};
  planner_.begin_call(backoff_->is_sampling() ? 4 : 1);
  if (!backoff_->begin_call()) {
    ++counters.unplanned_flushes;
    return;
  }
  take_fingerprint();
  current_sink = this;
}

void Recorder::end_call() {
  struct Ending {
    ~Ending() { std::exchange(backoff, nullptr)->end_call(); }
    Backoff*& backoff;
  } const ending{backoff_};
  current_sink = nullptr;
  flush();
}

[[gnu::flatten]] void Recorder::accept(const Action& action, Inputs inputs, Outputs outputs) {
  const Value* output = outputs[0];
  if (output == nullptr) output = *std::find_if(outputs.begin(), outputs.end(), std::identity());
  if (output->device != recording_.device()) flush();
  // Most have one of two forms, for which the compiler makes straight code.
  if (outputs.size() == 1 && inputs.size() == 2) {
    recording_.add(action, inputs.first<2>(), outputs.first<1>());
  } else if (outputs.size() == 1 && inputs.size() == 1) {
    recording_.add(action, inputs.first<1>(), outputs.first<1>());
  } else {
    recording_.add(action, inputs, outputs);
  }
  if (recording_.must_run()) flush();
}

void Recorder::before_read(const Buffer& buffer) {
  drop_fragment();
  if (buffer.waiting_in.load() != this) return;
  flush();
  if (mode_ != Fusion::always && is_in_call() && backoff_->is_hopeless()) current_sink = nullptr;
}

[[gnu::noinline]] void Recorder::flush() {
  if (recording_.empty()) return;
  drop_fragment();
  const ObservedPhase phase(Phase{});
  // On the CPU a fault is known by now, so it is thrown now, as soon as every result is in place.
  const bool may_have_faulted = recording_.can_fault() && recording_.device() == cpu();
  try {
    run_waiting();
  } catch (...) {
    reset();
    if (may_have_faulted) backend_for(cpu()).wait();
    throw;
  }
  reset();
  if (may_have_faulted) backend_for(cpu()).wait();
}

void Recorder::run_waiting() {
  const Strategy* strategy = nullptr;
  Arena* arena = nullptr;
  try {
    recording_.seal();
    counters.instructions_recorded += recording_.trace().extent.instructions;
    strategy = &planner_.strategy_for(recording_, mode_, counters);
    const std::size_t known = std::exchange(known_signatures_, recording_.signatures().size());
    if (is_in_call()) {
      backoff_->count_flush(strategy->cost, recording_.trace().extent.instructions,
                            known_signatures_ - known);
      backoff_->note_turned_away(planner_.turned_away());
    }
    Backend& backend = backend_for(recording_.device());
    is_running_ = true;
    arena = &arenas_.try_emplace(&backend, backend).first->second;
  } catch (...) {
    storage_.open(recording_, 0);
    abandon(recording_, storage_, {});
    storage_.close(recording_);
    throw;
  }
  strategy->run(recording_, storage_, *arena, counters);
}

void Recorder::reset() {
  is_running_ = false;
  recording_.clear();
  for (auto& [backend, arena] : arenas_) arena.release_if_large();
  if (!recording_.signatures().is_overgrown()) return;
  replays.reset();
  planner_ = {};
  known_signatures_ = 0;
  recording_.forget_signatures();
}

void Recorder::begin_fragment() {
  fragment_begin_ = recording_.extent();
  fragment_parameters_.clear();
  recording_.parameters = &fragment_parameters_;
}

std::unique_ptr<Fragment> Recorder::end_fragment(Sources sources,
                                                 std::span<const ValueRef> results) {
  if (std::exchange(recording_.parameters, nullptr) == nullptr) return nullptr;
  return TraceFragment::capture(recording_, fragment_begin_, sources, fragment_parameters_,
                                results);
}

void Recorder::release_memory() noexcept {
  planner_.release_memory();
  if (!is_running_) arenas_.clear();
}

}  // namespace tapewind::detail
