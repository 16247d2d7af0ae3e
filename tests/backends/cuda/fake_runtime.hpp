// A stand-in for the CUDA runtime, with a machine that few have: GPU 0 is too old for the toolkit,
// and GPU 1 is a T4. It keeps count of contexts and of the last error as CUDA does, and runs no
// kernel.
#pragma once

#include <array>
#include <atomic>

namespace tapewind::test::fake {

// May be lowered before the first call.
extern int gpu_count;
extern std::array<std::atomic<bool>, 2> has_context;
extern std::atomic<int> graph_launches;
extern std::atomic<int> kernel_launches;
extern std::atomic<const void*> last_kernel;
extern std::atomic<int> launches_to_refuse;

}  // namespace tapewind::test::fake
