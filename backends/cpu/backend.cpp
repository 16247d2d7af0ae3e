#include "backends/cpu/backend.hpp"

#include <cstring>
#include <utility>

#include "backends/cpu/kernels/table.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/plan/plan.hpp"
#include "backends/cpu/runtime/meter.hpp"
#include "core/platform/system.hpp"
#include "core/support/pool.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

class CpuBackend final : public Backend {
 public:
  // A bad TAPEWIND_CPU_LEVEL is reported at the first tensor, not in the middle of some kernel.
  CpuBackend() { chosen_kernels(); }

  void* allocate(std::size_t bytes) override {
    void* memory = pool::allocate(bytes);
    meter::add(static_cast<int64_t>(bytes));
    return memory;
  }
  void release(void* memory, std::size_t bytes) noexcept override {
    pool::release(memory, bytes);
    meter::add(-static_cast<int64_t>(bytes));
  }
  void release_spare_memory() override {
    pool::release_spare_blocks();
    platform::trim_heap();
  }
  MemoryUsage memory_usage() override { return meter::read(); }
  void reset_peak_memory() override { meter::reset_peak(); }

  void upload(void* destination, const void* host, std::size_t bytes) override {
    if (bytes != 0) std::memcpy(destination, host, bytes);
  }
  void download(void* host, const void* source, std::size_t bytes) override {
    wait();
    if (bytes != 0) std::memcpy(host, source, bytes);
  }

  void run(const Instruction& instruction) override {
    if (!std::holds_alternative<Map>(instruction.operation)) return execute(instruction);
    map(*instruction.formula, instruction.compute, instruction.inputs, instruction.outputs);
  }
  std::unique_ptr<Executable> compile(Schedule& schedule) override {
    return cpu_backend::compile(schedule);
  }
  void wait() override {
    if (pending_fault) throw_fault(*std::exchange(pending_fault, std::nullopt));
  }

  const Rates& rates() const override {
    static constexpr Rates rates{
        .launch_ns = 80, .listing_ns = 15, .elements_per_ns = 24, .multiplications_per_ns = 40};
    return rates;
  }
  bool prefers_channels_last(const ConvolutionCase& work) override {
    return cpu_backend::prefers_channels_last(work);
  }
  std::optional<int64_t> reserve_size(const Recurrent& layer, DType /*compute*/,
                                      const RecurrentSizes& sizes) override {
    return cpu_backend::reserve_size(layer, sizes);
  }
};

}  // namespace

Backend& instance() {
  static Backend* const backend = new CpuBackend;
  return *backend;
}

}  // namespace tapewind::detail::cpu_backend
