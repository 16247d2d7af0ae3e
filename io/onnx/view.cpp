#include "io/onnx/view.hpp"

namespace tapewind::detail::onnx {
namespace {

// The view's axes that are longer than 1, from the greatest stride to the least.
std::vector<std::size_t> memory_order(const View& view) {
  std::vector<std::size_t> order;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] != 1) order.push_back(axis);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return view.strides[a] > view.strides[b]; });
  return order;
}

// Part of a row-major array.
struct Box {
  Sizes around, starts, sizes;
};

// Finds a shape for the buffer in which the view is a box, with its axes in `order`.
std::optional<Box> as_box(const Graph& graph, Size outer, const View& view,
                          const std::vector<std::size_t>& order) {
  Box box;
  const auto add_axis = [&](const Size& size, const Size& stride) {
    if (!Size(1).never_above(stride) || outer % stride != 0) return false;
    const Size& around = box.around.emplace_back(outer / stride);
    const Size& start = box.starts.emplace_back(view.offset % outer / stride);
    box.sizes.push_back(size);
    outer = stride;
    return (start + size).never_above(around) && graph.can_compute(start);
  };
  for (const std::size_t axis : order) {
    if (!add_axis(view.shape[axis], view.strides[axis])) return {};
  }
  if (outer != 1 && !add_axis(1, 1)) return {};
  return box;
}

Wire cut_out(Graph& graph, const Wire& whole, const Box& box) {
  if (box.sizes == box.around) return whole;
  Sizes stops;
  for (std::size_t axis = 0; axis < box.sizes.size(); ++axis) {
    stops.push_back(box.starts[axis] + box.sizes[axis]);
  }
  const Wire around = graph.reshape(whole, box.around);
  return {graph.node("Slice", {around.name, graph.integers(box.starts), graph.integers(stops)}),
          whole.dtype, box.sizes};
}

// `x` has the view's elements, with its axes in `order`.
Wire reorder(Graph& graph, const Wire& x, const View& view, const std::vector<std::size_t>& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  Sizes before;
  for (const std::size_t axis : order) before.push_back(view.shape[axis]);
  Sizes after;
  Integers permutation;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) continue;
    after.push_back(view.shape[axis]);
    permutation.push_back(std::find(order.begin(), order.end(), axis) - order.begin());
  }
  return {graph.node("Transpose", {graph.reshape(x, before).name}, {{"perm", permutation}}),
          x.dtype, after};
}

// Serves any view, such as one whose steps overlap, by working out each element's place.
Wire pick_each(Graph& graph, const Wire& whole, const View& view) {
  std::string places = graph.scalar(view.offset, DType::int64).name;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    const Wire along = graph.positions(view.shape[axis], axis, view.shape.size());
    const Wire stride = graph.scalar(view.strides[axis], DType::int64);
    places = graph.node("Add", {places, graph.node("Mul", {along.name, stride.name})});
  }
  const Wire flat = graph.reshape(whole, {product_of(whole.shape)});
  return {graph.node("Gather", {flat.name, places}), whole.dtype, view.shape};
}

}  // namespace

View::View(const Array& array)
    : offset(each_run(array, [](const Value* value) {
        return static_cast<int64_t>(value->offset / size_of(value->dtype));
      })) {
  for (std::size_t axis = 0; axis < array[0]->rank(); ++axis) {
    shape.emplace_back(each_run(array, [axis](const Value* v) { return v->shape()[axis]; }));
    strides.emplace_back(
        each_run(array, [axis](const Value* v) { return v->layout.strides[axis]; }));
  }
}

View View::unexpanded() const {
  View view = *this;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0) view.shape[axis] = 1;
  }
  return view;
}

bool View::is_fixed() const {
  const auto fixed = std::mem_fn(&Size::is_fixed);
  return offset.is_fixed() && std::all_of(shape.begin(), shape.end(), fixed) &&
         std::all_of(strides.begin(), strides.end(), fixed);
}

Wire rebuild(Graph& graph, const Wire& whole, const View& view) {
  const std::vector<std::size_t> order = memory_order(view);
  const std::optional<Box> box = as_box(graph, product_of(whole.shape), view, order);
  if (!box) return pick_each(graph, whole, view);
  return graph.reshape(reorder(graph, cut_out(graph, whole, *box), view, order), view.shape);
}

}  // namespace tapewind::detail::onnx
