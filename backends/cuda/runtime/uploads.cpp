#include "backends/cuda/runtime/uploads.hpp"

#include <algorithm>
#include <cstring>

#include "core/support/pool.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr const char* uploading = "copying to the GPU";

// Transfers run on a stream of their own, each into a device buffer that nothing else uses.
class DoubleBuffer final : public UploadQueue {
 public:
  DoubleBuffer(SharedStream& main, Allocator& allocator) : main_(main), allocator_(allocator) {}
  // The device buffers go back to an allocator that knows of the main stream only.
  ~DoubleBuffer() override {
    clean_up_on(main_.device(), [&] { check(cudaStreamSynchronize(stream_.get()), uploading); });
  }

  std::span<std::byte> prepare(std::size_t bytes) override {
    const CurrentDevice current(main_.device());
    Slot& slot = slots_[current_ ^= 1U];
    check(cudaEventSynchronize(slot.copied.get()), uploading);
    if (slot.device == nullptr || slot.device.get_deleter().bytes < bytes) {
      const SharedStream::Lock lock(main_);
      const std::size_t room = std::max<std::size_t>(bytes, 1);
      slot.host = make_pinned(room);
      slot.device = allocator_.block(room);
      check(cudaEventRecord(slot.consumed.get(), main_.get()), uploading);
    }
    bytes_ = bytes;
    return {slot.host.get(), bytes};
  }

  void send() override {
    const CurrentDevice current(main_.device());
    const Slot& slot = slots_[current_];
    check(cudaStreamWaitEvent(stream_.get(), slot.consumed.get(), 0), uploading);
    check(cudaMemcpyAsync(slot.device.get(), slot.host.get(), bytes_, cudaMemcpyHostToDevice,
                          stream_.get()),
          uploading);
    check(cudaEventRecord(slot.copied.get(), stream_.get()), uploading);
  }

  void receive(void* destination) override {
    const SharedStream::Lock lock(main_);
    const Slot& slot = slots_[current_];
    check(cudaStreamWaitEvent(main_.get(), slot.copied.get(), 0), uploading);
    check(cudaMemcpyAsync(destination, slot.device.get(), bytes_, cudaMemcpyDeviceToDevice,
                          main_.get()),
          uploading);
    check(cudaEventRecord(slot.consumed.get(), main_.get()), uploading);
  }

 private:
  struct Slot {
    PinnedMemory host;
    Allocator::Block device;
    Event copied = make_event();
    Event consumed = make_event();
  };

  SharedStream& main_;
  Allocator& allocator_;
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

std::unique_ptr<UploadQueue> make_double_buffer(SharedStream& main, Allocator& allocator) {
  const CurrentDevice current(main.device());
  return std::make_unique<DoubleBuffer>(main, allocator);
}

}  // namespace tapewind::detail::cuda_backend
