// A plan on the CPU. Small instructions become micro-ops; any other is one micro-op that runs it as
// eager work would be run.
#include "backends/cpu/plan/plan.hpp"

#include <algorithm>

#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/plan/assembler.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/support/scratch.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

void run_all(std::span<const MicroOp> ops, Bases bases) {
  for (const MicroOp& op : ops) op.run(op, bases);
}

// In the units of parallel_for.
int64_t work_of(const Instruction& instruction) {
  const Operand& first = instruction.outputs[0];
  if (!first.is_array()) return least_work_per_thread;
  int64_t work = first.layout->numel *
                 (instruction.formula != nullptr ? work_per_element(*instruction.formula) : 1);
  if (std::holds_alternative<Matmul>(instruction.operation)) {
    work += first.layout->numel * instruction.inputs[0].shape().back() / 4;
  } else if (std::holds_alternative<Reduce>(instruction.operation)) {
    work += instruction.inputs[0].layout->numel;
  }
  return work;
}

// Whether it is best given whole to one thread, beside others like it.
bool is_light(const Instruction& instruction) {
  const auto is = [&]<class Kind>(Kind) {
    return std::holds_alternative<Kind>(instruction.operation);
  };
  return (is(Map{}) || is(Reduce{}) || is(Matmul{}) || is(Concat{}) || is(SliceUpdate{})) &&
         !repays_threads(work_of(instruction));
}

class Plan final : public Executable {
 public:
  explicit Plan(Schedule& schedule) : schedule_(schedule) {
    Assembler assembler(schedule, code_);
    for (const std::vector<Instruction>& stage : schedule.stages) add_stage(assembler, stage);
    bases_.resize(code_.base_count);
  }

  void launch(Words turns) override {
    const Scratch<std::byte> scratch(static_cast<int64_t>(code_.scratch_bytes));
    const Scratch<std::byte> factors(static_cast<int64_t>(code_.factor_bytes));
    const std::size_t ports = schedule_.port_count();
    Bases bases = bases_.data();
    const auto set = [&](Code::OwnBase base, const void* address) {
      bases[ports + base] = std::bit_cast<std::uint64_t>(address);
    };
    set(Code::words, bases);
    set(Code::constants, code_.constant_words.data());
    set(Code::scratch, scratch.data());
    set(Code::factors, factors.data());
    for (std::size_t turn = 0; turn < turns.size(); turn += ports) {
      std::copy_n(&turns[turn], ports, bases);
      if (turn == 0) run_all(code_.prelude, bases);
      run_all(code_.body, bases);
    }
  }

 private:
  // An instruction that is run whole.
  struct Whole {
    Schedule& schedule;
    const Instruction& instruction;
  };
  // Independent instructions, for the threads to share.
  struct Group {
    struct Start {
      int64_t work_before;
      std::size_t op;
    };
    std::vector<MicroOp> ops;
    std::vector<Start> starts;  // Of each instruction, and then of what would come next.
  };

  void add_stage(Assembler& assembler, std::span<const Instruction> stage) {
    int64_t light_work = 0;
    for (const Instruction& each : stage) light_work += is_light(each) ? work_of(each) : 0;
    const bool is_shared = repays_threads(light_work);
    for (const Instruction& each : stage) {
      if (!is_shared || !is_light(each)) add(assembler, each, false);
    }
    if (!is_shared) return;

    Group& group = groups_.emplace_back();
    const std::size_t first = code_.body.size();
    group.starts.push_back({});
    for (const Instruction& each : stage) {
      if (!is_light(each)) continue;
      add(assembler, each, true);
      group.starts.push_back(
          {group.starts.back().work_before + work_of(each), code_.body.size() - first});
    }
    group.ops.assign(code_.body.begin() + static_cast<std::ptrdiff_t>(first), code_.body.end());
    code_.body.resize(first);
    code_.body.push_back({.run = run_group, .extra = &group});
  }

  void add(Assembler& assembler, const Instruction& instruction, bool concurrent) {
    if (assembler.add(instruction, concurrent)) return;
    code_.body.push_back(
        {.run = run_whole, .extra = &wholes_.emplace_back(Whole{schedule_, instruction})});
  }

  static void run_whole(const MicroOp& op, Bases bases) {
    const auto& [schedule, instruction] = *static_cast<const Whole*>(op.extra);
    schedule.bind(instruction.inputs, bases);
    schedule.bind(instruction.outputs, bases);
    execute(instruction);
  }

  static void run_group(const MicroOp& op, Bases bases) {
    const Group& group = *static_cast<const Group*>(op.extra);
    // Only this thread knows of its fault, which updates must see.
    if (!may_commit()) return run_all(group.ops, bases);
    const auto op_at = [&](int64_t work) {
      return std::partition_point(group.starts.begin(), group.starts.end(),
                                  [&](Group::Start start) { return start.work_before < work; })
          ->op;
    };
    const int64_t work = group.starts.back().work_before;
    parallel_for(work, 1, work, [&](Range part) {
      run_all(std::span(group.ops).first(op_at(part.end)).subspan(op_at(part.begin)), bases);
    });
  }

  Schedule& schedule_;
  Code code_;
  std::deque<Whole> wholes_;
  std::deque<Group> groups_;
  std::vector<std::uint64_t> bases_;
};

}  // namespace

std::unique_ptr<Executable> compile(Schedule& schedule) { return std::make_unique<Plan>(schedule); }

}  // namespace tapewind::detail::cpu_backend
