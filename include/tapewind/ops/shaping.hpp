/// Ops that rearrange, cut and join tensors. Those that can share storage do, and nobody can tell.
#pragma once

#include <vector>

#include "tapewind/tensor.hpp"

namespace tapewind {

/// One size may be -1, for whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor transpose(const Tensor& x, int64_t axis_a, int64_t axis_b);
/// Axis i of the result is axis `order[i]` of x.
Tensor permute(const Tensor& x, const Axes& order);
/// Inserts an axis of size 1.
Tensor unsqueeze(const Tensor& x, int64_t axis);
/// Broadcasts x to `shape`, in which -1 keeps a size.
Tensor expand(const Tensor& x, const Shape& shape);

/// Positions start, start + step, ... before stop. As in Python, negative bounds count from the end
/// and bounds outside the axis are clamped. The step is positive.
Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
/// One position of an axis, which is dropped.
Tensor select(const Tensor& x, int64_t axis, int64_t index);
/// A copy of x whose slice is `part`.
Tensor slice_scatter(const Tensor& x, const Tensor& part, int64_t axis, int64_t start, int64_t stop,
                     int64_t step = 1);

/// Joins along an axis that the parts have.
Tensor cat(const std::vector<Tensor>& parts, int64_t axis = 0);
/// Joins along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int64_t axis = 0);

}  // namespace tapewind
