#pragma once

#include <optional>

#include "ops/common/common.hpp"

namespace tapewind::detail {

// `shape` with its -1, if any, worked out; nothing unless it then has `numel` elements.
std::optional<Shape> complete_shape(const Shape& shape, int64_t numel);

ValueRef unsqueezed(const Value& value, int64_t axis);
ValueRef transposed(const Value& value, std::size_t axis_a, std::size_t axis_b);

// A slice's bounds, checked and clamped.
struct SliceBounds {
  Window window;
  int64_t count = 0;
};
SliceBounds clamp_slice(const char* op, const Shape& shape, int64_t axis, int64_t start,
                        int64_t stop, int64_t step);
Tensor take_slice(const Tensor& x, const SliceBounds& slice);

// A part of `whole`, as a subscript gives it: the view, or a copy if that helps `at`.
Tensor as_read_from(const Tensor& whole, Tensor view);

}  // namespace tapewind::detail
