// Operators that rearrange, cut and join.
#include <algorithm>

#include "io/onnx/load/call.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

Tensor run_reshape(Call& call) {
  const Tensor x = call[0];
  Shape shape(call.integers(1));
  for (int64_t axis = 0; axis < std::ssize(shape) && !call.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.size(axis);
  }
  return reshape(x, shape);
}

Tensor run_flatten(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.integer("axis", 1) == x.ndim() ? x.ndim() : call.axis(x, 1);
  return reshape(x, {count_of(part_of(x.shape(), 0, axis)), count_of(part_of(x.shape(), axis))});
}

Tensor run_squeeze(Call& call) {
  const Tensor x = call[0];
  Integers axes = call.integers("axes", 1);
  if (axes.empty()) return squeeze(x);
  axes = axes_or_all(axes, x.ndim());
  Shape shape;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) {
      shape.push_back(x.size(axis));
    } else if (x.size(axis) != 1) {
      fail("axis {} of {} is not of size 1", axis, x.shape());
    }
  }
  return reshape(x, shape);
}

Tensor run_unsqueeze(Call& call) {
  Tensor x = call[0];
  Integers axes = call.integers("axes", 1);
  for (int64_t& axis : axes) axis = from_front(axis, x.ndim() + std::ssize(axes));
  std::sort(axes.begin(), axes.end());
  for (const int64_t axis : axes) x = unsqueeze(x, axis);
  return x;
}

Tensor run_transpose(Call& call) {
  const Tensor x = call[0];
  Integers order = axes_or_all(call.integers("perm"), x.ndim());
  if (!call.has("perm")) std::reverse(order.begin(), order.end());
  return permute(x, Shape(order));
}

Tensor run_expand(Call& call) {
  const Tensor x = call[0];
  const Shape asked(call.integers(1));
  const std::optional<Shape> shape = broadcast(x.shape(), asked);
  if (!shape) fail("{} and {} do not broadcast", x.shape(), asked);
  return expand(x, *shape);
}

Tensor sliced(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  if (step >= 0) return slice(x, axis, start, stop, step);
  const int64_t size = x.size(axis);
  if (size == 0) return x;
  const auto clamped = [size](int64_t bound, int64_t least) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, least, size - 1);
  };
  const Tensor span = slice(x, axis, clamped(stop, -1) + 1, clamped(start, 0) + 1);
  return slice(flip(span, axis), axis, 0, to_the_end, -std::max(step, -size));
}

Tensor run_slice(Call& call) {
  Tensor x = call[0];
  const Integers starts = call.integers("starts", 1);
  const Integers stops = call.integers("ends", 2);
  const Integers steps = call.has(4) ? call.integers(4) : Integers(starts.size(), 1);
  Integers axes = call.integers("axes", 3);
  if (axes.empty()) axes = axes_or_all({}, std::ssize(starts));
  require_count("ends", stops.size(), starts.size());
  require_count("axes", axes.size(), starts.size());
  require_count("steps", steps.size(), starts.size());
  for (std::size_t i = 0; i < axes.size(); ++i)
    x = sliced(x, axes[i], starts[i], stops[i], steps[i]);
  return x;
}

Tensor run_split(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  const int64_t count = std::ssize(call.node.outputs);
  Integers sizes = call.integers("split", 1);
  if (sizes.empty()) {
    const int64_t each = (x.size(axis) + count - 1) / count;
    for (int64_t part = 0; part < count; ++part) {
      sizes.push_back(std::clamp<int64_t>(x.size(axis) - part * each, 0, each));
    }
  }
  require_count("sizes", sizes.size(), call.node.outputs.size());
  std::size_t output = 0;
  for (Tensor& part : split(x, sizes, axis)) call.give(output++, std::move(part));
  return {};
}

