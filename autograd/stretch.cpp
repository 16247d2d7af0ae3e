#include "autograd/stretch.hpp"

#include <algorithm>
#include <bit>

#include "autograd/replay.hpp"
#include "ops/common/precision.hpp"

namespace tapewind::detail {
namespace {

constexpr std::size_t most_stretches = 2048;
// An entry with more is a `stack` of all turns of a loop, or the like, and does not come again.
constexpr std::size_t most_inputs = 16;
constexpr std::uint32_t patience = 8;

const Value* value_in(const Tensor& tensor) {
  return tensor.defined() ? TensorAccess::variable(tensor)->value.get() : nullptr;
}

// For a type whose address may later be another's.
[[gnu::noinline]] void spell_out(const ArrayType& type, PooledVector<std::uint64_t>& key) {
  key.push_back(std::bit_cast<std::uint64_t>(&type.backend));
  key.push_back(type.rank() << 8U | static_cast<std::uint64_t>(type.dtype));
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    key.insert(key.end(), {static_cast<std::uint64_t>(type.shape[axis]),
                           static_cast<std::uint64_t>(type.strides[axis])});
  }
}

}  // namespace

bool StretchCache::begin_walk() {
  return ++vain_walks_ <= patience || vain_walks_ % (4 * patience) < patience / 2;
}

void StretchReplayer::add_type(const ArrayType* type, std::uint64_t low_bits) {
  if (type == nullptr || type->is_permanent) [[likely]] {
    return key_.push_back(std::bit_cast<std::uint64_t>(type) << 4U | low_bits);
  }
  key_.push_back(std::uint64_t{1} << 4U | low_bits);
  spell_out(*type, key_);
}

void StretchReplayer::add_value(const Value* value) {
  if (value == nullptr) return add_type(nullptr);
  values_.push_back(value);
  add_type(value->type.get(), value->numel() > 1 ? value->offset % Schedule::vector_alignment : 0);
}

void StretchReplayer::add_gradient(const PendingGradient& pending) {
  add_value(value_in(pending.whole()));
}

std::uint32_t StretchReplayer::outlet_of(const Visit& visit, std::uint32_t result) {
  PendingGradient* const pending = &tape_.pending[visit.first_pending + result];
  const auto found = std::find_if(outlets_.begin(), outlets_.end(),
                                  [&](const Outlet& each) { return each.pending == pending; });
  if (found != outlets_.end()) return static_cast<std::uint32_t>(found - outlets_.begin());
  outlets_.push_back({pending, pending->parts().size()});
  add_type(visit.entry->results[result].type.get());
  add_gradient(*pending);
  return static_cast<std::uint32_t>(outlets_.size() - 1);
}

// Each list in the key follows its length, or a mark, so that it can be read in only one way.
bool StretchReplayer::describe(const Visit& visit, std::uint32_t last_turn) {
  const Entry& entry = *visit.entry;
  if (entry.notes != nullptr || visit.is_target || entry.inputs.size() > most_inputs) return false;
  key_.push_back(visit.leads_to_target ? entry.results.size() << 8U | entry.inputs.size() : 0);
  if (!visit.leads_to_target) return true;
  if (!entry.append_key(key_)) return false;
  if (const Parameter parameter = entry.parameter()) parameters_.push_back(parameter);

  const PendingGradient* pending = &tape_.pending[visit.first_pending];
  for (const auto& [type, saved] : entry.results) {
    if (!pending->parts().empty()) return false;
    add_type(type.get());
    add_value(saved.get());
    add_gradient(*pending++);
  }
  const std::uint32_t* destination = &tape_.destinations[visit.first_source];
  for (const auto& [edge, saved] : entry.inputs) {
    add_value(saved.get());
    const std::size_t mark = key_.size();
    key_.push_back(0);
    if (const std::uint32_t number = *destination++; number != Visit::none) {
      const Visit& source = tape_.visits[number];
      const std::uint64_t route = source.turn <= last_turn ? 2 * (source.turn - visit.turn)
                                                           : 2 * outlet_of(source, edge.result) + 1;
      key_[mark] = route << 32U | edge.result;
    }
  }
  return true;
}

