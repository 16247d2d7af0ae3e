#pragma once

#include "backends/cuda/runtime/allocator.hpp"
#include "backends/cuda/runtime/handles.hpp"

namespace tapewind::detail::cuda_backend {

// Where kernels report an index out of range. The first to do so raises a flag on the device, which
// `commit` reads, and writes the details straight to host memory, so that looking costs no copy.
class FaultRecord {
 public:
  FaultRecord(Allocator& allocator, cudaStream_t stream);

  // What a kernel takes as `Faults*`.
  void* on_device() const { return flag_.get(); }
  // To be asked after a wait.
  bool is_raised() const;
  // Nothing may be submitted meanwhile.
  void throw_and_clear();

 private:
  void clear();

  cudaStream_t stream_;
  Allocator::Block flag_;
  PinnedMemory report_;
};

}  // namespace tapewind::detail::cuda_backend
