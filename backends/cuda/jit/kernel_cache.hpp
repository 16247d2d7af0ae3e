#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "backends/cuda/jit/disk_cache.hpp"
#include "backends/cuda/lowering/launcher.hpp"

namespace tapewind::detail::cuda_backend {

// The kernels that one GPU has loaded. They stay until the process ends.
class KernelCache {
 public:
  KernelCache(int device, const Target& target) : device_(device), target_(target) {}

  // The entry of `general_source(call)`. Finding it again builds no text.
  cudaKernel_t general(const Call& call);
  // The entry of each source. Those that are new are compiled side by side.
  std::vector<cudaKernel_t> load(std::span<const std::string> sources);

 private:
  struct Hash {
    std::size_t operator()(const Body& body) const { return body.hash(); }
  };
  cudaKernel_t load_code(const std::string& code) const;

  int device_;
  const Target& target_;
  DiskCache disk_ = DiskCache::of_user();
  std::unordered_map<std::string, cudaKernel_t> by_source_;
  std::unordered_map<Body, cudaKernel_t, Hash> by_body_;
  // A plan's formulas go with the plan, so the keys of `by_body_` point to copies.
  std::vector<std::unique_ptr<Formula>> formulas_;
};

}  // namespace tapewind::detail::cuda_backend
