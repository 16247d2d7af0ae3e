#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "core/values/array_type.hpp"

namespace tapewind::detail {

class Sink;
struct Batched;

// Memory on one device. It gets its storage only when the instruction that fills it is run.
class Buffer : public Counted {
 public:
  Buffer(Backend& backend, std::size_t bytes) : backend_(backend), bytes_(bytes) {
    ++census.buffers;
  }
  // Over memory that is somebody else's, which `lender`, if there is one, keeps alive.
  Buffer(Device device, std::span<std::byte> memory, std::shared_ptr<const void> lender)
      : Buffer(backend_for(device), memory.size()) {
    is_exposed = true;
    owns_storage_ = false;
    data_ = memory.data();
    lender_ = std::move(lender);
  }
  ~Buffer() {
    if (data_ != nullptr && owns_storage_) backend_.release(data_, bytes_);
    --census.buffers;
  }
  static void destroy(Buffer* buffer);

  Backend& backend() const { return backend_; }
  std::size_t bytes() const { return bytes_; }
  std::byte* data() const { return data_; }

  bool is_filled() const {
    return waiting_in.load(std::memory_order_acquire) == nullptr && data_ != nullptr;
  }

  void allocate() {
    if (data_ == nullptr && bytes_ != 0) data_ = static_cast<std::byte*>(backend_.allocate(bytes_));
  }
  // Both are of `bytes()` bytes from its backend.
  void adopt_storage(std::byte* storage) { data_ = storage; }
  [[nodiscard]] std::byte* yield_storage() { return std::exchange(data_, nullptr); }

  // Null unless it has hidden axes, and so never any memory: see batching.hpp.
  const Batched* batched() const {
    return is_batched_ ? static_cast<const Batched*>(lender_.get()) : nullptr;
  }
  void set_batched(std::shared_ptr<const void> batched) {
    is_batched_ = true;
    lender_ = std::move(batched);
  }

  // The sink's own number for the buffer, while it waits.
  std::int32_t slot = 0;
  // The sink that holds the instruction which will fill this buffer, while that is waiting.
  std::atomic<const Sink*> waiting_in = nullptr;

  // Code outside the library may write to the memory. It is then never overwritten, and an
  // instruction that reads it never waits in a sink.
  std::atomic<bool> is_exposed = false;
  // Its lender forbids that.
  bool is_read_only = false;
  // It only stands for a value, in a function that is traced, and will never be filled.
  bool is_traced = false;

 private:
  bool owns_storage_ = true;
  bool is_batched_ = false;
  Backend& backend_;
  std::size_t bytes_;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> lender_;
};

// Storage with a type. Nobody who holds a value ever sees it change.
struct Value : Counted {
  // A view that could never be read in vectors counts as unaligned wherever it starts, or a loop
  // over x[t] would seem to do something else on each turn.
  enum class Placement : std::uint8_t { unaligned, aligned, whole };

  // In a new buffer that an instruction has yet to fill. The type is contiguous.
  explicit Value(const ArrayType& dense)
      : Value(make_ref<Buffer>(dense.backend, dense.bytes), 0, dense, Placement::whole) {}
  // Elements that are in `buffer`, from `offset` bytes on.
  Value(Ref<Buffer> buffer, std::size_t offset, const ArrayType& type)
      : Value(std::move(buffer), offset, type, placement_in(*buffer, offset, type)) {}
  static void destroy(const Value* value);

  const Shape& shape() const { return layout.shape; }
  std::size_t rank() const { return layout.rank(); }
  int64_t numel() const { return layout.numel; }
  std::byte* data() const { return buffer->data() + offset; }
  // Whether it reaches from its buffer's first byte to its last.
  bool spans_buffer() const { return placement == Placement::whole; }
  // Whether the one holder may let an instruction overwrite it.
  bool is_expendable() const;

  DType dtype;
  Placement placement;
  Device device;
  TypeRef type;
  const Layout& layout;
  Ref<Buffer> buffer;
  std::size_t offset;  // In bytes.

 private:
  Value(Ref<Buffer>&& buffer, std::size_t offset, const ArrayType& type, Placement placement)
      : dtype(type.dtype),
        placement(placement),
        device(type.device),
        type(type),
        layout(type),
        buffer(std::move(buffer)),
        offset(offset) {}

  static Placement placement_in(const Buffer& buffer, std::size_t offset, const ArrayType& type) {
    if (type.reach == buffer.bytes()) return Placement::whole;
    return type.packs && offset % Schedule::vector_alignment == 0 ? Placement::aligned
                                                                  : Placement::unaligned;
  }
};

using ValueRef = Ref<const Value>;

// Contiguous, and otherwise of the type.
inline ValueRef new_value(const ArrayType& type) { return make_ref<const Value>(type.dense()); }

inline ValueRef new_value(const Shape& shape, DType dtype, Device device) {
  return new_value(*type_of(shape, dtype, device));
}

// Another view of `base`'s buffer, starting `shift` elements after it.
ValueRef view_of(const Value& base, const ArrayType& type, int64_t shift = 0);
ValueRef view_of(const Value& base, const Layout& layout, int64_t shift = 0);

}  // namespace tapewind::detail
