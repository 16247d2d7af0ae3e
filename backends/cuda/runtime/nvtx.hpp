#pragma once

namespace tapewind::detail::cuda_backend {

// Names this thread's launches in Nsight for as long as it lives. With no such tool it is free.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace tapewind::detail::cuda_backend
