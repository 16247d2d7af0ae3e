#include <cstdlib>
#include <deque>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "backends/cuda/plan/plan.hpp"
#include "tests/backends/cuda/workload.hpp"

namespace tapewind::test {
namespace {

using namespace detail::cuda_backend;

class Instructions : public ::testing::TestWithParam<Case> {
 protected:
  void SetUp() override { require_cuda(); }
};

INSTANTIATE_TEST_SUITE_P(cuda, Instructions, ::testing::ValuesIn(instruction_cases()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Instructions, MatchTheCpuAndKeepTheirBitsInAPlan) {
  Workload workload;
  GetParam().build(workload);
  const auto eager = run_eagerly(workload, cuda());
  ASSERT_TRUE(agree(eager, run_eagerly(workload, cpu()), workload.magnitude));

  // Vendor calls run plainly, are then captured, and are then replayed. racecheck learns nothing
  // from a second launch, and takes many seconds over some.
  const bool once = std::getenv("TAPEWIND_TEST_ONE_LAUNCH") != nullptr;
  const int rounds = once ? 1 : 3;
  std::deque<Placement> placements;
  placements.emplace_back(workload, cuda());
  if (!once) placements.emplace_back(workload, cuda());

  const auto schedule = workload.schedule();
  workload.bind(*schedule, placements[0].addresses());
  const auto plan =
      specialise(static_cast<Gpu&>(detail::backend_for(cuda())).executor(), *schedule);
  for (int round = 0; round < rounds; ++round) {
    for (Placement& placement : placements) {
      placement.reset();
      plan->launch(workload.words(*schedule, placement.addresses()));
    }
    for (const Placement& placement : placements) {
      ASSERT_TRUE(agree(placement.download(), eager, 0)) << "round " << round;
    }
  }
}

class PlainLauncher final : public Launcher {
 public:
  PlainLauncher(Executor& executor, const Target& target)
      : Launcher(target, &executor.vendor()), executor_(executor) {}
  void* scratch(std::size_t bytes) override {
    return scratch_.emplace_back(executor_.allocator().block(bytes)).get();
  }

 private:
  void issue(const Call& call, Order /*order*/) override {
    executor_.launch(call, executor_.kernels().general(call).entry());
  }

  Executor& executor_;
  std::vector<Allocator::Block> scratch_;
};

// With the kernels that the GPU's own target would choose after `change`.
Workload::Buffers run_as_if(const Workload& workload, const std::function<void(Target&)>& change) {
  const Placement placement(workload, cuda());
  const auto schedule = workload.schedule();
  Executor& executor = static_cast<Gpu&>(detail::backend_for(cuda())).executor();
  Target target = executor.target();
  change(target);
  for (int64_t turn = 0; turn < workload.turns; ++turn) {
    workload.bind(*schedule, placement.addresses(), turn);
    const SharedStream::Lock lock(executor.stream());
    PlainLauncher launcher(executor, target);
    for (const auto& stage : schedule->stages) {
      for (const detail::Instruction& instruction : stage) lower(instruction, launcher);
    }
  }
  return placement.download();
}

TEST_P(Instructions, KeepTheirBitsInStandIns) {
  Workload workload;
  GetParam().build(workload);
  EXPECT_TRUE(agree(run_as_if(workload, [](Target& target) { target.wants_stand_ins = true; }),
                    run_eagerly(workload, cuda()), 0));
}

class OlderGpus : public Instructions {};

std::vector<Case> attention_cases() {
  std::vector<Case> cases;
  add_attention_cases(cases);
  return cases;
}

INSTANTIATE_TEST_SUITE_P(cuda, OlderGpus, ::testing::ValuesIn(attention_cases()),
                         [](const auto& test) { return test.param.name; });

TEST_P(OlderGpus, MatchTheCpu) {
  Workload workload;
  GetParam().build(workload);
  for (const int older : {75, 80}) {
    const auto age = [=](Target& target) {
      target.architecture = std::min(target.architecture, older);
    };
    EXPECT_TRUE(agree(run_as_if(workload, age), run_eagerly(workload, cpu()), 1)) << older;
  }
}

}  // namespace
}  // namespace tapewind::test
