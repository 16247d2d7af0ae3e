// The CUDA runtime's errors as Errors, and its objects with owners.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

namespace tapewind::detail::cuda_backend {

[[noreturn]] void throw_status(cudaError_t status, const char* activity);

inline void check(cudaError_t status, const char* activity) {
  if (status != cudaSuccess) throw_status(status, activity);
}

// Ignores failure, since an owner may outlive the runtime.
template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { static_cast<void>(Destroy(handle)); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;

Stream make_stream();
Event make_event();
PinnedMemory make_pinned(std::size_t bytes);

// Makes a GPU this thread's current one, and gives the host program its own choice back.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device);
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice();

 private:
  int device_;
  int previous_ = 0;
};

}  // namespace tapewind::detail::cuda_backend
