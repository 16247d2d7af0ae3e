// Ops whose result shares its input's storage.
#include "ops/shaping/views.hpp"

#include <algorithm>

#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

constexpr auto reshape_back = [](Backward& step) {
  return reshape(step.grad(), step.input_shape(0));
};

struct SliceRule : MovingWindow {
  void operator()(Backward& pass) const { pass.give_window(0, pass.grad(), *this); }
};

struct SelectRule : MovingWindow {
  void operator()(Backward& pass) const {
    pass.give_window(0, unsqueeze(pass.grad(), static_cast<int64_t>(axis)), *this);
  }
};

ValueRef reshaped_value(const Value& value, const Shape& shape) {
  if (shape == value.shape()) return share(value);
  if (value.layout.contiguous) return view_of(value, *type_of(shape, value.dtype, value.device));
  if (const std::optional<Layout> layout = reshaped(value.layout, shape)) {
    return view_of(value, *layout);
  }
  return view_of(*contiguous(value), Layout(shape));
}

void require_axes(const char* op, const Shape& shape) {
  if (shape.empty()) fail("{}: the tensor has no axes", op);
}

}  // namespace

std::optional<Shape> detail::complete_shape(const Shape& shape, int64_t numel) {
  int64_t product = 1;
  const auto is_plain = [&](int64_t size) {
    return size > 0 && !__builtin_mul_overflow(product, size, &product);
  };
  if (std::all_of(shape.begin(), shape.end(), is_plain) && product == numel) return shape;

  Shape sizes = shape;
  int64_t* unknown = std::find(sizes.begin(), sizes.end(), -1);
  if (unknown != sizes.end()) *unknown = 1;
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; })) return {};
  const int64_t known = Layout(sizes).numel;
  if (unknown == sizes.end()) return known == numel ? std::optional(sizes) : std::nullopt;
  if (known == 0 || numel % known != 0) return {};
  *unknown = numel / known;
  return sizes;
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Value& value = value_of("reshape", x);
  const std::optional<Shape> sizes = complete_shape(shape, value.numel());
  if (!sizes) {
    fail("reshape: x is {}, whose {} elements do not fill {}", value.shape(), value.numel(), shape);
  }
  return record("reshape", reshaped_value(value, *sizes), {x}, reshape_back);
}

ValueRef detail::unsqueezed(const Value& value, int64_t axis) {
  const TypeRef type = derived_type(*value.type, static_cast<std::uint64_t>(axis), [&] {
    Shape shape = value.shape();
    shape.insert(axis_index("unsqueeze", axis, shape, 1), 1);
    return reshaped_value(value, shape)->type;
  });
  return view_of(value, *type);
}

Tensor unsqueeze(const Tensor& x, int64_t axis) {
  return record("unsqueeze", unsqueezed(value_of("unsqueeze", x), axis), {x}, reshape_back);
}

ValueRef detail::transposed(const Value& value, std::size_t axis_a, std::size_t axis_b) {
  if (axis_a == axis_b) return share(value);
  return view_of(value, *transposed(*value.type, axis_a, axis_b));
}

Tensor transpose(const Tensor& x, int64_t axis_a, int64_t axis_b) {
  const Value& value = value_of("transpose", x);
  ValueRef result = transposed(value, axis_index("transpose", axis_a, value.shape()),
                               axis_index("transpose", axis_b, value.shape()));
  return record("transpose", std::move(result), {x},
                [=](Backward& step) { return transpose(step.grad(), axis_a, axis_b); });
}

Tensor permute(const Tensor& x, const Axes& order) {
  const Value& value = value_of("permute", x);
  const auto refuse = [&] {
    fail("permute: x is {}, so {} must name each of its {} axes once", value.shape(), order,
         value.rank());
  };
  if (order.size() != value.rank()) refuse();
  Shape shape;
  Strides strides{};
  Axes inverse = order;
  std::fill(inverse.begin(), inverse.end(), -1);
  for (std::size_t to = 0; to < order.size(); ++to) {
    const std::size_t from = axis_index("permute", order[to], value.shape());
    if (inverse[from] != -1) refuse();
    inverse[from] = static_cast<int64_t>(to);
    shape.push_back(value.shape()[from]);
    strides[to] = value.layout.strides[from];
  }
  return record("permute", view_of(value, {shape, strides}), {x},
                [inverse](Backward& step) { return permute(step.grad(), inverse); });
}

