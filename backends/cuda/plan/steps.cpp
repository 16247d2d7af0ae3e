#include "backends/cuda/plan/steps.hpp"

#include <algorithm>
#include <map>

#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

// The n-th launches of all of a stage's instructions, which are independent of each other.
struct Phase {
  std::vector<Call> calls;
  std::vector<VendorStep> vendor_steps;
};

class StageLauncher final : public Launcher {
 public:
  StageLauncher(const Target& target, const std::function<void*(std::size_t)>& allocate)
      : Launcher(target, nullptr), allocate_(allocate) {}

  std::vector<Phase> lower_stage(std::span<const Instruction> stage) {
    spare_.merge(taken_);
    for (const Instruction& instruction : stage) {
      instruction_ = &instruction;
      phases_used_ = 0;
      lower(instruction, *this);
    }
    return std::exchange(phases_, {});
  }

  void launch(const Call& call) override { next_phase().calls.push_back(call); }
  void launch_beside(const Call& call) override {
    if (phases_used_ == 0) return launch(call);
    phases_[phases_used_ - 1].calls.push_back(call);
  }
  void* scratch(std::size_t bytes) override {
    const auto fitting = spare_.lower_bound(bytes);
    if (fitting != spare_.end()) return taken_.insert(spare_.extract(fitting))->second;
    return taken_.emplace(bytes, allocate_(bytes))->second;
  }

 private:
  void keep(std::function<void(Vendor&)> work) override {
    next_phase().vendor_steps.push_back({std::move(work), instruction_});
  }
  Phase& next_phase() {
    if (phases_used_ == phases_.size()) phases_.emplace_back();
    return phases_[phases_used_++];
  }

  const std::function<void*(std::size_t)>& allocate_;
  std::multimap<std::size_t, void*> spare_;  // By size.
  std::multimap<std::size_t, void*> taken_;
  std::vector<Phase> phases_;
  const Instruction* instruction_ = nullptr;
  std::size_t phases_used_ = 0;
};

// Calls that will be one launch.
class Merger {
 public:
  // Whether the call has joined them; the first always does.
  bool take(const Call& call, const Target& target) {
    const auto alike = std::find_if(teams_.begin(), teams_.end(),
                                    [&](const Team& team) { return are_alike(team[0], call); });
    const auto words = static_cast<std::size_t>(
        std::count_if(call.arguments().begin(), call.arguments().end(),
                      [](const Call::Argument& argument) { return !argument.is_fixed; }));
    if (!teams_.empty()) {
      // A merged kernel has the registers and shared memory of its hungriest part, which costs a
      // large one more than a launch does.
      const bool is_small = blocks_ + call.blocks <= int64_t{target.processors} * 32;
      const bool has_room = words_ + words <= Call::max_words &&
                            (alike != teams_.end() || teams_.size() < most_teams);
      const BlockShape& block = teams_[0][0].body.block;
      const bool fits =
          call.body.block.threads == block.threads && call.body.block.cluster == block.cluster;
      if (!is_small || !has_room || !fits) return false;
    }
    (alike != teams_.end() ? *alike : teams_.emplace_back()).push_back(call);
    blocks_ += call.blocks;
    words_ += words;
    return true;
  }

  KernelStep step() const {
    KernelStep step{merged_source(teams_), {}, blocks_, teams_[0][0].body.block.threads};
    for (const Team& team : teams_) {
      for (const Call& call : team) {
        step.shared_bytes = std::max(step.shared_bytes, call.shared_bytes);
        for (const Call::Argument& argument : call.arguments()) {
          if (!argument.is_fixed) step.words.push_back(argument.word);
        }
      }
    }
    return step;
  }

 private:
  // Bounds the time that one kernel takes to compile.
  static constexpr std::size_t most_teams = 16;

  std::vector<Team> teams_;
  int64_t blocks_ = 0;
  std::size_t words_ = 0;
};

void append_merged(std::span<const Call> calls, const Target& target, std::vector<Step>& steps) {
  std::vector<Merger> mergers;
  for (const Call& call : calls) {
    const auto takes_it = [&](Merger& merger) { return merger.take(call, target); };
    if (std::none_of(mergers.rbegin(), mergers.rend(), takes_it)) takes_it(mergers.emplace_back());
  }
  for (const Merger& merger : mergers) steps.emplace_back(merger.step());
}

}  // namespace

std::vector<Step> steps_of(const Schedule& schedule, const Target& target,
                           const std::function<void*(std::size_t)>& allocate) {
  std::vector<Step> steps;
  StageLauncher launcher(target, allocate);
  for (const auto& stage : schedule.stages) {
    for (Phase& phase : launcher.lower_stage(stage)) {
      append_merged(phase.calls, target, steps);
      for (VendorStep& step : phase.vendor_steps) steps.emplace_back(std::move(step));
    }
  }
  return steps;
}

}  // namespace tapewind::detail::cuda_backend
