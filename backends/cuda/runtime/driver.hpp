// The driver is not linked, so that programs start where there is none.
#pragma once

#include <cuda.h>

#include <algorithm>

#include "backends/cuda/runtime/handles.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {

template <class Function>
Function* driver_function(const char* name) {
  constexpr unsigned oldest_driver = std::max(CUDA_VERSION / 1000 * 1000, 12060);
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, oldest_driver, cudaEnableDefault, nullptr),
        "finding the driver's functions");
  if (address == nullptr) fail("cuda: the driver has no {}", name);
  return reinterpret_cast<Function*>(address);
}

}  // namespace tapewind::detail::cuda_backend
