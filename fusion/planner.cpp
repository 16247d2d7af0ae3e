#include "fusion/planner.hpp"

#include <algorithm>

#include "fusion/explain.hpp"

namespace tapewind::detail {
namespace {

// Straight code is planned in pieces no longer than this.
constexpr std::uint32_t longest_block = 16384;
// Up to this length, a step that repeats is planned with its loops unrolled, whatever they hold.
constexpr std::uint32_t always_unrolled = 512;
// This many turns repay their body's plan within one step.
constexpr std::uint32_t many_turns = 32;
// Once their cache is full, one must have run this many to displace another.
constexpr std::uint32_t turns_that_displace = 1024;
// Below this, an instruction costs more to start than to run, and unrolling has nothing to batch.
constexpr int64_t tiny_work = 16384;

// A shorter trace has too little to batch.
constexpr std::uint32_t shortest_batched = 64;
// Planning an instruction takes about as long as launching it this many times.
constexpr double launches_per_planning = 16;
// From this novelty on, a trace that has come twice is not expected to come for ever.
constexpr std::uint32_t restless = 4;

// Hashes of different kinds of thing share one table of sightings.
enum class Seen : std::uint8_t { trace, block, body, turn_count, vain_batching };

std::uint64_t sighting_of(Seen kind, std::uint64_t hash) {
  return mix_hash(hash, static_cast<std::uint64_t>(kind));
}

template <class Predicate>
bool has_any(const Trace& trace, const Loop& loop, Predicate predicate) {
  const std::span<const Signature* const> body = loop.body_in(trace);
  return std::any_of(body.begin(), body.end(),
                     [&](const Signature* each) { return predicate(*each); });
}

bool is_tiny(const Trace& trace, const Loop& loop) {
  return !has_any(trace, loop, [](const Signature& each) { return each.work > tiny_work; });
}

// Its plan takes next to no time beside one run, and may be what lets it fit in memory.
bool is_heavy(const Trace& trace) {
  constexpr std::size_t least_mean_bytes = std::size_t{1} << 20;
  constexpr std::size_t least_bytes = std::size_t{256} << 20;
  std::size_t bytes = 0;
  for (const Signature* each : trace.instructions) {
    const OperandType& result = each->outputs()[0];
    if (result.is_array() && !each->is<SliceUpdate>()) bytes += result.array->bytes;
  }
  return bytes >= std::max(least_bytes, least_mean_bytes * trace.instructions.size());
}

}  // namespace

// One program in the making.
class Planner::Draft {
 public:
  Draft(Planner& planner, const Trace& trace, Fusion mode, FusionCounters& counters)
      : planner_(planner),
        trace_(trace),
        counters_(counters),
        is_eager_(mode == Fusion::always),
        has_recurred_(is_eager_ || planner.repays_planning(trace) || is_heavy(trace)),
        loops_(find_loops(trace)) {
    std::erase_if(loops_, [&](const Loop& loop) { return !should_roll(loop); });
  }

  // Whether batching might beat its plans. It will not where tiny turns follow each other for long,
  // or where they would cost less than looking for batches does, or where it has failed to before.
  bool has_rival() const {
    const std::uint32_t all = trace_.extent.instructions;
    if (has_recurred_ || all < shortest_batched) return false;
    if (!loops_.empty() && vain_batchings() != 0) return false;
    std::uint32_t tiny = 0;
    for (const Loop& loop : loops_) {
      if (loop.turns >= many_turns && is_tiny(trace_, loop))
        tiny += loop.body.instructions * loop.turns;
    }
    return tiny < all - all / 4 && trace_.cost_ns() - saving_ns() > Batches::grouping_ns * all;
  }
  // Both costs are estimates, so it must do so clearly.
  bool is_beaten_by(Cost cost) {
    if (loops_.empty()) return cost.own_ns < cost.eager_ns;
    if (cost.own_ns < 0.75 * (cost.eager_ns - saving_ns())) return true;
    ++vain_batchings();
    return false;
  }

  // Whether to keep it.
  bool make(Program& program) {
    program_ = &program;
    for (const Loop& loop : loops_) add_loop(loop);
    if (!loops_.empty() || has_recurred_) add_straight_code(trace_.extent);
    return program.finish(trace_) && has_recurred_;
  }

 private:
  double saving_ns() const {
    double saving = 0;
    for (const Loop& loop : loops_) saving += Program::saving_ns(trace_, loop);
    return saving;
  }

  std::uint64_t hash_of_body(const Loop& loop) const {
    std::uint64_t hash = 0;
    for (const Signature* each : loop.body_in(trace_)) hash = mix_hash(hash, each->hash);
    return hash;
  }

  // Of traces with the same first loop.
  std::uint32_t& vain_batchings() const {
    return planner_.sightings_[sighting_of(Seen::vain_batching, hash_of_body(loops_[0]))].count;
  }

  // Unrolled, a loop's products can be batched across its turns, and an optimizer's updates can
  // join what makes their gradients; but its plan then takes longer to make, and serves only that
  // number of turns.
  bool should_roll(const Loop& loop) {
    const bool is_long = loop.turns >= many_turns;
    const auto merges = [](const Signature& each) { return each.is<Matmul>() || updates(each); };
    const bool would_gain = !is_tiny(trace_, loop) || (!is_long && has_any(trace_, loop, merges));
    const bool can_unroll =
        trace_.extent.instructions <= (would_gain ? longest_block : always_unrolled);
    if (is_eager_) return !can_unroll;
    const std::uint64_t hash = hash_of_body(loop);
    if (!can_unroll) return is_long || planner_.has_recurred(sighting_of(Seen::body, hash));
    // A first step often differs a little from the rest, so one change is not enough.
    Sightings::Record& lengths = planner_.sightings_[sighting_of(Seen::turn_count, hash)];
    if (std::exchange(lengths.note, loop.turns) != loop.turns && lengths.count < 3) ++lengths.count;
    return lengths.count == 3;
  }

