#include <algorithm>
#include <optional>

#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

// Where the axes of `whole` lie, if those of `view`, which only reorders them, lie at `strides`.
std::optional<Layout> moved_along(const Layout& whole, const Layout& view, const Strides& strides) {
  if (view.numel != whole.numel) return std::nullopt;
  Strides moved{};
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    if (whole.shape[axis] == 1) continue;
    std::size_t same = 0;
    while (same < view.rank() && view.strides[same] != whole.strides[axis]) ++same;
    if (same == view.rank() || view.shape[same] != whole.shape[axis]) return std::nullopt;
    moved[axis] = strides[same];
  }
  return Layout(whole.shape, moved);
}

class PartPlacer {
 public:
  explicit PartPlacer(Graph& graph) : graph_(graph) {}

  void run() {
    for (GraphNode& node : graph_.nodes) {
      const View& whole = node.outputs[0];
      if (!whole.is_array() || graph_.arrays[whole.array].held) continue;
      if (const auto* concat = std::get_if<Concat>(&node.action.operation)) {
        place_each(node, concat->axis);
      } else if (node.is_copy() && node.inputs[0].dtype == whole.dtype && is_free(node.inputs[0]) &&
                 graph_.arrays[whole.array].host == no_id &&
                 restride(node.inputs[0], whole.layout.strides)) {
        graph_.arrays[node.inputs[0].array].host = whole.array;
        node.action = {Concat{0}, node.action.compute};  // Which skips a part that is in its place.
      }
    }
  }

 private:
  void place_each(GraphNode& concat, std::size_t axis) {
    const View& whole = concat.outputs[0];
    const auto step = static_cast<std::size_t>(whole.layout.strides[axis]) * size_of(whole.dtype);
    std::size_t shift = 0;
    for (View& part : concat.inputs) {
      if (is_free(part) && shift % Schedule::vector_alignment == 0 &&
          ((axis == 0 && graph_.is_whole(part)) || restride(part, whole.layout.strides))) {
        graph_.arrays[part.array].host = whole.array;
        graph_.arrays[part.array].shift = shift;
      }
      shift += static_cast<std::size_t>(part.shape()[axis]) * step;
    }
  }

  bool is_free(const View& part) const {
    const Id producer = producers_[part.array];
    const Array& array = graph_.arrays[part.array];
    return producer != no_id && !graph_.nodes[producer].is<Concat>() && !array.held &&
           array.host == no_id;
  }

  // Gives the part these strides, if all that write or read its array can follow. Only attention
  // writes with any strides.
  bool restride(View& part, const Strides& strides) {
    GraphNode& producer = graph_.nodes[producers_[part.array]];
    const bool is_attention = producer.is<Attention>() || producer.is<AttentionBackward>();
    if (!is_attention || part.argument != no_id) return false;
    View& output = *std::find_if(producer.outputs.begin(), producer.outputs.end(),
                                 [&](const View& each) { return each.array == part.array; });
    const std::optional<Layout> layout = moved_along(output.layout, part.layout, strides);
    if (!layout || layout->strides[3] > 1) return false;

    PooledVector<View*> views{&output};
    for (GraphNode& node : graph_.nodes) {
      for (View& input : node.inputs) {
        if (input.array != part.array || &input == &part) continue;
        if (!node.is<AttentionBackward>() || input != output) return false;
        views.push_back(&input);
      }
    }
    for (View* view : views) view->layout = *layout;
    part.layout = Layout(part.shape(), strides);
    return true;
  }

  Graph& graph_;
  PooledVector<Id> producers_ = graph_.producers();
};

}  // namespace

void place_parts(Graph& graph) { PartPlacer(graph).run(); }

}  // namespace tapewind::detail
