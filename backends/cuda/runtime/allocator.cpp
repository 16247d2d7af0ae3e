#include "backends/cuda/runtime/allocator.hpp"

#include <algorithm>

#include "backends/cuda/runtime/handles.hpp"
#include "core/fail.hpp"
#include "core/pool.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

// The host pool's classes waste up to a fifth, which large blocks cannot afford.
std::size_t block_size(std::size_t bytes) {
  constexpr std::size_t smallest = 512;
  constexpr std::size_t large_step = 16 * mebibyte;
  if (bytes > 4 * large_step) return (bytes + large_step - 1) / large_step * large_step;
  return pool::class_bytes(pool::size_class(std::max(bytes, smallest)));
}

double in_mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / mebibyte; }

}  // namespace

void* Allocator::allocate(std::size_t bytes) {
  const std::size_t size = block_size(bytes);
  const std::lock_guard lock(mutex_);
  Bin& bin = bins_[size];
  void* memory = nullptr;
  if (bin.spare.empty()) {
    if (bin.spare.capacity() <= bin.in_use) bin.spare.reserve(2 * bin.in_use + 1);
    memory = allocate_from_driver(size, bytes);
  } else {
    memory = bin.spare.back();
    bin.spare.pop_back();
  }
  ++bin.in_use;
  in_use_ += static_cast<std::int64_t>(size);
  peak_ = std::max(peak_, in_use_);
  return memory;
}

void Allocator::release(void* memory, std::size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  auto& [size, bin] = *bins_.find(block_size(bytes));
  bin.spare.push_back(memory);
  --bin.in_use;
  in_use_ -= static_cast<std::int64_t>(size);
}

void Allocator::trim() {
  const CurrentDevice current(device_);
  const std::lock_guard lock(mutex_);
  free_spare_blocks();
}

MemoryUsage Allocator::usage() {
  const std::lock_guard lock(mutex_);
  std::size_t cached = 0;
  for (const auto& [size, bin] : bins_) cached += size * bin.spare.size();
  return {in_use_, peak_, static_cast<std::int64_t>(cached)};
}

void Allocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  peak_ = in_use_;
}

void* Allocator::allocate_from_driver(std::size_t bytes, std::size_t asked_for) {
  const CurrentDevice current(device_);
  void* memory = nullptr;
  cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    free_spare_blocks();
    status = cudaMalloc(&memory, bytes);
  }
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measuring free memory");
    fail(
        "cuda:{} is out of memory: {:.1f} MiB were asked for, with {:.1f} MiB in use here and "
        "{:.1f} of {:.1f} MiB free; drop tensors or use a smaller batch",
        device_, in_mebibytes(asked_for), in_mebibytes(static_cast<std::size_t>(in_use_)),
        in_mebibytes(free), in_mebibytes(total));
  }
  check(status, "allocating memory");
  return memory;
}

void Allocator::free_spare_blocks() {
  // cudaFree waits for the work that may still use the block.
  for (auto& [size, bin] : bins_) {
    for (; !bin.spare.empty(); bin.spare.pop_back()) {
      check(cudaFree(bin.spare.back()), "freeing memory");
    }
  }
}

}  // namespace tapewind::detail::cuda_backend
