#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <typeindex>
#include <unordered_map>

#include "backends/cuda/runtime/allocator.hpp"

namespace tapewind::detail::cuda_backend {

// What NVIDIA's libraries keep for one GPU, such as handles. Whoever is given it has the GPU to
// itself, and has it as the current device.
class Vendor {
 public:
  Vendor(cudaStream_t stream, Allocator& allocator) : stream_(stream), allocator_(allocator) {}

  cudaStream_t stream() const { return stream_; }
  Allocator& allocator() const { return allocator_; }

  // This GPU's one `State`, made as `State(*this)` on first use: a handle can take a second.
  template <class State>
  State& get() {
    std::shared_ptr<void>& state = states_[typeid(State)];
    if (state == nullptr) state = std::make_shared<State>(*this);
    return *static_cast<State*>(state.get());
  }

 private:
  cudaStream_t stream_;
  Allocator& allocator_;
  std::unordered_map<std::type_index, std::shared_ptr<void>> states_;
};

}  // namespace tapewind::detail::cuda_backend
