#pragma once

#include "backends/cuda/jit/executor.hpp"
#include "core/instructions/backend.hpp"

namespace tapewind::detail::cuda_backend {

// Reads a value of TAPEWIND_CUDA_ROUTE.
Route parse_route(std::string_view name);
// Reads a value of TAPEWIND_CUDA_COMPILE.
Compilation parse_compilation(std::string_view name);

// One GPU, as the rest of tapewind sees it.
class Gpu final : public Backend {
 public:
  // It must be the current device. Unless it is lent a stream, it makes one.
  Gpu(int index, Route route, Compilation compilation, cudaStream_t lent = nullptr);

  void* allocate(std::size_t bytes) override;
  void release(void* memory, std::size_t bytes) noexcept override {
    allocator_.release_behind_backlog(memory, bytes);
  }
  void release_spare_memory() override;
  MemoryUsage memory_usage() override { return allocator_.usage(); }
  void reset_peak_memory() override { allocator_.reset_peak(); }
  void upload(void* destination, const void* host, std::size_t bytes) override;
  void download(void* host, const void* source, std::size_t bytes) override;
  std::unique_ptr<UploadQueue> make_upload_queue() override;
  void wait() override;
  void finish() noexcept override;
  void expose() override;
  void run_foreign(const std::function<void(void* stream)>& work) override;
  void run(const Instruction& instruction) override { executor_.run(instruction); }
  std::unique_ptr<Executable> compile(Schedule& schedule) override;
  const Rates& rates() const override {
    static constexpr Rates rates{
        .launch_ns = 4000, .listing_ns = 20, .elements_per_ns = 30, .multiplications_per_ns = 5000};
    return rates;
  }
  bool has_tensor_cores() const override { return true; }
  bool prefers_channels_last(const ConvolutionCase& work) override;
  bool attends(DType dtype, int64_t width, int64_t scores) override;
  std::optional<int64_t> reserve_size(const Recurrent& layer, DType compute,
                                      const RecurrentSizes& sizes) override;

  SharedStream& stream() { return stream_; }
  Allocator& allocator() { return allocator_; }
  Executor& executor() { return executor_; }

 private:
  void throw_any_fault();

  Allocator allocator_;
  Backlog backlog_{allocator_,
                   [this](std::exception_ptr error) { faults_.raise(std::move(error)); }};
  SharedStream stream_;
  FaultRecord faults_{allocator_, stream_.get()};
  Executor executor_;
};

}  // namespace tapewind::detail::cuda_backend
