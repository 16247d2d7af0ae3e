#include "backends/cuda/plan/launches.hpp"

#include <algorithm>

#include "backends/cuda/plan/block_source.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

// One block may take this many cycles for a phase, and still beat a kernel of its own in a graph,
// or a barrier across the grid.
constexpr int64_t cycles_in_chain = 1000;
constexpr int64_t cycles_in_loop = 3000;
// They bound the time that one kernel takes to compile.
constexpr std::size_t most_calls_in_chain = 16;
constexpr std::size_t most_calls_in_loop = 64;
// Of a merged kernel, all of which are sent again when one of them changes.
constexpr std::size_t most_merged_words = 500;
// A loop has one block on each SM, so a wide phase takes several rounds. More than these few in a
// turn cost more than launching it as a graph.
constexpr int64_t most_extra_rounds = 2;

std::size_t passed_words(const Call& call) {
  return static_cast<std::size_t>(
      std::count_if(call.arguments().begin(), call.arguments().end(),
                    [](const Call::Argument& argument) { return !argument.is_fixed; }));
}

// Calls that will be one launch.
class HorizontalFusion {
 public:
  // Whether the call has joined them; the first always does.
  bool take(const Call& call, const Target& target) {
    const auto alike = std::find_if(groups_.begin(), groups_.end(), [&](const CallGroup& group) {
      return are_alike(group[0], call);
    });
    const std::size_t words = passed_words(call);
    if (!groups_.empty()) {
      // A merged kernel has the registers and shared memory of its hungriest part, which costs a
      // large one more than a launch does.
      const bool is_small = blocks_ + call.blocks <= int64_t{target.sm_count} * 32;
      const bool has_room = words_ + words <= most_merged_words &&
                            (alike != groups_.end() || groups_.size() < most_groups);
      const BlockShape& block = groups_[0][0].body.block;
      const bool fits =
          call.body.block.threads == block.threads && call.body.block.cluster == block.cluster;
      if (!is_small || !has_room || !fits) return false;
    }
    (alike != groups_.end() ? *alike : groups_.emplace_back()).push_back(call);
    blocks_ += call.blocks;
    words_ += words;
    return true;
  }

  KernelLaunch launch() const {
    KernelLaunch launch{merged_source(groups_), {}, blocks_, groups_[0][0].body.block.threads};
    for (const CallGroup& group : groups_) {
      for (const Call& call : group) {
        launch.shared_bytes = std::max(launch.shared_bytes, call.shared_bytes);
        for (const Call::Argument& argument : call.arguments()) {
          if (!argument.is_fixed) launch.words.push_back(argument.word);
        }
      }
    }
    return launch;
  }

 private:
  // Bounds the time that one kernel takes to compile.
  static constexpr std::size_t most_groups = 16;

  std::vector<CallGroup> groups_;
  int64_t blocks_ = 0;
  std::size_t words_ = 0;
};

void append_fused(std::span<const Call> calls, const Target& target,
                  std::vector<AnyLaunch>& launches) {
  std::vector<HorizontalFusion> fusions;
  for (const Call& call : calls) {
    const auto takes_it = [&](HorizontalFusion& fusion) { return fusion.take(call, target); };
    if (std::none_of(fusions.rbegin(), fusions.rend(), takes_it)) takes_it(fusions.emplace_back());
  }
  for (const HorizontalFusion& fusion : fusions) launches.emplace_back(fusion.launch());
}

bool have_alike_calls(const LoweredStage& a, const LoweredStage& b) {
  const auto agree = [](const Phase& x, const Phase& y) {
    return std::equal(x.calls.begin(), x.calls.end(), y.calls.begin(), y.calls.end(), are_alike);
  };
  return std::equal(a.spread.begin(), a.spread.end(), b.spread.begin(), b.spread.end(), agree);
}

// How many of the first stages one block is to run.
std::size_t chain_length(std::span<const LoweredStage> stages) {
  std::size_t length = 0;
  for (std::size_t calls = 0, words = 0;; ++length) {
    if (length == stages.size() || !stages[length].in_block) return length;
    for (const Phase& phase : *stages[length].in_block) {
      calls += phase.calls.size();
      for (const Call& call : phase.calls) words += passed_words(call);
    }
    if (calls > most_calls_in_chain || words > most_merged_words) break;
  }
  // Where stages repeat, a chain that begins as this one does will share its code.
  for (std::size_t end = length; end > length / 2; --end) {
    if (have_alike_calls(stages[end], stages[0])) return end;
  }
  return length;
}

}  // namespace

std::vector<AnyLaunch> launches_of(const Schedule& schedule, const Target& target,
                                   const Allocate& allocate) {
  std::vector<LoweredStage> stages = lower_stages(schedule, target, cycles_in_chain, allocate);
  std::vector<AnyLaunch> launches;
  for (std::span<LoweredStage> rest = stages; !rest.empty();) {
    const std::size_t length = std::max<std::size_t>(chain_length(rest), 1);
    if (length > 1) {
      launches.emplace_back(chain_launch(rest.first(length)));
    } else {
      for (Phase& phase : rest[0].spread) {
        append_fused(phase.calls, target, launches);
        for (VendorLaunch& launch : phase.vendor_launches) launches.emplace_back(std::move(launch));
      }
    }
    rest = rest.subspan(length);
  }
  return launches;
}

std::optional<KernelLaunch> loop_of(const Schedule& schedule, const Target& target,
                                    const Allocate& allocate) {
  const auto has_loner = [](const std::vector<Instruction>& stage) {
    return std::any_of(stage.begin(), stage.end(), needs_own_launch);
  };
  if (!schedule.is_loop || std::any_of(schedule.stages.begin(), schedule.stages.end(), has_loner)) {
    return std::nullopt;
  }
  const std::vector<LoweredStage> stages = lower_stages(schedule, target, cycles_in_loop, allocate);
  std::size_t calls = 0;
  int64_t blocks = 1;
  int64_t extra_rounds = 0;
  for (const LoweredStage& stage : stages) {
    for (const Phase& phase : stage.in_block ? *stage.in_block : stage.spread) {
      if (!phase.is_plain()) return std::nullopt;
      calls += phase.calls.size();
      if (stage.in_block) continue;
      int64_t wanted = 0;
      for (const Call& call : phase.calls) wanted += call.blocks;
      blocks = std::clamp<int64_t>(wanted, blocks, target.sm_count);
      extra_rounds += (wanted - 1) / target.sm_count;
    }
  }
  if (calls == 0 || calls > most_calls_in_loop || extra_rounds > most_extra_rounds)
    return std::nullopt;
  return loop_launch(stages, schedule, blocks);
}

}  // namespace tapewind::detail::cuda_backend