  void add_loop(const Loop& loop) {
    add_straight_code(loop.begin);
    const Cut cut = program_->cut(trace_, loop);
    if (auto plan = plan_for_body(cut.block, loop.turns))
      program_->add(trace_, loop, cut, std::move(plan));
    done_ = loop.end();
  }

  void add_straight_code(Extent end) {
    while (done_.instructions < end.instructions) {
      Extent stop = end;
      if (end.instructions - done_.instructions > longest_block) {
        Cursor at(trace_, done_, end);
        while (at.position().instructions - done_.instructions < longest_block) ++at;
        stop = at.position();
      }
      const Loop piece{done_, stop - done_};
      const Cut cut = program_->cut(trace_, piece);
      if (auto plan = plan_for_straight_code(cut.block))
        program_->add(trace_, piece, cut, std::move(plan));
      done_ = stop;
    }
  }

  std::shared_ptr<Plan> plan_for_body(const Block& block, std::uint32_t turns) {
    if (const std::shared_ptr<Plan>* plan = planner_.bodies_.find(block)) return *plan;
    if (!is_eager_ && planner_.bodies_.is_full()) {
      std::uint32_t& rent = planner_.sightings_[sighting_of(Seen::block, block.hash())].count;
      if ((rent += turns) < turns_that_displace) return nullptr;
      rent = 0;
    }
    return planner_.bodies_.insert(block, make_plan(block));
  }

  std::shared_ptr<Plan> plan_for_straight_code(const Block& block) {
    if (const std::shared_ptr<Plan>* plan = planner_.plans_.find(block)) return *plan;
    if (!has_recurred_ && !planner_.has_recurred(sighting_of(Seen::block, block.hash())))
      return nullptr;
    return planner_.plans_.insert(block, make_plan(block));
  }

  std::shared_ptr<Plan> make_plan(const Block& block) {
    Graph graph(block);
    optimise(graph);
    const BufferAssignment memory = assign_buffers(graph);
    if (explaining()) explain_plan(block, graph, memory);
    ++counters_.plans_built;
    return std::make_shared<Plan>(block, graph, memory);
  }

  Planner& planner_;
  const Trace& trace_;
  FusionCounters& counters_;
  bool is_eager_;  // Every choice must then follow from the trace alone.
  bool has_recurred_;
  PooledVector<Loop> loops_;  // Those to roll.
  Program* program_ = nullptr;
  Extent done_;
};

void Planner::begin_call(std::uint32_t weight) {
  ++calls_;
  weight_ = weight;
  if (!std::exchange(is_call_novel_, false) && novelty_ != 0) --novelty_;
}

const Strategy& Planner::strategy_for(const Recording& recording, Fusion mode,
                                      FusionCounters& counters) {
  const Trace& trace = recording.trace();
  turned_away_ = 0;
  if (const Program* program = programs_.find(trace)) return *program;
  if (explaining()) {
    std::vector<const Trace*> known;
    for (const auto& entry : programs_.entries()) known.push_back(&entry->key);
    if (last_miss_) known.push_back(&*last_miss_);
    explain_miss(trace, known);
    last_miss_ = trace;
  }
  Draft draft(*this, trace, mode, counters);
  if (draft.has_rival() && draft.is_beaten_by(batches_.emplace(trace, recording.arguments()).cost))
    return *batches_;
  if (!draft.make(passing_.emplace(trace))) return *passing_;
  return programs_.insert(trace, std::move(*passing_));
}

// A full cache asks for more, or a cycle of more traces than it holds would be planned for ever.
bool Planner::has_recurred(std::uint64_t hash) {
  Sightings::Record& record = sightings_[hash];
  return has_room() ? ++record.count >= 2 : ++record.count % sightings_that_displace == 0;
}

// Among traces that keep changing, one is planned once its runs so far would have paid for that.
bool Planner::repays_planning(const Trace& trace) {
  const std::uint64_t hash = sighting_of(Seen::trace, trace.hash());
  const bool has_come_before = has_recurred(hash);
  if (!has_come_before && !has_room()) turned_away_ = hash;
  Sightings::Record& record = sightings_[hash];
  const bool came_just_now = calls_ - std::exchange(record.note, calls_) <= 1;
  if (record.count == 1 && !std::exchange(is_call_novel_, true)) {
    novelty_ = std::min(novelty_ + 1, 2 * restless);
  }
  if (!has_come_before || came_just_now || novelty_ < restless) return has_come_before;
  const double launches_ns = trace.instructions[0]->launch_ns * trace.extent.instructions;
  // A plan often saves less of large work than Program hopes for.
  const double saving_ns = launches_ns + 0.1 * (trace.cost_ns() - launches_ns);
  return record.count * weight_ * saving_ns >= launches_per_planning * launches_ns;
}

void Planner::release_memory() const noexcept {
  for (const auto& entry : plans_.entries()) entry->value->release_memory();
  for (const auto& entry : bodies_.entries()) entry->value->release_memory();
  for (const auto& entry : programs_.entries()) entry->value.release_memory();
}

}  // namespace tapewind::detail
