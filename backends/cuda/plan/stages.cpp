#include "backends/cuda/plan/stages.hpp"

#include <algorithm>
#include <map>

#include "backends/cuda/lowering/lower.hpp"
#include "backends/cuda/lowering/matmul.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

class StageLauncher final : public Launcher {
 public:
  StageLauncher(const Target& target, const Allocate& allocate)
      : Launcher(target, nullptr), allocate_(allocate) {}

  std::vector<Phase> lower_stage(std::span<const Instruction> stage,
                                 void (*lower_one)(const Instruction&, Launcher&)) {
    spare_.merge(taken_);
    for (const Instruction& instruction : stage) {
      instruction_ = &instruction;
      phases_used_ = 0;
      lower_one(instruction, *this);
    }
    return std::exchange(phases_, {});
  }

  void* scratch(std::size_t bytes) override {
    const auto fitting = spare_.lower_bound(bytes);
    if (fitting != spare_.end()) return taken_.insert(spare_.extract(fitting))->second;
    return taken_.emplace(bytes, allocate_(bytes))->second;
  }

 private:
  void issue(const Call& call, Order order) override {
    const bool joins_last = order == Order::beside && phases_used_ != 0;
    (joins_last ? phases_[phases_used_ - 1] : next_phase()).calls.push_back(call);
  }
  void keep(std::function<void(Vendor&)> work) override {
    next_phase().vendor_launches.push_back({std::move(work), instruction_});
  }
  Phase& next_phase() {
    if (phases_used_ == phases_.size()) phases_.emplace_back();
    return phases_[phases_used_++];
  }

  const Allocate& allocate_;
  std::multimap<std::size_t, void*> spare_;  // By size.
  std::multimap<std::size_t, void*> taken_;
  std::vector<Phase> phases_;
  const Instruction* instruction_ = nullptr;
  std::size_t phases_used_ = 0;
};

constexpr int64_t block_warps = default_threads / warp_size;
// Between barriers, each thread has a copy of a call's table.
constexpr std::size_t longest_table = 64;

// A map for each part, since each can then have warps of its own.
void lower_by_parts(Concat kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& whole = instruction.outputs[0];
  const Strides& strides = whole.layout->strides;
  Word to = whole;
  for (const Operand& part : instruction.inputs) {
    if (part.word != to.value()) {
      launcher.launch_beside(
          copy_call(part, to, whole.dtype, part.shape(), strides, launcher.target()));
    }
    to = to.plus(part.shape()[kind.axis] * strides[kind.axis] *
                 static_cast<int64_t>(size_of(whole.dtype)));
  }
}

void lower_for_block(const Instruction& instruction, Launcher& launcher) {
  if (std::holds_alternative<Matmul>(instruction.operation)) {
    if (const auto call = small_matmul_call(Factors(instruction), launcher.target()))
      return launcher.launch(*call);
  }
  const auto* const concat = std::get_if<Concat>(&instruction.operation);
  if (concat != nullptr && std::ssize(instruction.inputs) <= block_warps)
    return lower_by_parts(*concat, instruction, launcher);
  lower(instruction, launcher);
}

// What follows estimates one block's time in cycles, from latencies on an H100.
constexpr double never = 1e18;
constexpr double terms_per_cycle = 20;
constexpr double cycles_per_warp = 120;  // To load, and to store.
constexpr double cycles_per_block = 700;

// For the terms of its sums, which its calls do not show.
double summing_cycles(const Instruction& instruction) {
  const Operation& operation = instruction.operation;
  if (needs_own_launch(instruction) || std::holds_alternative<Convolution>(operation)) return never;
  const auto numel = [](const Operand& array) { return static_cast<double>(array.layout->numel); };
  if (std::holds_alternative<Matmul>(operation)) {
    return numel(instruction.outputs[0]) *
           static_cast<double>(instruction.inputs[0].shape().back()) / terms_per_cycle;
  }
  const bool reads_all = !std::holds_alternative<Map>(operation) &&
                         !std::holds_alternative<Gather>(operation) &&
                         !std::holds_alternative<SliceUpdate>(operation) &&
                         !instruction.inputs.empty() && instruction.inputs[0].is_array();
  return reads_all ? numel(instruction.inputs[0]) / terms_per_cycle : 0;
}

double formula_cycles(const Body& body) {
  if (body.formula == nullptr) return 0;
  double cycles = 0;
  for (const Node& node : body.formula->nodes()) {
    const bool is_slow = (node.fn >= Fn::exp && node.fn <= Fn::erf) ||
                         (node.fn >= Fn::divide && node.fn <= Fn::atan2);
    cycles += is_slow ? 50 : 4;
  }
  return body.signature.compute == DType::float32 ? cycles : 2 * cycles;
}

double cycles_of(const Phase& phase) {
  if (!phase.is_plain()) return never;
  double cycles = 0;
  for (const Call& call : phase.calls) {
    const double formula = formula_cycles(call.body);
    cycles += call.warps != 0
                  ? static_cast<double>(call.warps) * (cycles_per_warp + formula) / block_warps
                  : static_cast<double>(call.blocks) * (cycles_per_block + formula);
  }
  return cycles;
}

}  // namespace

bool Phase::is_plain() const {
  return vendor_launches.empty() && std::all_of(calls.begin(), calls.end(), [](const Call& call) {
           return call.body.block.threads == default_threads && call.body.block.cluster == 1 &&
                  call.table_size() <= longest_table;
         });
}

// A recurrence sets up its mailboxes only once in a launch, and attention takes all the registers.
bool needs_own_launch(const Instruction& instruction) {
  const Operation& operation = instruction.operation;
  return std::holds_alternative<Recurrent>(operation) ||
         std::holds_alternative<RecurrentBackward>(operation) ||
         std::holds_alternative<Attention>(operation) ||
         std::holds_alternative<AttentionBackward>(operation);
}

std::vector<LoweredStage> lower_stages(const Schedule& schedule, const Target& target,
                                       int64_t cycles, const Allocate& allocate) {
  std::vector<LoweredStage> stages;
  StageLauncher launcher(target, allocate);
  for (const auto& instructions : schedule.stages) {
    LoweredStage& stage = stages.emplace_back();
    stage.spread = launcher.lower_stage(instructions, lower);

    auto spare_cycles = static_cast<double>(cycles * std::ssize(stage.spread));
    for (const Instruction& instruction : instructions) spare_cycles -= summing_cycles(instruction);
    if (spare_cycles < 0) continue;
    std::vector<Phase> phases = launcher.lower_stage(instructions, lower_for_block);
    for (const Phase& phase : phases) spare_cycles -= cycles_of(phase);
    if (spare_cycles >= 0) stage.in_block = std::move(phases);
  }
  return stages;
}

}  // namespace tapewind::detail::cuda_backend
