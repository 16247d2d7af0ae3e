// Host memory for tensors, tape entries and scratch lists. Each thread keeps the blocks that it has
// freed, so a warm step neither calls malloc nor takes a lock. Only large blocks are shared.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/support/slabs.hpp"

namespace tapewind::detail {
namespace pool {

inline constexpr std::size_t alignment = 64;

// AddressSanitizer can only catch the misuse of blocks that really are freed.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool keeps_blocks = false;
#elif defined(__has_feature)
inline constexpr bool keeps_blocks = !__has_feature(address_sanitizer);
#else
inline constexpr bool keeps_blocks = true;
#endif

constexpr bool is_small(std::size_t bytes) { return keeps_blocks && bytes <= slabs::largest_block; }

// Sizes are rounded up to 64, 128, 192, 256, and from there in four steps per doubling.
constexpr std::size_t size_class(std::size_t bytes) {
  if (bytes <= 4 * alignment) return bytes == 0 ? 0 : (bytes - 1) / alignment;
  const auto doubling = static_cast<std::size_t>(std::bit_width(bytes - 1)) - 3;
  return 4 * (doubling - 6) + ((bytes - 1) >> doubling);
}

constexpr std::size_t class_bytes(std::size_t size_class) {
  return size_class < 4 ? (size_class + 1) * alignment
                        : (size_class % 4 + 5) << (size_class / 4 + 5);
}

using slabs::FreeBlock;

struct FreeList {
  FreeBlock* first = nullptr;
  // A thread keeps no more blocks than it has asked for, or one that only consumes what another
  // produces would hoard them all.
  std::size_t vacancies = 0;
};

using FreeLists = std::array<FreeList, size_class(SIZE_MAX) + 1>;
inline constinit thread_local FreeLists free_lists{};

// For when this thread's list has no block, or no vacancy.
void* allocate_elsewhere(std::size_t bytes);
void release_elsewhere(void* block, std::size_t bytes) noexcept;

// From malloc. It throws as `allocate` does.
void* allocate_from_system(std::size_t bytes, std::size_t aligned_to);

// Both are of this thread's spare blocks, and the large ones that all threads share.
std::size_t spare_bytes();
void release_spare_blocks() noexcept;

// Throws OutOfMemory if there is none even after the spare blocks were released.
inline void* allocate(std::size_t bytes) {
  if (is_small(bytes)) return slabs::allocate(class_bytes(size_class(bytes)));
  FreeList& list = free_lists[size_class(bytes)];
  FreeBlock* block = list.first;
  if (block == nullptr) [[unlikely]] {
    return allocate_elsewhere(bytes);
  }
  list.first = block->next;
  ++list.vacancies;
  return block;
}

inline void release(void* block, std::size_t bytes) noexcept {
  if (is_small(bytes)) return slabs::release(block);
  FreeList& list = free_lists[size_class(bytes)];
  if (list.vacancies == 0) [[unlikely]] {
    return release_elsewhere(block, bytes);
  }
  --list.vacancies;
  list.first = new (block) FreeBlock{list.first};
}

}  // namespace pool

// A base for classes whose objects come from the pool.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form below is its match.
  static void* operator new(std::size_t bytes) {
    return pool::is_small(bytes) ? slabs::allocate(bytes) : pool::allocate(bytes);
  }
  static void operator delete(void* object, std::size_t bytes) { pool::release(object, bytes); }
};

template <class T>
struct PoolAllocator {
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  static constexpr std::size_t element_bytes = sizeof(std::array<T, 1>);

  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>& /*other*/) {}
  T* allocate(std::size_t count) { return static_cast<T*>(pool::allocate(count * element_bytes)); }
  void deallocate(T* first, std::size_t count) { pool::release(first, count * element_bytes); }
  bool operator==(const PoolAllocator&) const = default;
};

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace tapewind::detail