[[gnu::flatten]] bool StretchReplayer::describe(std::span<const Turn> turns) {
  key_.assign(1, tf32_allowed ? 1 : 0);
  values_.clear();
  parameters_.clear();
  outlets_.clear();
  const std::uint32_t last_turn = tape_.visits[turns.back().visit].turn;
  for (const Turn& turn : turns) {
    if (!describe(tape_.visits[turn.visit], last_turn)) return false;
  }
  hash_ = hash_of_list(key_);
  return true;
}

// Where a part goes is not the fragment's business, so to that it is always the same.
PooledVector<Parameter> StretchReplayer::parameters_for(const Stretch& stretch) const {
  static constexpr int64_t anywhere = 0;
  PooledVector<Parameter> parameters = parameters_;
  for (const Stretch::Part& part : stretch.parts) parameters[part.parameter] = &anywhere;
  return parameters;
}

bool StretchReplayer::replay(std::span<const Turn> turns) {
  // The user's code may have ended the recording, or the life of the cache, since the last stretch.
  if (current_sink != &sink_ || !sink_.replays || !describe(turns)) return false;
  StretchCache& cache = sink_.replays->stretches;
  const auto known = cache.by_hash_.find(hash_);
  if (known != cache.by_hash_.end() && known->second.key == key_ && replay(known->second, turns)) {
    cache.vain_walks_ = 0;
    return true;
  }
  const std::uint32_t count = ++cache.misses_[hash_].count;
  if (count < 2 || !std::has_single_bit(count)) return false;
  holds_.emplace();
  for (const Value* value : values_) holds_->push_back(ValueRef::share(value));
  sink_.begin_fragment();
  return false;
}

bool StretchReplayer::replay(const Stretch& stretch, std::span<const Turn> turns) {
  PooledVector<ValueRef> results(outlets_.size() + stretch.parts.size());
  if (!stretch.fragment->replay({values_, parameters_for(stretch)}, results)) return false;
  auto result = results.begin();
  for (const Outlet& outlet : outlets_) {
    if (ValueRef& total = *result++) outlet.pending->set_whole(make_tensor(std::move(total)));
  }
  for (const auto [outlet, parameter] : stretch.parts) {
    outlets_[outlet].pending->add(make_tensor(std::move(*result++)),
                                  MovingWindow::around(parameters_[parameter]));
  }
  for (const Turn& turn : turns) {
    const Visit& visit = tape_.visits[turn.visit];
    if (!visit.leads_to_target) continue;
    for (std::size_t i = 0; i < visit.entry->results.size(); ++i) {
      if (PendingGradient& own = tape_.pending[visit.first_pending + i]; own.whole().defined())
        own.set_whole({});
    }
    if (!tape_.retains) visit.entry->release_saved();
  }
  return true;
}

void StretchReplayer::keep() {
  const std::optional<PooledVector<ValueRef>> holds = std::exchange(holds_, std::nullopt);
  if (!holds) return;
  Stretch stretch{key_};
  PooledVector<ValueRef> results;
  for (const Outlet& outlet : outlets_) results.push_back(value_or_null(outlet.pending->whole()));
  for (std::uint32_t outlet = 0; outlet < outlets_.size(); ++outlet) {
    const auto [pending, earlier_parts] = outlets_[outlet];
    for (const auto& [gradient, window] : pending->parts().subspan(earlier_parts)) {
      const auto own = std::find(parameters_.begin(), parameters_.end(), &window->parameter);
      stretch.parts.push_back({outlet, static_cast<std::uint32_t>(own - parameters_.begin())});
      results.push_back(value_or_null(gradient));
    }
  }
  stretch.fragment = sink_.end_fragment({values_, parameters_for(stretch)}, results);
  if (!stretch.fragment) return;
  StretchCache& cache = sink_.replays->stretches;
  if (cache.by_hash_.size() == most_stretches) cache = {};
  cache.by_hash_.insert_or_assign(hash_, std::move(stretch));
  cache.vain_walks_ = 0;
}

}  // namespace tapewind::detail
