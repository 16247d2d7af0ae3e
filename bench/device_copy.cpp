// The yardstick for softmax on a GPU: CUDA's own copy of as many bytes.
#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>

#include <memory>

#include "harness.hpp"

namespace bench {
namespace {

constexpr std::size_t bytes = sizeof(float) << 26;

std::unique_ptr<void, decltype(&cudaFree)> device_memory() {
  void* memory = nullptr;
  if (cudaMalloc(&memory, bytes) == cudaSuccess) cudaMemset(memory, 0x3f, bytes);
  return {memory, cudaFree};
}

void device_copy(benchmark::State& state) {
  const auto source = device_memory();
  const auto destination = device_memory();
  cudaDeviceSynchronize();
  while (state.KeepRunningBatch(state.max_iterations)) {
    for (benchmark::IterationCount i = 0; i < state.max_iterations; ++i) {
      cudaMemcpyAsync(destination.get(), source.get(), bytes, cudaMemcpyDeviceToDevice);
    }
    cudaDeviceSynchronize();
  }
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    state.SkipWithError(cudaGetErrorString(status));
  }
}

}  // namespace

void add_device_copy() {
  benchmark::RegisterBenchmark("device_copy/cuda/memcpy", device_copy)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond)
      ->MinTime(block_seconds);
}

}  // namespace bench
