#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "core/instructions/backend.hpp"
#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

// Hands out ranges of an arena that grows as needed: the first gap that fits.
class ArenaAllocator {
 public:
  std::size_t take(std::size_t bytes) {
    const auto start_in = [&](std::size_t offset) { return rounded(offset, bytes); };
    const std::size_t length = rounded(bytes, bytes);
    const auto gap = std::find_if(gaps_.begin(), gaps_.end(), [&](const auto& entry) {
      const std::size_t end = entry.first + entry.second;
      return start_in(entry.first) + length <= end || end == size_;
    });
    const auto [begin, room] = gap != gaps_.end() ? *gap : Gaps::value_type(size_, 0);
    if (gap != gaps_.end()) gaps_.erase(gap);
    const std::size_t start = start_in(begin);
    if (start > begin) gaps_[begin] = start - begin;
    if (begin + room > start + length) gaps_[start + length] = begin + room - start - length;
    size_ = std::max(size_, start + length);
    return start;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    auto gap = gaps_.emplace(offset, rounded(bytes, bytes)).first;
    absorb_next(gap);
    if (gap != gaps_.begin()) absorb_next(std::prev(gap));
  }

  std::size_t size() const { return size_; }

 private:
  using Gaps = std::map<std::size_t, std::size_t>;

  // To the alignment of an array of `bytes`.
  static std::size_t rounded(std::size_t size, std::size_t bytes) {
    return (size + alignment_for(bytes) - 1) / alignment_for(bytes) * alignment_for(bytes);
  }

  void absorb_next(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps_.erase(next);
  }

  Gaps gaps_;
  std::size_t size_ = 0;
};

class BufferAssigner {
 public:
  explicit BufferAssigner(const Graph& graph) : graph_(graph), live_ranges_(graph.arrays.size()) {
    std::iota(tenants_.begin(), tenants_.end(), 0);
    plan_.placements.resize(graph.arrays.size());
    for (const GraphNode& node : graph.nodes) {
      for (const View& input : node.inputs) {
        if (!input.is_array()) continue;
        LiveRange& range = live_ranges_[host_of(input)];
        const bool shared =
            range.read && range.last_stage == node.stage && range.sole_last_reader != &node;
        range = {
            .read = true, .last_stage = node.stage, .sole_last_reader = shared ? nullptr : &node};
      }
    }
  }

  BufferAssignment run() {
    for (auto stage = graph_.nodes.begin(); stage != graph_.nodes.end();) {
      const auto end = std::find_if(stage, graph_.nodes.end(), [&](const GraphNode& node) {
        return node.stage != stage->stage;
      });
      std::for_each(stage, end, [&](const GraphNode& node) { place_outputs(node); });
      std::for_each(stage, end, [&](const GraphNode& node) { free_finished(node); });
      stage = end;
    }
    plan_.arena_bytes = arena_.size();
    return std::move(plan_);
  }

 private:
  using Placement = BufferAssignment::Placement;

  // Of an array and those that it hosts.
  struct LiveRange {
    bool read = false;
    std::size_t last_stage = 0;
    const GraphNode* sole_last_reader = nullptr;
    bool given_up = false;  // Its memory has been freed, or handed on.
  };

  Id host_of(const View& view) const {
    const Id host = graph_.arrays[view.array].host;
    return host != no_id ? host : view.array;
  }