Tensor expand(const Tensor& x, const Shape& shape) {
  const Value& value = value_of("expand", x);
  Shape sizes = shape;
  for (std::size_t back = 1; back <= std::min(sizes.size(), value.rank()); ++back) {
    int64_t& size = sizes[sizes.size() - back];
    if (size == -1) size = value.shape()[value.rank() - back];
  }
  if (broadcast(value.shape(), sizes) != sizes) {
    fail("expand: x is {}, which does not broadcast to {}", value.shape(), shape);
  }
  return record("expand", view_of(value, {sizes, broadcast_strides(value.layout, sizes.size())}),
                {x}, [](Backward& step) { return step.grad(); });
}

SliceBounds detail::clamp_slice(const char* op, const Shape& shape, int64_t axis, int64_t start,
                                int64_t stop, int64_t step) {
  require_axes(op, shape);
  if (step <= 0) fail("{}: step is {}, but must be positive", op, step);
  const std::size_t index = axis_index(op, axis, shape);
  const int64_t size = shape[index];
  Observer::tell(&Observer::on_slice, size, start, stop, step);
  const auto clamp = [size](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  const int64_t span = clamp(stop) - clamp(start);
  const int64_t count = span <= 0 ? 0 : (span - 1) / step + 1;
  return {{index, clamp(start), count > 1 ? step : 1}, count};
}

Tensor detail::take_slice(const Tensor& x, const SliceBounds& slice) {
  const Value& value = value_of("slice", x);
  const Window window = slice.window;
  const auto sliced = [&] {
    Shape shape = value.shape();
    Strides strides = value.layout.strides;
    shape[window.axis] = slice.count;
    strides[window.axis] *= window.step;
    return type_of(Layout(shape, strides), value.dtype, value.device);
  };
  const std::uint64_t part = static_cast<std::uint64_t>(slice.count) * max_rank + window.axis;
  const TypeRef type = window.step == 1 ? derived_type(*value.type, part, sliced) : sliced();
  return record("slice", view_of(value, *type, value.layout.strides[window.axis] * window.start),
                {x}, SliceRule{{window.start, window.axis, window.step}});
}

Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  return take_slice(x, clamp_slice("slice", value_of("slice", x).shape(), axis, start, stop, step));
}

Tensor select(const Tensor& x, int64_t axis, int64_t index) {
  const Value& value = value_of("select", x);
  require_axes("select", value.shape());
  const std::size_t dropped = axis_index("select", axis, value.shape());
  const int64_t size = value.shape()[dropped];
  if (index < -size || index >= size) {
    fail("select: index {} is out of range for axis {} of {}", index, axis, value.shape());
  }
  const Window window{dropped, index < 0 ? index + size : index};

  const TypeRef type = derived_type(*value.type, dropped, [&] {
    Shape shape = value.shape();
    Strides strides = value.layout.strides;
    shape.erase(dropped);
    std::copy(strides.begin() + dropped + 1, strides.end(), strides.begin() + dropped);
    return type_of(Layout(shape, strides), value.dtype, value.device);
  });
  return record("select", view_of(value, *type, value.layout.strides[dropped] * window.start), {x},
                SelectRule{{window.start, dropped}});
}

Tensor detail::as_read_from(const Tensor& whole, Tensor view) {
  const Variable& variable = variable_of("index", whole);
  if (!variable.is_written_in_parts || 2 * view.numel() > variable.value->numel()) return view;
  return reshape(stack({flatten(view)}), view.shape());
}

Tensor Tensor::operator[](int64_t index) const {
  return as_read_from(*this, select(*this, 0, index));
}

}  // namespace tapewind
