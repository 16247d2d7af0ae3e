#pragma once

#include <cstdint>

#include "tapewind/device.hpp"

namespace tapewind {

/// Bytes of tensors and of the kernels' working space. Borrowed memory is not counted. On the CPU,
/// `peak`, and other threads' share of `in_use`, may be off by 64 KiB per thread.
struct MemoryUsage {
  std::int64_t in_use = 0;
  std::int64_t peak = 0;    ///< The most that has been in use.
  std::int64_t cached = 0;  ///< Freed, and kept for reuse; on the CPU, by the calling thread.
};

/// Of the whole process on that device.
MemoryUsage memory_usage(Device device);
/// Lowers `peak` to `in_use`.
void reset_peak_memory(Device device);
/// Gives back to the system what is `cached`, and the working space of this thread's `fused` plans,
/// for the rest of the program or other programs to use. Running out does this by itself.
void release_cached_memory(Device device);

}  // namespace tapewind
