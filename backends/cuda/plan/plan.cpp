#include "backends/cuda/plan/plan.hpp"

#include <atomic>

#include "backends/cuda/plan/segments.hpp"
#include "backends/cuda/runtime/nvtx.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

class Specialised final : public Executable {
 public:
  Specialised(Gpu& gpu, const Schedule& schedule) : gpu_(gpu) {
    const Gpu::Turn turn(gpu);
    std::vector<Step> steps = steps_of(schedule, gpu.target(), [&](std::size_t bytes) {
      return scratch_.emplace_back(gpu.allocator().block(bytes)).get();
    });

    std::vector<std::string> sources;
    for (const Step& step : steps) {
      if (const auto* kernel = std::get_if<KernelStep>(&step)) sources.push_back(kernel->source);
    }
    gpu.kernels().load(sources);

    for (std::span<Step> rest = steps; !rest.empty();) {
      take_segment<KernelGraph, KernelStep>(rest);
      take_segment<VendorRun, VendorStep>(rest);
    }
  }

  void launch() override {
    const Gpu::Turn turn(gpu_);
    for (const auto& segment : segments_) segment->launch();
  }

 private:
  template <class Segment, class Kind>
  void take_segment(std::span<Step>& steps) {
    std::vector<Kind> run;
    for (; !steps.empty() && std::holds_alternative<Kind>(steps[0]); steps = steps.subspan(1)) {
      run.push_back(std::get<Kind>(std::move(steps[0])));
    }
    if (!run.empty()) segments_.push_back(std::make_unique<Segment>(gpu_, std::move(run)));
  }

  Gpu& gpu_;
  std::vector<Allocator::Block> scratch_;
  std::vector<std::unique_ptr<Executable>> segments_;
};

// Most programs have a few plans, and run them for a long time: those are specialised at once. One
// whose shapes keep changing has many, and there each must first have shown that it repeats.
constexpr int64_t plans_taken_on_trust = 32;
constexpr int64_t instructions_that_show_repetition = 8192;

class Plan final : public Executable {
 public:
  Plan(Gpu& gpu, const Schedule& schedule) : gpu_(gpu), schedule_(schedule) {
    static std::atomic<int64_t> plans_made = 0;
    if (plans_made++ < plans_taken_on_trust) instructions_to_go_ = 0;
  }

  void launch() override {
    const NvtxRange range("fused plan");
    if (specialised_ == nullptr && instructions_to_go_ <= 0) {
      specialised_ = specialise(gpu_, schedule_);
    }
    if (specialised_ != nullptr) return specialised_->launch();
    for (const auto& stage : schedule_.stages) {
      for (const Instruction& instruction : stage) gpu_.run(instruction);
      instructions_to_go_ -= std::ssize(stage);
    }
  }

 private:
  Gpu& gpu_;
  const Schedule& schedule_;
  int64_t instructions_to_go_ = instructions_that_show_repetition;
  std::unique_ptr<Executable> specialised_;
};

}  // namespace

std::unique_ptr<Executable> specialise(Gpu& gpu, const Schedule& schedule) {
  return gpu.allocator().making_room_for(
      [&] { return std::make_unique<Specialised>(gpu, schedule); });
}

std::unique_ptr<Executable> make_plan(Gpu& gpu, const Schedule& schedule) {
  return std::make_unique<Plan>(gpu, schedule);
}

}  // namespace tapewind::detail::cuda_backend
