#include "backends/cuda/jit/kernel_cache.hpp"

#include <algorithm>

#include "backends/cuda/jit/compiler.hpp"
#include "backends/cuda/jit/source.hpp"
#include "backends/cuda/runtime/handles.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

// In blocks that a stand-in has run, which take it some tens of nanoseconds each.
constexpr int64_t rent_of_a_launch = 16;
constexpr int64_t rent_that_buys = 1 << 12;
constexpr int64_t rent_that_hurries = 1 << 18;

}  // namespace

LazyKernel::LazyKernel(const KernelCache& cache, std::string source)
    : cache_(cache), source_(std::move(source)) {
  if (const auto code = find_compiled(source_, cache.target_.architecture, cache.disk_)) {
    entry_ = cache.load(*code);
  }
}

void LazyKernel::order(Urgency urgency) {
  if (entry_ != nullptr) return;
  if (job_ != nullptr) return CompilerThreads::instance().hurry(job_, urgency);
  job_ = CompilerThreads::instance().add(
      [source = source_, architecture = cache_.target_.architecture, disk = cache_.disk_] {
        return compile(source, architecture, disk);
      },
      urgency);
}

void LazyKernel::count_miss(int64_t blocks) {
  rent_ += rent_of_a_launch + blocks;
  if (rent_ >= rent_that_buys)
    order(rent_ >= rent_that_hurries ? Urgency::pressing : Urgency::someday);
}

cudaKernel_t LazyKernel::finish() {
  order(Urgency::now);
  // After a failure, the next order starts afresh.
  return entry_ = cache_.load(CompilerThreads::instance().result_of(std::exchange(job_, nullptr)));
}

bool KernelSet::is_ready() const {
  return std::all_of(kernels_.begin(), kernels_.end(), std::mem_fn(&LazyKernel::is_ready));
}

void KernelSet::order(Urgency urgency) const {
  for (LazyKernel* kernel : kernels_) kernel->order(urgency);
}

void KernelSet::load() const {
  order(Urgency::now);
  for (LazyKernel* kernel : kernels_) kernel->entry();
}

LazyKernel& KernelCache::of(const std::string& source) {
  if (const auto found = by_source_.find(source); found != by_source_.end()) return *found->second;
  auto kernel = std::make_unique<LazyKernel>(*this, source);
  const std::string_view key = kernel->source();
  return *by_source_.emplace(key, std::move(kernel)).first->second;
}

LazyKernel& KernelCache::general(const Call& call) {
  if (const auto found = by_body_.find(call.body); found != by_body_.end()) return *found->second;

  LazyKernel& kernel = of(general_source(call));
  Body key = call.body;
  if (key.formula != nullptr) {
    key.formula = formulas_.emplace_back(std::make_unique<Formula>(*key.formula)).get();
  }
  by_body_.emplace(key, &kernel);
  return kernel;
}

cudaKernel_t KernelCache::load(const std::string& code) const {
  return load_kernel(code, device_, target_.shared_bytes);
}

}  // namespace tapewind::detail::cuda_backend
