#include "core/pool.hpp"

#include <cstdlib>
#include <utility>

#include "core/fail.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace tapewind::detail::pool {
namespace {

// AddressSanitizer can only catch the misuse of blocks that really are freed.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool keeps_blocks = false;
#elif defined(__has_feature)
constexpr bool keeps_blocks = !__has_feature(address_sanitizer);
#else
constexpr bool keeps_blocks = true;
#endif

// Spare blocks are dropped each time a thread has taken this much more from the system, so sizes
// that a program has moved on from do not stay for ever.
constexpr std::size_t growth_between_trims = std::size_t{1} << 30;
constexpr std::size_t huge_page = std::size_t{2} << 20;

constinit thread_local std::size_t growth = 0;
constinit thread_local bool thread_is_ending = false;

void release_spare_blocks() {
  for (FreeList& list : free_lists) {
    while (list.first != nullptr) release_to_system(std::exchange(list.first, list.first->next));
  }
  growth = 0;
}

// Tensors may outlive their thread's pool; with no vacancies they go straight to the system.
struct ThreadEnd {
  ~ThreadEnd() {
    release_spare_blocks();
    free_lists = {};
    thread_is_ending = true;
  }
};

void* aligned_block(std::size_t bytes) {
  const bool large = bytes >= 2 * huge_page;
  void* block = nullptr;
  if (posix_memalign(&block, large ? huge_page : alignment, bytes) != 0) return nullptr;
#if defined(__linux__)
  if (large) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace

void* allocate_from_system(std::size_t size_class) {
  const std::size_t bytes = class_bytes(size_class);
  if (growth > growth_between_trims) release_spare_blocks();
  void* block = aligned_block(bytes);
  if (block == nullptr) {
    release_spare_blocks();
    block = aligned_block(bytes);
  }
  if (block == nullptr) fail("cpu: out of memory when asking for {} bytes", bytes);
  if (keeps_blocks && !thread_is_ending) {
    thread_local const ThreadEnd thread_end;
    ++free_lists[size_class].vacancies;
    growth += bytes;
  }
  return block;
}

void release_to_system(void* block) noexcept { std::free(block); }

}  // namespace tapewind::detail::pool
