// Each map, in order, tries to join the nodes that it reads from. A node's depth is the length of
// the longest chain of nodes before it; nodes of equal depth are independent, which is what keeps
// merging from making a cycle.
#include <algorithm>

#include "fusion/passes/compose.hpp"
#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

class MapFuser {
 public:
  explicit MapFuser(Graph& graph) : graph_(graph) {}

  void run() {
    for (Id index = 0; index < graph_.nodes.size(); ++index) {
      PooledVector<Id> sources = sources_of(graph_.nodes[index]);
      depths_[index] = sources.empty() ? 0 : depths_[sources.front()] + 1;
      if (!graph_.nodes[index].is<Map>() || sources.empty()) continue;

      // Joining all of the deepest sources delays nobody.
      const auto shallower = std::find_if(sources.begin(), sources.end(), [&](Id source) {
        return depths_[source] < depths_[sources.front()];
      });
      Id merged = index;
      if (merge(merged, {sources.begin(), shallower}, depths_[sources.front()])) {
        sources.erase(sources.begin(), shallower);
      }
      // A source that serves nobody else can wait for its reader.
      for (const Id source : sources) {
        if (serves_only(source, merged) && is_cheap_to_delay(source))
          merge(merged, {&source, 1}, depths_[merged]);
      }
    }
  }

 private:
  // The nodes that it depends on, the deepest first.
  PooledVector<Id> sources_of(const GraphNode& node) const {
    PooledVector<Id> sources;
    node.for_each_dependency([&](Id array) {
      if (producers_[array] != no_id) sources.push_back(producers_[array]);
    });
    std::sort(sources.begin(), sources.end(),
              [&](Id a, Id b) { return std::pair(depths_[a], a) > std::pair(depths_[b], b); });
    sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
    return sources;
  }

  static Id uses_by(const GraphNode& node, Id wanted) {
    Id count = 0;
    node.for_each_dependency([&](Id array) { count += array == wanted ? 1 : 0; });
    return count;
  }

  bool serves_only(Id source, Id reader) const {
    const PooledVector<View>& outputs = graph_.nodes[source].outputs;
    return std::all_of(outputs.begin(), outputs.end(), [&](const View& output) {
      return output.is_array() &&
             uses_[output.array] == uses_by(graph_.nodes[reader], output.array);
    });
  }

  // A weight's gradient that waited for its update would keep a whole batch of activations alive.
  bool is_cheap_to_delay(Id source) const {
    constexpr std::size_t most_kept = std::size_t{1} << 20;
    const GraphNode& node = graph_.nodes[source];
    std::size_t kept = 0;
    node.for_each_dependency(
        [&](Id array) { kept += producers_[array] != no_id ? graph_.arrays[array].bytes : 0; });
    return node.is<Map>() || kept <= most_kept + graph_.arrays[node.outputs[0].array].bytes;
  }

  // Merges all of `sources` with `reader`, or none. `reader` then names the merged node, which
  // stands where the last of the sources stood, as near as can be to the data that it reads.
  bool merge(Id& reader, std::span<const Id> sources, std::size_t depth) {
    const auto is_needed = [&](Id array) {
      return graph_.arrays[array].held || uses_[array] == 0 ||
             uses_[array] > uses_by(graph_.nodes[reader], array);
    };
    std::optional<GraphNode> joint;
    for (const Id source : sources) {
      joint =
          compose(graph_, graph_.nodes[source], joint ? *joint : graph_.nodes[reader], is_needed);
      if (!joint) return false;
    }

    const auto remove = [&](Id index) {
      graph_.nodes[index].for_each_dependency([&](Id array) { --uses_[array]; });
      graph_.nodes[index] = {};
    };
    remove(reader);
    std::for_each(sources.begin(), sources.end(), remove);
    reader = sources.front();
    joint->for_each_dependency([&](Id array) { ++uses_[array]; });
    for (const View& output : joint->outputs) producers_[output.array] = reader;
    depths_[reader] = depth;
    graph_.nodes[reader] = std::move(*joint);
    return true;
  }

  Graph& graph_;
  PooledVector<Id> producers_ = graph_.producers();
  PooledVector<Id> uses_ = graph_.use_counts();
  PooledVector<std::size_t> depths_ = PooledVector<std::size_t>(graph_.nodes.size());
};

}  // namespace

void fuse_maps(Graph& graph) {
  MapFuser(graph).run();
  graph.tidy();
}

}  // namespace tapewind::detail
