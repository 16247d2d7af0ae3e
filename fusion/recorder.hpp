#pragma once

#include <map>

#include "fusion/backoff.hpp"
#include "fusion/planner.hpp"

namespace tapewind::detail {

// The sink of a thread that is inside `fused`: it records, and at each flush runs what it has.
class Recorder final : public Sink {
 public:
  // From the outermost body's start to its end. It is this thread's sink in between, unless the
  // body that `site` stands for is better run eagerly.
  void begin_call(const void* site, Fusion mode);
  void end_call();
  bool is_in_call() const { return backoff_ != nullptr; }

  void accept(const Action& action, Inputs inputs, Outputs outputs) override;
  void flush() override;
  void before_read(const Buffer& buffer) override;
  std::uint64_t take_fingerprint() override { return std::exchange(recording_.fingerprint, 0); }
  Mark mark() const override { return {recording_.number(), recording_.extent().results}; }
  void begin_fragment() override;
  void drop_fragment() noexcept override { recording_.parameters = nullptr; }
  std::unique_ptr<Fragment> end_fragment(Sources sources,
                                         std::span<const ValueRef> results) override;

  // All that is kept for later steps. It may be called from within any allocation.
  void release_memory() noexcept;

  FusionCounters counters;

 private:
  void run_waiting();
  void reset();

  Recording recording_{*this};
  Fusion mode_ = Fusion::repeated;
  std::map<const void*, Backoff> backoffs_;  // By site.
  Backoff* backoff_ = nullptr;
  std::size_t known_signatures_ = 0;  // At the last flush.
  Planner planner_;
  Storage storage_;
  std::map<const Backend*, Arena> arenas_;
  bool is_running_ = false;
  Extent fragment_begin_;
  PooledVector<Recording::ParameterUse> fragment_parameters_;
};

}  // namespace tapewind::detail
