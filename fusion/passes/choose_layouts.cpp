// A convolution's result is made channels-last, in a twin of its array, and a copy from that fills
// the array itself. Whoever can reads the twin, and a map that does writes channels-last in turn.
// So the layout spreads, and most of the copies are left with no reader.
#include <algorithm>
#include <optional>

#include "core/instructions/term.hpp"
#include "fusion/passes/passes.hpp"

namespace tapewind::detail {
namespace {

bool is_channels_last(const Layout& layout) {
  return layout.rank() == 4 && with_channels_last(layout).contiguous;
}

// A view of contiguous `images`, as the same view of their twin. There is none if an axis runs
// through more than one of examples, channels and pixels.
std::optional<Layout> seen_in_twin(const Layout& view, const Shape& images) {
  const int64_t channels = images[1];
  const int64_t area = images[2] * images[3];
  Strides strides = view.strides;
  int64_t last_channel = 0;
  int64_t last_pixel = 0;
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    int64_t& stride = strides[axis];
    if (stride % (channels * area) == 0) continue;
    if (stride % area == 0) {
      stride /= area;
      last_channel += (view.shape[axis] - 1) * stride;
    } else {
      last_pixel += (view.shape[axis] - 1) * stride;
      stride *= channels;
    }
  }
  if (last_channel >= channels || last_pixel >= area) return std::nullopt;
  return Layout(view.shape, strides);
}

bool takes_any_strides(const GraphNode& node) {
  return node.is<Map>() || node.is<Reduce>() || node.is<MapReduce>() || node.is<Convolution>();
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Graph& graph) : graph_(graph), twins_(graph.arrays.size()) {}

  void run() {
    for (GraphNode node : nodes_) {
      const bool turns = node.is<Convolution>() && prefers_channels_last(node);
      const bool reads_twin = (turns || !node.is<Convolution>()) && read_twins(node);
      PooledVector<GraphNode> copies;
      if (turns) {
        turn_convolution(node, copies);
      } else if (reads_twin && can_turn(node)) {
        turn_map(node, copies);
      }
      graph_.nodes.push_back(std::move(node));
      graph_.nodes.insert(graph_.nodes.end(), copies.begin(), copies.end());
    }
  }

 private:
  struct Twin {
    Id array = no_id;
    Shape images;
  };

  bool prefers_channels_last(const GraphNode& node) const {
    const auto operand = [](const View& view) {
      return Operand::array(nullptr, view.layout, view.dtype);
    };
    const std::array inputs{operand(node.inputs[0]), operand(node.inputs[1])};
    const Operand output = operand(node.outputs[0]);
    const Instruction instruction{node.action, inputs, {&output, 1}};
    return graph_.backend.prefers_channels_last(
        {std::get<Convolution>(node.action.operation), instruction});
  }

  // Whether it now reads one whole, as images of its output's shape.
  bool read_twins(GraphNode& node) const {
    bool reads_whole = false;
    for (View& input : node.inputs) {
      if (!input.is_array() || !takes_any_strides(node) || input.array >= twins_.size()) continue;
      const Twin& twin = twins_[input.array];
      if (twin.array == no_id || input.argument != no_id || input.shift != 0) continue;
      const std::optional<Layout> layout = seen_in_twin(input.layout, twin.images);
      if (!layout) continue;
      input.array = twin.array;
      input.layout = *layout;
      reads_whole |= input.shape() == node.outputs[0].shape() && is_channels_last(*layout);
    }
    return reads_whole;
  }

  bool can_turn(const GraphNode& node) const {
    return node.is<Map>() && !updates(node.action) &&
           std::none_of(node.outputs.begin(), node.outputs.end(),
                        [&](const View& output) { return graph_.arrays[output.array].held; });
  }

  static GraphNode copy(const View& from, const View& to) {
    return {{Map{}, compute_type(to.dtype), &identity_formula()}, {from}, {to}};
  }

  // Contiguous, with the channels on its last axis.
  View add_turned(const View& images) {
    return graph_.add_temporary(with_channels_last(images.layout).shape, images.dtype);
  }

  static View as_images(View turned) {
    turned.layout = with_channels_second(turned.layout);
    return turned;
  }

  // Returns the twin, as `add_turned` does.
  View divert(const View& output, PooledVector<GraphNode>& copies) {
    const View turned = add_turned(output);
    copies.push_back(copy(as_images(turned), output));
    twins_[output.array] = {turned.array, output.shape()};
    return turned;
  }

  void turn_convolution(GraphNode& node, PooledVector<GraphNode>& copies) {
    for (View& input : node.inputs) {
      if (is_channels_last(input.layout)) continue;
      // A weight that is narrowed is turned on the same pass.
      const Id producer = input.array < producers_.size() ? producers_[input.array] : no_id;
      const bool is_converted = producer != no_id && nodes_[producer].is_copy() &&
                                nodes_[producer].outputs[0] == input &&
                                nodes_[producer].action.compute == compute_type(input.dtype);
      View source = is_converted ? nodes_[producer].inputs[0] : input;
      source.layout = with_channels_last(source.layout);
      const View turned = add_turned(input);
      graph_.nodes.push_back(copy(source, turned));
      input = as_images(turned);
    }
    auto& convolution = std::get<Convolution>(node.action.operation);
    convolution.channels_last = true;
    const Id result = node.outputs[0].array;
    node.outputs[0] = as_images(divert(node.outputs[0], copies));
    // The gradient of filters is on its way to a weight, which is contiguous.
    if (convolution.result == Convolution::filters) twins_[result] = {};
  }

  void turn_map(GraphNode& node, PooledVector<GraphNode>& copies) {
    const Shape shape = node.outputs[0].shape();
    for (View& input : node.inputs) {
      if (!input.is_array() || input.layout.numel == 1) continue;
      input.layout = with_channels_last({shape, broadcast_strides(input.layout, shape.size())});
    }
    for (View& output : node.outputs) output = divert(output, copies);
  }

  Graph& graph_;
  PooledVector<Twin> twins_;
  PooledVector<Id> producers_ = graph_.producers();
  PooledVector<GraphNode> nodes_ = std::exchange(graph_.nodes, {});
};

}  // namespace

void choose_layouts(Graph& graph) {
  const auto is_convolution = [](const GraphNode& node) { return node.is<Convolution>(); };
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), is_convolution))
    LayoutChooser(graph).run();
}

}  // namespace tapewind::detail
