#include "backends/cuda/runtime/uploads.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cuda/runtime/gpu.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr const char* uploading = "copying to the GPU";

// Transfers run on a stream of their own, each into a landing area that nothing else uses.
class DoubleBuffer final : public UploadQueue {
 public:
  explicit DoubleBuffer(Gpu& gpu) : gpu_(gpu) {}
  // The landing areas go back to an allocator that knows of the main stream only.
  ~DoubleBuffer() override { static_cast<void>(cudaStreamSynchronize(stream_.get())); }

  std::span<std::byte> prepare(std::size_t bytes) override {
    Slot& slot = slots_[current_ ^= 1U];
    check(cudaEventSynchronize(slot.landed.get()), uploading);
    if (slot.landing == nullptr || slot.landing.get_deleter().bytes < bytes) {
      const Gpu::Turn turn(gpu_);
      const std::size_t room = std::max<std::size_t>(bytes, 1);
      slot.host = make_pinned(room);
      slot.landing = gpu_.allocator().block(room);
      check(cudaEventRecord(slot.vacated.get(), gpu_.stream()), uploading);
    }
    bytes_ = bytes;
    return {slot.host.get(), bytes};
  }

  void send() override {
    const CurrentDevice current(gpu_.index());
    const Slot& slot = slots_[current_];
    check(cudaStreamWaitEvent(stream_.get(), slot.vacated.get()), uploading);
    check(cudaMemcpyAsync(slot.landing.get(), slot.host.get(), bytes_, cudaMemcpyHostToDevice,
                          stream_.get()),
          uploading);
    check(cudaEventRecord(slot.landed.get(), stream_.get()), uploading);
  }

  void receive(void* destination) override {
    const Gpu::Turn turn(gpu_);
    const Slot& slot = slots_[current_];
    check(cudaStreamWaitEvent(gpu_.stream(), slot.landed.get()), uploading);
    check(cudaMemcpyAsync(destination, slot.landing.get(), bytes_, cudaMemcpyDeviceToDevice,
                          gpu_.stream()),
          uploading);
    check(cudaEventRecord(slot.vacated.get(), gpu_.stream()), uploading);
  }

 private:
  struct Slot {
    PinnedMemory host;
    Allocator::Block landing;
    Event landed = make_event();
    Event vacated = make_event();
  };

  Gpu& gpu_;
  Stream stream_ = make_stream();
  std::array<Slot, 2> slots_;
  std::size_t current_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

void Staging::upload(void* destination, std::span<const std::byte> data, cudaStream_t stream) {
  auto* next = static_cast<std::byte*>(destination);
  while (!data.empty()) {
    const std::size_t bytes = std::min(data.size(), page_bytes);
    if (used_ + bytes > page_bytes) turn_page(stream);
    PinnedMemory& page = pages_[current_].memory;
    if (page == nullptr) page = make_pinned(page_bytes);

    std::memcpy(page.get() + used_, data.data(), bytes);
    check(cudaMemcpyAsync(next, page.get() + used_, bytes, cudaMemcpyHostToDevice, stream),
          uploading);
    used_ += (bytes + pool::alignment - 1) / pool::alignment * pool::alignment;
    next += bytes;
    data = data.subspan(bytes);
  }
}

void Staging::turn_page(cudaStream_t stream) {
  check(cudaEventRecord(pages_[current_].drained.get(), stream), uploading);
  current_ = (current_ + 1) % pages_.size();
  used_ = 0;
  check(cudaEventSynchronize(pages_[current_].drained.get()), uploading);
}

std::unique_ptr<UploadQueue> make_double_buffer(Gpu& gpu) {
  const CurrentDevice current(gpu.index());
  return std::make_unique<DoubleBuffer>(gpu);
}

}  // namespace tapewind::detail::cuda_backend
