#include <algorithm>
#include <map>
#include <utility>

#include "core/backend.hpp"
#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

// Hands out ranges of an arena that grows as needed: the first gap that fits.
class Ranges {
 public:
  std::size_t take(std::size_t bytes) {
    bytes = rounded(bytes);
    auto gap = std::find_if(gaps_.begin(), gaps_.end(), [&](const auto& entry) {
      return entry.second >= bytes || entry.first + entry.second == size_;
    });
    if (gap == gaps_.end()) return std::exchange(size_, size_ + bytes);
    const auto [offset, length] = *gap;
    gaps_.erase(gap);
    if (length > bytes) gaps_[offset + bytes] = length - bytes;
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    auto gap = gaps_.emplace(offset, rounded(bytes)).first;
    absorb_next(gap);
    if (gap != gaps_.begin()) absorb_next(std::prev(gap));
  }

  std::size_t size() const { return size_; }

 private:
  using Gaps = std::map<std::size_t, std::size_t>;

  // What vendor libraries expect of their operands.
  static std::size_t rounded(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

  void absorb_next(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps_.erase(next);
  }

  Gaps gaps_;
  std::size_t size_ = 0;
};

// The array whose memory another one lies in, and how far in. Most are their own hosts.
struct Seat {
  Id host;
  std::size_t shift = 0;
};

// A temporary that a Concat would copy is made in its place in the result.
std::vector<Seat> seats_of(const Graph& graph) {
  std::vector<Seat> seats;
  for (Id array = 0; array < graph.arrays.size(); ++array) seats.push_back({array});
  const std::vector<Id> producers = graph.producers();
  const auto can_move = [&](const View& part) {
    const Id producer = producers[part.array];
    return producer != no_id && !graph.steps[producer].is<Concat>() && graph.is_whole(part) &&
           !graph.arrays[part.array].held && seats[part.array].host == part.array;
  };
  for (const Step& step : graph.steps) {
    const Id whole = step.outputs[0].array;
    if (step.action.operation != Operation(Concat{0}) || graph.arrays[whole].held) continue;
    std::size_t shift = 0;
    for (const View& part : step.inputs) {
      if (can_move(part) && shift % Schedule::vector_alignment == 0) {
        seats[part.array] = {whole, shift};
      }
      shift += part.layout.numel * size_of(part.dtype);
    }
  }
  return seats;
}

class MemoryPlanner {
 public:
  explicit MemoryPlanner(const Graph& graph)
      : graph_(graph), seats_(seats_of(graph)), lives_(graph.arrays.size()) {
    plan_.homes.resize(graph.arrays.size());
    for (const Step& step : graph.steps) {
      for (const View& input : step.inputs) {
        if (!input.is_array()) continue;
        Life& life = lives_[host_of(input)];
        const bool shared =
            life.read && life.last_stage == step.stage && life.sole_last_reader != &step;
        life = {
            .read = true, .last_stage = step.stage, .sole_last_reader = shared ? nullptr : &step};
      }
    }
  }

  MemoryPlan run() {
    for (auto stage = graph_.steps.begin(); stage != graph_.steps.end();) {
      const auto end = std::find_if(stage, graph_.steps.end(),
                                    [&](const Step& step) { return step.stage != stage->stage; });
      std::for_each(stage, end, [&](const Step& step) { place_outputs(step); });
      std::for_each(stage, end, [&](const Step& step) { free_finished(step); });
      stage = end;
    }
    plan_.arena_bytes = ranges_.size();
    return std::move(plan_);
  }

 private:
  using Home = MemoryPlan::Home;

  // Of an array and those that it hosts.
  struct Life {
    bool read = false;
    std::size_t last_stage = 0;
    const Step* sole_last_reader = nullptr;
    bool given_up = false;  // Its memory has been freed, or handed on.
  };

  Id host_of(const View& view) const { return seats_[view.array].host; }

  // Whether `step` may write `output` over the array, which is of the same size.
  bool can_overwrite(const Step& step, const View& output, Id array) const {
    const Life& life = lives_[array];
    if (life.given_up) return false;
    if (!life.read || life.last_stage < step.stage) return true;
    if (life.sole_last_reader != &step) return false;
    for (std::size_t index = 0; index < step.inputs.size(); ++index) {
      const View& input = step.inputs[index];
      if (!input.is_array() || host_of(input) != array) continue;
      const bool in_step = step.is<Patch>()
                               ? index == 0
                               : step.takes_formula() && index >= step.first_formula_input();
      if (!in_step || input.layout != output.layout || input.dtype != output.dtype) return false;
    }
    return true;
  }

  Home home_for(const Step& step, const View& output) {
    const Array& array = graph_.arrays[output.array];
    if (array.held) {
      if (array.original == no_id || !can_overwrite(step, output, array.original)) return {};
      lives_[array.original].given_up = true;
      return {Home::Kind::donor};
    }
    for (const View& input : step.inputs) {
      if (in_arena(input) && host_of(input) == input.array &&
          graph_.arrays[input.array].bytes == array.bytes &&
          can_overwrite(step, output, input.array)) {
        lives_[input.array].given_up = true;
        return plan_.homes[input.array];
      }
    }
    return {Home::Kind::arena, ranges_.take(array.bytes)};
  }

  void place_outputs(const Step& step) {
    for (const View& output : step.outputs) {
      if (!output.is_array() || in_arena(output)) continue;
      const auto [host, shift] = seats_[output.array];
      Home& home = plan_.homes[host];
      if (host == output.array) {
        home = home_for(step, output);
        continue;
      }
      if (home.kind != Home::Kind::arena) {
        home = {Home::Kind::arena, ranges_.take(graph_.arrays[host].bytes)};
      }
      plan_.homes[output.array] = {Home::Kind::arena, home.offset + shift};
    }
  }

  void free_finished(const Step& step) {
    for (const std::vector<View>* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        if (!in_arena(view)) continue;
        const Id host = host_of(view);
        Life& life = lives_[host];
        if (life.last_stage > step.stage || std::exchange(life.given_up, true)) continue;
        ranges_.give_back(plan_.homes[host].offset, graph_.arrays[host].bytes);
      }
    }
  }

  bool in_arena(const View& view) const {
    return view.is_array() && plan_.homes[view.array].kind == Home::Kind::arena;
  }

  const Graph& graph_;
  std::vector<Seat> seats_;
  std::vector<Life> lives_;
  Ranges ranges_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan plan_memory(const Graph& graph) { return MemoryPlanner(graph).run(); }

}  // namespace tapewind::detail
