#include "autograd/replay.hpp"

#include <algorithm>
#include <bit>

#include "autograd/relay.hpp"
#include "core/support/pointer_index.hpp"
#include "ops/common/precision.hpp"

namespace tapewind::detail {
namespace {

constexpr std::size_t most_replays = 16;
constexpr std::size_t most_replay_bytes = std::size_t{256} << 20;

// A pass that another one's rule starts is part of that one.
constinit thread_local int passes_under_way = 0;

const Variable& variable_in_pass(const Tensor& tensor) { return variable_of("backward", tensor); }

}  // namespace

void ReplayCache::insert(std::unique_ptr<Replay> replay) {
  replays.insert(replays.begin(), std::move(replay));
  std::size_t bytes = 0;
  const auto is_too_much = [&](const auto& each) {
    return (bytes += each->bytes()) > most_replay_bytes;
  };
  replays.erase(std::find_if(replays.begin(), replays.end(), is_too_much), replays.end());
  if (replays.size() > most_replays) replays.pop_back();
}

struct Replayer::Capture {
  Replay replay;
  TapeMatch match{};
  PooledVector<ValueRef>
      holds{};  // The walk lets go of what was saved, but they are still asked about.
};

Replayer::Replayer(std::span<const Root> roots, std::span<const Tensor> targets,
                   std::uint64_t earliest, BackwardOptions options)
    : roots_(roots), targets_(targets), earliest_(earliest), retains_(options.retain_graph) {
  const bool is_outermost = passes_under_way++ == 0;
  if (current_sink == nullptr || !is_outermost || options.create_graph || roots.size() != 1 ||
      Observer::is_any_watching() || is_batching() || current_staging != nullptr ||
      gradient_relay.load(std::memory_order_acquire) != nullptr) {
    return;
  }
  sink_ = current_sink;
  fingerprint_ = sink_->take_fingerprint();
}

Replayer::~Replayer() {
  if (capture_) sink_->drop_fragment();
  if (sink_ != nullptr) sink_->take_fingerprint();
  --passes_under_way;
}

auto Replayer::replay() -> std::optional<PooledVector<Gradient>> {
  if (sink_ == nullptr) return std::nullopt;
  if (!sink_->replays) sink_->replays = std::make_shared<ReplayCache>();
  auto& [replays, misses, miss_count, match, stretches, of_routines] = *sink_->replays;
  const Edge& root = variable_in_pass(roots_[0].output).edge;
  const auto has_targets = [&, &match = match](const Replay& replay) {
    const auto is_at = [&](const Tensor& target, std::pair<std::uint32_t, std::uint32_t> end) {
      const Edge& edge = variable_in_pass(target).edge;
      return edge.entry.get() == match.entries[end.first] && edge.result == end.second;
    };
    return replay.to_leaves ? targets_.empty()
                            : std::equal(targets_.begin(), targets_.end(), replay.ends.begin(),
                                         replay.ends.end(), is_at);
  };
  for (auto each = replays.begin(); each != replays.end(); ++each) {
    const Replay& replay = **each;
    if (replay.fingerprint != fingerprint_ || replay.allows_tf32 != tf32_allowed ||
        replay.root_result != root.result || !replay.pattern.match(*root.entry, earliest_, match) ||
        !has_targets(replay)) {
      continue;
    }
    match.values.push_back(variable_in_pass(roots_[0].upstream).value.get());
    PooledVector<ValueRef> results(replay.ends.size());
    PooledVector<Gradient> gradients(results.size());
    if (!replay.fragment->replay(match.sources(), results)) continue;
    if (!retains_) replay.pattern.release_saved(match);
    for (std::size_t i = 0; i < results.size(); ++i) {
      gradients[i] = {match.entries[replay.ends[i].first],
                      results[i] ? make_tensor(std::move(results[i])) : Tensor()};
    }
    std::rotate(replays.begin(), each, each + 1);
    return gradients;
  }
  // Keeping a pass costs a part of walking it. So it must come back soon enough to be still there,
  // and if it is missed all the same, it is kept ever less often.
  Sightings::Record& record = misses[fingerprint_];
  const std::uint32_t now = ++miss_count;
  const bool is_soon = now - std::exchange(record.note, now) <= most_replays;
  record.count = is_soon ? record.count + 1 : 1;
  wants_capture_ = record.count >= 2 && std::has_single_bit(record.count);
  return std::nullopt;
}

void Replayer::begin(std::span<const Visit> visits, std::span<const std::uint32_t> sources) {
  if (!wants_capture_) return;
  std::optional<TapePattern> pattern = TapePattern::of(visits, sources, targets_.empty());
  if (!pattern) return;
  const Edge& root = variable_in_pass(roots_[0].output).edge;
  auto capture = std::make_unique<Capture>(
      Capture{{fingerprint_, tf32_allowed, root.result, *std::move(pattern)}});
  Replay& replay = capture->replay;
  replay.to_leaves = targets_.empty();
  PointerIndex numbers;
  for (std::uint32_t visit = 0; visit < visits.size(); ++visit) {
    if (!visits[visit].is_target) continue;
    numbers[visits[visit].entry] = visit;
    if (replay.to_leaves) replay.ends.emplace_back(visit, 0);
  }
  for (const Tensor& target : targets_) {
    const Edge& edge = variable_in_pass(target).edge;
    if (replay.ends.emplace_back(numbers[edge.entry.get()], edge.result).first == Visit::none)
      return;
  }
  if (!replay.pattern.match(*root.entry, earliest_, capture->match)) return;
  capture->match.values.push_back(variable_in_pass(roots_[0].upstream).value.get());
  for (const Value* value : capture->match.values) capture->holds.push_back(ValueRef::share(value));
  capture_ = std::move(capture);
  sink_->begin_fragment();
}

bool Replayer::looks_for_stretches() const {
  return sink_ != nullptr && !capture_ && sink_->replays && sink_->replays->stretches.begin_walk();
}

void Replayer::end(std::span<const Gradient> gradients) {
  if (!capture_) return;
  PooledVector<ValueRef> results;
  for (const Gradient& gradient : gradients) results.push_back(value_or_null(gradient.tensor));
  Replay& replay = capture_->replay;
  replay.fragment = sink_->end_fragment(capture_->match.sources(), results);
  if (replay.fragment) sink_->replays->insert(std::make_unique<Replay>(std::move(replay)));
  capture_.reset();
}

}  // namespace tapewind::detail