  // Whether `node` may write `output` over the array, which is of the same size.
  bool can_overwrite(const GraphNode& node, const View& output, Id array) const {
    const LiveRange& range = live_ranges_[array];
    if (range.given_up) return false;
    if (!range.read || range.last_stage < node.stage) return true;
    if (range.sole_last_reader != &node) return false;
    const bool is_of_formula =
        node.takes_formula() && &output < node.outputs.data() + node.formula_output_count();
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const View& input = node.inputs[index];
      if (!input.is_array() || host_of(input) != array) continue;
      const bool in_lockstep = node.is<SliceUpdate>() || node.is<CrossEntropyBackward>()
                                   ? index == 0
                                   : is_of_formula && index >= node.first_formula_input();
      if (!in_lockstep || input.layout != output.layout || input.dtype != output.dtype)
        return false;
    }
    return true;
  }

  // The dead input in whose storage the view lies, if `output` would fit there.
  Id donor_of(const View& view, const View& output) const {
    if (!view.is_array() || view.argument != no_id || view.layout != output.layout) return no_id;
    const bool is_dead_input = view.array < graph_.input_count && !graph_.arrays[view.array].held;
    return is_dead_input ? view.array : plan_.placements[view.array].donor;
  }

  Placement placement_for(const GraphNode& node, const View& output) {
    const Array& array = graph_.arrays[output.array];
    // A row that is written into a large array would otherwise cost a copy of all the rest.
    const Id base = node.is<SliceUpdate>() ? donor_of(node.inputs[0], output) : no_id;
    const Id donor = array.held ? array.original : base;
    if (donor != no_id && !graph_.arrays[donor].held &&
        can_overwrite(node, output, tenants_[donor])) {
      live_ranges_[std::exchange(tenants_[donor], output.array)].given_up = true;
      live_ranges_[output.array].given_up = array.held;
      return {.donor = donor};
    }
    if (array.held) return {};
    for (const View& input : node.inputs) {
      if (in_arena(input) && host_of(input) == input.array &&
          graph_.arrays[input.array].bytes == array.bytes &&
          can_overwrite(node, output, input.array)) {
        live_ranges_[input.array].given_up = true;
        return plan_.placements[input.array];
      }
    }
    return {.in_arena = true, .offset = arena_.take(array.bytes)};
  }

  void place_outputs(const GraphNode& node) {
    for (const View& output : node.outputs) {
      if (!output.is_array() || in_arena(output)) continue;
      const Id host = host_of(output);
      Placement& placement = plan_.placements[host];
      if (host == output.array) {
        placement = placement_for(node, output);
        continue;
      }
      if (!placement.in_arena) {
        placement = {.in_arena = true, .offset = arena_.take(graph_.arrays[host].bytes)};
      }
      plan_.placements[output.array] = {
          .in_arena = true, .offset = placement.offset + graph_.arrays[output.array].shift};
    }
  }

  void free_finished(const GraphNode& node) {
    for (const PooledVector<View>* views : {&node.inputs, &node.outputs}) {
      for (const View& view : *views) {
        if (!in_arena(view)) continue;
        const Id host = host_of(view);
        LiveRange& range = live_ranges_[host];
        if (range.last_stage > node.stage || std::exchange(range.given_up, true)) continue;
        arena_.give_back(plan_.placements[host].offset, graph_.arrays[host].bytes);
      }
    }
  }

  bool in_arena(const View& view) const {
    return view.is_array() && plan_.placements[view.array].in_arena;
  }

  const Graph& graph_;
  PooledVector<LiveRange> live_ranges_;
  PooledVector<Id> tenants_ =
      PooledVector<Id>(graph_.input_count);  // By input: what lies there now.
  ArenaAllocator arena_;
  BufferAssignment plan_;
};

}  // namespace

BufferAssignment assign_buffers(Graph& graph) {
  BufferAssignment memory = BufferAssigner(graph).run();
  if (!graph.is_loop) return memory;
  // The next turn looks in an overwritten input for its heir, so there must be one.
  PooledVector<bool> lacks_heir(graph.input_count);
  for (const auto& placement : memory.placements) {
    if (placement.donor != no_id) lacks_heir[placement.donor] = true;
  }
  for (Id array = 0; array < graph.arrays.size(); ++array) {
    const Id donor = memory.placements[array].donor;
    if (donor != no_id && graph.arrays[array].held) lacks_heir[donor] = false;
  }
  if (std::count(lacks_heir.begin(), lacks_heir.end(), true) == 0) return memory;
  for (Id input = 0; input < graph.input_count; ++input)
    graph.arrays[input].held |= lacks_heir[input];
  return assign_buffers(graph);
}

}  // namespace tapewind::detail
