// cuFFT, which is large, and so is loaded only by a program that needs it.
#pragma once

#include <memory>

#include "backends/cuda/runtime/handles.hpp"
#include "backends/cuda/runtime/vendor.hpp"
#include "core/instructions/instruction.hpp"

namespace tapewind::detail::cuda_backend {

// An unnormalised transform of rows that lie end to end, with the parts of each number side by
// side.
class CufftPlan {
 public:
  struct Case {
    FourierKind kind;
    DType dtype;
    int64_t items, length;
    bool operator==(const Case&) const = default;
  };

  // Making one takes milliseconds, so the latest are remembered.
  static std::shared_ptr<const CufftPlan> find(Vendor& vendor, const Case& work);

  CufftPlan(const Case& work, cudaStream_t stream);

  std::size_t workspace_bytes() const { return workspace_bytes_; }
  // Complex numbers may be transformed in place. `to_real` spoils its input.
  void run(void* in, void* out, void* workspace) const;

 private:
  struct Handle {
    Handle();
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle();

    int number = 0;
    int device = CurrentDevice::index();
  };

  Handle handle_;
  FourierKind kind_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace tapewind::detail::cuda_backend