// Unlike `pad`, ONNX lets a margin be longer than its axis.
Tensor padded_from_within(const Tensor& x, int64_t axis, int64_t before, int64_t after,
                          std::string_view mode) {
  Tensor kept = padded_along(x, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  if (before <= 0 && after <= 0) return kept;
  const int64_t size = within("the padded axis", kept.size(axis), 1, to_the_end);
  Tensor places = arange(-std::max<int64_t>(before, 0), size + std::max<int64_t>(after, 0), 1,
                         {.device = x.device()});
  if (mode == "edge" || size == 1) return index_select(kept, axis, clamp(places, 0, size - 1));
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  places = remainder(places, period);
  return index_select(kept, axis, mode == "wrap" ? places : minimum(places, period - places));
}

Tensor run_pad(Call& call) {
  Tensor x = call[0];
  const Integers widths = call.integers("pads", 1);
  const Integers axes = axes_or_all(call.integers(3), x.ndim());
  require_count("pads", widths.size(), 2 * axes.size());
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Number value =
      is_floating(x.dtype()) ? Number(call.real(2, call.real("value", 0))) : call.integer(2);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = within("a pad", widths[i], -(1 << 30));
    const int64_t after = within("a pad", widths[axes.size() + i], -(1 << 30));
    x = mode == "constant" ? padded_along(x, axes[i], before, after, value)
                           : padded_from_within(x, axes[i], before, after, mode);
  }
  return x;
}

Tensor run_center_crop_pad(Call& call) {
  Tensor x = call[0];
  const Integers sizes = call.integers(1);
  const Integers axes = axes_or_all(call.integers("axes"), x.ndim());
  require_count("sizes", sizes.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = within("a size", sizes[i], 0) - x.size(axes[i]);
    x = padded_along(x, axes[i], growth / 2, growth - growth / 2);
  }
  return x;
}

Tensor run_depth_to_space(Call& call) {
  const Tensor x = call[0];
  require_rank("the input", x, 4, 4);
  const int64_t block = within("blocksize", call.integer("blocksize"), 1, 1 << 15);
  const int64_t n = x.size(0), c = x.size(1) / (block * block), h = x.size(2), w = x.size(3);
  const Tensor blocks = call.choice("mode", {"DCR", "CRD"}) == "DCR"
                            ? permute(reshape(x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2})
                            : permute(reshape(x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {n, c, h * block, w * block});
}

Tensor run_space_to_depth(Call& call) {
  const Tensor x = call[0];
  require_rank("the input", x, 4, 4);
  const int64_t block = within("blocksize", call.integer("blocksize"), 1, 1 << 15);
  const int64_t n = x.size(0), c = x.size(1), h = x.size(2) / block, w = x.size(3) / block;
  const Axes order = call.choice("mode", {"DCR", "CRD"}) == "DCR" ? Axes{0, 3, 5, 1, 2, 4}
                                                                  : Axes{0, 1, 3, 5, 2, 4};
  return reshape(permute(reshape(x, {n, c, h, block, w, block}), order),
                 {n, c * block * block, h, w});
}

Tensor run_trilu(Call& call) {
  return (call.flag("upper", true) ? triu : tril)(call[0], call.integer(1));
}

constexpr Operator shaping_table[] = {
    {"Reshape", "xh", "allowzero", run_reshape},
    {"Flatten", "x", "axis", run_flatten},
    {"Squeeze", "x|h", "axes", run_squeeze},
    {"Unsqueeze", "x|h", "axes", run_unsqueeze},
    {"Transpose", "x", "perm", run_transpose},
    {"Expand", "xh", "", run_expand, Site::if_read},
    {"Tile", "xh", "", [](Call& c) { return tile(c[0], c.integers(1)); }, Site::if_read},
    {"Concat", "x*", "axis", [](Call& c) { return cat(c.all_inputs(), c.integer("axis", 1)); }},
    {"Slice", "x|hhhh", "starts ends axes", run_slice},
    {"Split", "x|h", "axis split num_outputs", run_split},
    {"Pad", "x|hhh", "mode pads value", run_pad},
    {"CenterCropPad", "xh", "axes", run_center_crop_pad},
    {"DepthToSpace", "x", "blocksize mode", run_depth_to_space},
    {"SpaceToDepth", "x", "blocksize mode", run_space_to_depth},
    {"Trilu", "x|h", "upper", run_trilu},
};

}  // namespace

Operators shaping_operators() { return shaping_table; }

}  // namespace tapewind::detail::onnx::loading
