#include "core/support/pool.hpp"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "core/platform/system.hpp"
#include "core/platform/thread_object.hpp"
#include "core/support/shortage.hpp"

namespace tapewind::detail::pool {
namespace {

// Spare blocks are dropped each time a thread has taken this much more from the system, so sizes
// that a program has moved on from do not stay for ever.
constexpr std::size_t growth_between_trims = std::size_t{1} << 30;
constexpr std::size_t huge_page = std::size_t{2} << 20;

// From here up, a lock costs nothing beside the work on a block. Sharing such blocks lets a thread
// that runs short release what an idle one has freed.
constexpr std::size_t least_large_bytes = 2 * huge_page;

constinit thread_local std::size_t growth = 0;
constinit thread_local bool thread_is_ending = false;

// Never destroyed, since tensors may outlive `main`.
std::mutex& large_blocks_mutex() {
  static std::mutex& mutex = *new std::mutex;
  return mutex;
}
constinit FreeLists large_blocks{};

// Held back so that there is room to word the error. It is never touched, so it takes no pages.
constinit std::atomic<void*> reserve = nullptr;

std::size_t rounded(std::size_t bytes) { return class_bytes(size_class(bytes)); }
bool is_large(std::size_t bytes) { return rounded(bytes) >= least_large_bytes; }

void free_all(FreeLists& lists) {
  for (FreeList& list : lists) {
    while (list.first != nullptr)
      platform::free_aligned(std::exchange(list.first, list.first->next));
  }
}

std::size_t bytes_in(const FreeLists& lists) {
  std::size_t bytes = 0;
  for (std::size_t size_class = 0; size_class < lists.size(); ++size_class) {
    for (const FreeBlock* block = lists[size_class].first; block != nullptr; block = block->next) {
      bytes += class_bytes(size_class);
    }
  }
  return bytes;
}

// Tensors may outlive their thread's pool; with no vacancies they go straight to the system.
struct ThreadEnd {
  ~ThreadEnd() {
    free_all(free_lists);
    free_lists = {};
    thread_is_ending = true;
  }
};

void* take_large_block(std::size_t bytes) {
  const std::lock_guard lock(large_blocks_mutex());
  FreeBlock*& first = large_blocks[size_class(bytes)].first;
  return first != nullptr ? std::exchange(first, first->next) : nullptr;
}

}  // namespace

void* allocate_from_system(std::size_t bytes, std::size_t aligned_to) {
  if (growth > growth_between_trims) release_spare_blocks();
  if (reserve.load(std::memory_order_relaxed) == nullptr) {
    std::free(reserve.exchange(std::malloc(huge_page)));
  }
  void* block = platform::allocate_aligned(bytes, aligned_to);
  if (block == nullptr) {
    release_plan_memory();
    release_spare_blocks();
    block = platform::allocate_aligned(bytes, aligned_to);
  }
  if (block == nullptr) {
    std::free(reserve.exchange(nullptr));
    fail_for_lack_of_memory(cpu(), request_for(bytes));
  }
  growth += bytes;
  return block;
}

void* allocate_elsewhere(std::size_t bytes) {
  if (is_large(bytes)) {
    void* spare = take_large_block(bytes);
    return spare != nullptr ? spare : allocate_from_system(rounded(bytes), alignment);
  }
  void* block = allocate_from_system(rounded(bytes), alignment);
  if (keeps_blocks && !thread_is_ending) {
    platform::thread_object<ThreadEnd>();
    ++free_lists[size_class(bytes)].vacancies;
  }
  return block;
}

void release_elsewhere(void* block, std::size_t bytes) noexcept {
  if (!keeps_blocks || !is_large(bytes)) return platform::free_aligned(block);
  const std::lock_guard lock(large_blocks_mutex());
  FreeBlock*& first = large_blocks[size_class(bytes)].first;
  first = new (block) FreeBlock{first};
}

std::size_t spare_bytes() {
  const std::lock_guard lock(large_blocks_mutex());
  return slabs::spare_bytes() + bytes_in(free_lists) + bytes_in(large_blocks);
}

void release_spare_blocks() noexcept {
  slabs::release_spare_slabs();
  free_all(free_lists);
  growth = 0;
  const std::lock_guard lock(large_blocks_mutex());
  free_all(large_blocks);
}

}  // namespace tapewind::detail::pool
