#include "nn/data/shard.hpp"

#include <algorithm>

#include "core/platform/thread_object.hpp"
#include "core/support/fail.hpp"
#include "tapewind/factories.hpp"

namespace tapewind::detail {
namespace {

// They are held weakly, since a pass may end on another thread.
using Passes = std::vector<std::weak_ptr<std::atomic<int64_t>>>;

// The outermost first. Null for a destructor that runs after this thread's list has gone.
Passes* passes_under_way() {
  static constinit thread_local bool has_gone = false;
  struct Holder {
    ~Holder() { has_gone = true; }
    Passes passes;
  };
  if (has_gone) return nullptr;
  auto& holder = platform::thread_object<Holder>();
  std::erase_if(holder.passes, [](const auto& pass) { return pass.expired(); });
  return &holder.passes;
}

}  // namespace

void require_usable(const Shard& shard, int64_t batch_size) {
  if (shard.index < 0 || shard.index >= shard.count) {
    fail("Batches: there is no shard {} among {}; they are numbered from 0", shard.index,
         shard.count);
  }
  if (batch_size < shard.count) {
    fail("Batches: size is {}, but must be at least {}, since that many shards share each batch",
         batch_size, shard.count);
  }
}

Tensor own_rows(const Shard& shard, const Tensor& order, int64_t rows, int64_t batch_size) {
  if (shard.count == 1) return order;
  std::vector<int64_t> all = (order.defined() ? order : arange(rows)).to_vector<int64_t>();
  if (shard.group != nullptr) shard.group->agree_on_order(all, batch_size);
  std::size_t kept = 0;
  for (int64_t position = 0; position < rows; ++position) {
    if (position % batch_size % shard.count != shard.index) continue;
    all[kept++] = all[static_cast<std::size_t>(position)];
  }
  return tensor(std::span(all).first(kept), {kept});
}

BatchInHand::BatchInHand() {
  if (Passes* passes = passes_under_way()) passes->emplace_back(rows_);
}

std::optional<int64_t> rows_in_hand() {
  const Passes* passes = passes_under_way();
  const auto rows = passes == nullptr || passes->empty() ? nullptr : passes->back().lock();
  return rows ? std::optional(rows->load()) : std::nullopt;
}

}  // namespace tapewind::detail
