// A slab is current (blocks are taken from it), full, partly free, or empty. The first never needs
// attention, the second does when a quarter of it is free, and the third when all of it is.
#include "core/support/slabs.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "core/platform/system.hpp"
#include "core/platform/thread_object.hpp"
#include "core/support/pool.hpp"

namespace tapewind::detail::slabs {
namespace {

// What is left is for malloc's own header, so that slabs can follow each other without gaps.
constexpr std::uint32_t usable_bytes = slab_bytes - 64;
constexpr std::uint32_t bytes_cut_at_once = 4096;

// Never destroyed, since tensors may outlive `main`.
std::mutex& idle_heaps_mutex() {
  static std::mutex& mutex = *new std::mutex;
  return mutex;
}
constinit Heap* idle_heaps = nullptr;
constinit thread_local bool has_given_up_heap = false;

std::int32_t blocks_in_use(const Slab& slab) {
  return static_cast<std::int32_t>(slab.countdown) + slab.uncounted;
}

void attend_after(Slab& slab, std::int32_t releases) {
  slab.uncounted = blocks_in_use(slab) - releases;
  slab.countdown = static_cast<std::uint32_t>(releases);
}

Slab*& partly_free_list(const Slab& slab) {
  return slab.heap->partly_free[slab.block_bytes / granule - 1];
}

void unlink(Slab& slab) {
  (slab.previous != nullptr ? slab.previous->next : partly_free_list(slab)) = slab.next;
  if (slab.next != nullptr) slab.next->previous = slab.previous;
}

void take_back_from_others(Heap& heap) {
  for (FreeBlock* block = heap.freed_by_others.exchange(nullptr); block != nullptr;) {
    release(std::exchange(block, block->next));
  }
}

void free_empty_slabs(Heap& heap) {
  take_back_from_others(heap);
  while (heap.empty != nullptr) platform::free_aligned(std::exchange(heap.empty, heap.empty->next));
  heap.empty_count = 0;
}

void take_heap() {
  const std::lock_guard lock(idle_heaps_mutex());
  own_heap = idle_heaps != nullptr ? std::exchange(idle_heaps, idle_heaps->next_idle)
                                   : new (pool::allocate_from_system(sizeof(Heap), alignof(Heap)))
                                         Heap;
}

void give_up_heap() noexcept {
  free_empty_slabs(*own_heap);
  const std::lock_guard lock(idle_heaps_mutex());
  own_heap->next_idle = std::exchange(idle_heaps, own_heap);
  own_heap = &no_heap;
}

struct HeapOwner {
  ~HeapOwner() {
    give_up_heap();
    has_given_up_heap = true;
  }
};

// Whether there was any room left.
bool cut_blocks(Slab& slab) {
  const std::uint32_t count =
      std::min(bytes_cut_at_once, usable_bytes - slab.cut) / slab.block_bytes;
  auto* const first = reinterpret_cast<std::byte*>(&slab) + slab.cut;
  for (std::uint32_t i = count; i-- > 0;) {
    slab.free = new (first + std::size_t{i} * slab.block_bytes) FreeBlock{slab.free};
  }
  slab.cut += count * slab.block_bytes;
  return count != 0;
}

Slab& next_slab(Heap& heap, std::size_t size_class) {
  if (Slab* slab = heap.partly_free[size_class]) {
    unlink(*slab);
    return *slab;
  }
  void* memory = heap.empty;
  if (memory != nullptr) {
    heap.empty = heap.empty->next;
    --heap.empty_count;
  } else {
    memory = pool::allocate_from_system(usable_bytes, slab_bytes);
  }
  Slab& slab =
      *new (memory) Slab{.heap = &heap,
                         .block_bytes = static_cast<std::uint32_t>((size_class + 1) * granule),
                         .cut = sizeof(Slab)};
  cut_blocks(slab);
  return slab;
}

void* allocate_from(Heap& heap, std::size_t size_class) {
  Slab*& current = heap.current[size_class];
  if (heap.freed_by_others.load(std::memory_order_relaxed) != nullptr) take_back_from_others(heap);
  if (current == &no_slab || (current->free == nullptr && !cut_blocks(*current))) {
    if (current != &no_slab) attend_after(*current, blocks_in_use(*current) / 4);
    current = &no_slab;
    Slab& slab = next_slab(heap, size_class);
    attend_after(slab, blocks_in_use(slab) + 1);
    current = &slab;
  }
  return allocate((size_class + 1) * granule);
}

}  // namespace

void* allocate_slowly(std::size_t size_class) {
  if (own_heap != &no_heap) return allocate_from(*own_heap, size_class);
  take_heap();
  if (has_given_up_heap) {  // The thread is ending, and borrows one for each block.
    const HeapOwner borrower;
    return allocate_from(*own_heap, size_class);
  }
  platform::thread_object<HeapOwner>();
  return allocate_from(*own_heap, size_class);
}

void release_to_other_heap(void* block) noexcept {
  std::atomic<FreeBlock*>& list = Slab::of(block).heap->freed_by_others;
  auto* freed = new (block) FreeBlock{list.load(std::memory_order_relaxed)};
  while (!list.compare_exchange_weak(freed->next, freed)) {
  }
}

void attend_to(Slab& slab) noexcept {
  Heap& heap = *slab.heap;
  if (slab.uncounted == 0) {
    unlink(slab);
    slab.next = std::exchange(heap.empty, &slab);
    ++heap.empty_count;
    return;
  }
  attend_after(slab, slab.uncounted);
  slab.previous = nullptr;
  slab.next = std::exchange(partly_free_list(slab), &slab);
  if (slab.next != nullptr) slab.next->previous = &slab;
}

std::size_t spare_bytes() { return own_heap->empty_count * slab_bytes; }

void release_spare_slabs() noexcept {
  Heap* const own = own_heap;
  if (own != &no_heap) free_empty_slabs(*own);
  const std::unique_lock lock(idle_heaps_mutex(), std::try_to_lock);  // This thread may have it.
  if (!lock) return;
  for (Heap* idle = idle_heaps; idle != nullptr; idle = idle->next_idle)
    free_empty_slabs(*(own_heap = idle));
  own_heap = own;
}

}  // namespace tapewind::detail::slabs
