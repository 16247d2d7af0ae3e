// The CUDA runtime's errors as Errors, and its objects with owners.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "backends/cuda/runtime/libraries.hpp"
#include "tapewind/error.hpp"

namespace tapewind::detail::cuda_backend {

[[noreturn]] void throw_status(cudaError_t status, const char* activity);

inline void check(cudaError_t status, const char* activity) {
  if (status != cudaSuccess) throw_status(status, activity);
}

// Makes a GPU this thread's current one, and gives the host program its own choice back. Every call
// of the runtime needs one, or it makes a context on GPU 0, which takes hundreds of MiB there.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device);
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice();

  static int index() noexcept;

 private:
  bool has_switched_;
};

// For calls that clean up. It ignores failure, since an owner may outlive the runtime.
template <class Work>
void clean_up_on(int device, const Work& work) noexcept try {
  const CurrentDevice current(device);
  work();
} catch (const Error&) {
}

// Destroys an object on the device that was current when its owner was made.
template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const {
    clean_up_on(device, [&] { static_cast<void>(Destroy(handle)); });
  }
  int device = CurrentDevice::index();
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;

int device_attribute(int device, cudaDeviceAttr attribute);
// 90 for compute capability 9.0.
int architecture_of(int device);

// Loads compiled code that has one kernel, for good, and allows it that much shared memory.
cudaKernel_t load_kernel(const std::string& code, int device, std::size_t shared_bytes);

Stream make_stream();
Event make_event();
PinnedMemory make_pinned(std::size_t bytes);

}  // namespace tapewind::detail::cuda_backend
