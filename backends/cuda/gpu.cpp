#include "backends/cuda/gpu.hpp"

#include "backends/cuda/lowering/attention.hpp"
#include "backends/cuda/lowering/convolution.hpp"
#include "backends/cuda/lowering/recurrent.hpp"
#include "backends/cuda/plan/plan.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {

Route parse_route(std::string_view name) {
  if (name.empty() || name == "auto") return Route::automatic;
  if (name == "vendor") return Route::vendor;
  if (name == "own") return Route::own;
  fail("cuda: TAPEWIND_CUDA_ROUTE is \"{}\"; it must be auto, vendor or own", name);
}

Compilation parse_compilation(std::string_view name) {
  if (name.empty() || name == "background") return Compilation::background;
  if (name == "wait") return Compilation::wait;
  fail("cuda: TAPEWIND_CUDA_COMPILE is \"{}\"; it must be background or wait", name);
}

Gpu::Gpu(int index, Route route, Compilation compilation, cudaStream_t lent)
    : allocator_(index),
      stream_(index, lent, backlog_),
      executor_(stream_, allocator_, faults_, route, compilation) {
  if (lent != nullptr || compilation == Compilation::wait) backlog_.close();
}

void* Gpu::allocate(std::size_t bytes) {
  if (void* memory = allocator_.allocate_behind_backlog(bytes)) return memory;
  stream_.catch_up();
  return allocator_.allocate(bytes);
}

void Gpu::release_spare_memory() {
  stream_.catch_up();
  allocator_.trim();
}

void Gpu::upload(void* destination, const void* host, std::size_t bytes) {
  const std::span data(static_cast<const std::byte*>(host), bytes);
  const auto send = [this, destination](std::span<const std::byte> source) {
    executor_.staging().upload(destination, source, stream_.get());
  };
  const SharedStream::Claim claim(stream_);
  if (!backlog_.is_empty() && backlog_.takes(bytes)) {
    return backlog_.add({std::bind_front(send, std::vector(data.begin(), data.end()))}, bytes);
  }
  backlog_.run_all();
  send(data);
}

void Gpu::download(void* host, const void* source, std::size_t bytes) {
  stream_.wait_with([&](cudaStream_t stream) {
    check(cudaMemcpyAsync(host, source, bytes, cudaMemcpyDeviceToHost, stream),
          "copying to the host");
  });
  stream_.synchronize();
  throw_any_fault();
}

std::unique_ptr<UploadQueue> Gpu::make_upload_queue() {
  return make_double_buffer(stream_, allocator_);
}

void Gpu::wait() {
  stream_.synchronize();
  CompilerThreads::instance().finish_urgent_jobs();
  throw_any_fault();
}

void Gpu::throw_any_fault() {
  if (!faults_.is_raised()) return;
  const SharedStream::Lock lock(stream_);
  if (faults_.is_raised()) faults_.throw_and_clear();
}

void Gpu::finish() noexcept try { stream_.synchronize(); } catch (const Error&) {
  // An error that matters lasts, and the next `wait` reports it.
}

void Gpu::expose() {
  backlog_.close();
  stream_.catch_up();
}

void Gpu::run_foreign(const std::function<void(void* stream)>& work) {
  const SharedStream::Lock lock(stream_);
  // A launch reports only through the thread's last error, where an older one may still stand.
  static_cast<void>(cudaGetLastError());
  work(stream_.get());
  check(cudaGetLastError(), "launching a user's kernel");
}

std::unique_ptr<Executable> Gpu::compile(Schedule& schedule) {
  return make_plan(executor_, schedule);
}

bool Gpu::prefers_channels_last(const ConvolutionCase& work) {
  return cuda_backend::prefers_channels_last(work, executor_.target());
}

bool Gpu::attends(DType dtype, int64_t width, int64_t scores) {
  // Without tensor cores, a small case leaves most of the GPU idle, and plain products do not.
  constexpr int64_t most_stored_scores = 1 << 21;
  if (!is_half(dtype) && scores <= most_stored_scores && executor_.target().route != Route::own)
    return false;
  return fits_attention_kernels(dtype, width, executor_.target());
}

std::optional<int64_t> Gpu::reserve_size(const Recurrent& layer, DType compute,
                                         const RecurrentSizes& sizes) {
  const SharedStream::Claim claim(stream_);
  return allocator_.retry_when_full([&] {
    return cuda_backend::reserve_size({sizes, layer, compute}, executor_.target());
  });
}

}  // namespace tapewind::detail::cuda_backend
