#include "backends/cuda/backend.hpp"

#include <atomic>
#include <cstdlib>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/jit/compiler.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The machine's GPUs, each started when it is first asked for.
class Machine {
 public:
  Machine() : gpus_(count_gpus()) {
    for (int index = 0; index < count(); ++index) {
      if (architecture_of(index) >= oldest_architecture()) usable_.push_back(index);
    }
  }

  std::span<const int> usable() const { return usable_; }

  // `stream` matters only to the call that starts the GPU.
  Gpu& gpu(int index, cudaStream_t stream = nullptr) {
    if (index < 0 || index >= count()) refuse(index);
    std::atomic<Gpu*>& slot = gpus_[static_cast<std::size_t>(index)];
    if (Gpu* started = slot.load(std::memory_order_acquire)) return *started;

    const std::lock_guard lock(starting_);
    if (slot == nullptr) {
      require_supported(architecture_of(index));
      const CurrentDevice current(index);
      slot = new Gpu(index, parse_route(setting("TAPEWIND_CUDA_ROUTE")),
                     parse_compilation(setting("TAPEWIND_CUDA_COMPILE")), stream);
    }
    return *slot;
  }

 private:
  std::size_t count_gpus() {
    if (!cudart_library().is_available()) return 0;
    int count = 0;
    status_ = cudaGetDeviceCount(&count);
    if (status_ == cudaSuccess) return static_cast<std::size_t>(count);
    static_cast<void>(cudaGetLastError());
    return 0;
  }

  int count() const { return static_cast<int>(gpus_.size()); }

  [[noreturn]] void refuse(int index) const {
    if (count() != 0) {
      fail("device: there is no cuda:{}; this machine's GPUs are numbered from 0 to {}", index,
           count() - 1);
    }
    fail("device: cuda:{} is not available: {}; use cpu()", index, reason_for_none());
  }

  std::string reason_for_none() const {
    if (!cudart_library().is_available()) return cudart_library().error();
    if (status_ != cudaErrorInsufficientDriver)
      return cudaGetErrorString(status_ == cudaSuccess ? cudaErrorNoDevice : status_);
    return fmt::format("there is no NVIDIA driver, or it is too old for CUDA {}",
                       CUDART_VERSION / 1000);
  }

  cudaError_t status_ = cudaSuccess;
  std::vector<int> usable_;
  std::mutex starting_;
  std::vector<std::atomic<Gpu*>> gpus_;
};

// Never destroyed, since tensors may outlive `main`.
Machine& machine() {
  static Machine& machine = *new Machine;
  return machine;
}

}  // namespace

std::span<const int> usable_gpus() { return machine().usable(); }

Backend& instance(int index) { return machine().gpu(index); }

void* stream_of(int index) {
  Gpu& gpu = machine().gpu(index);
  gpu.expose();
  return gpu.stream().get();
}

void start(int index, void* stream) {
  if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread) {
    fail("set_cuda_stream: a default stream cannot serve; make one with cudaStreamCreate");
  }
  if (machine().gpu(index, static_cast<cudaStream_t>(stream)).stream().get() != stream) {
    fail(
        "set_cuda_stream: cuda:{} is already in use on another stream; call this before anything "
        "else that names it, or put your own work on cuda_stream()",
        index);
  }
}

}  // namespace tapewind::detail::cuda_backend
