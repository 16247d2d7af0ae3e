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
/// Drops every axis of size 1.
Tensor squeeze(const Tensor& x);
/// Drops one axis, if its size is 1.
Tensor squeeze(const Tensor& x, int64_t axis);
/// Merges the axes from the first to the last, both included.
Tensor flatten(const Tensor& x, int64_t first_axis = 0, int64_t last_axis = -1);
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

/// Parts of `size` positions each. The last may be shorter.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t axis = 0);
/// Parts of these sizes, which sum to that of the axis.
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t axis = 0);
/// At most `count` parts of one size. The last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int64_t axis = 0);

/// Joins along an axis that the parts have.
Tensor cat(const std::vector<Tensor>& parts, int64_t axis = 0);
/// Joins along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int64_t axis = 0);

enum class PadMode { constant, reflect, replicate, circular };
struct PadOptions {
  PadMode mode = PadMode::constant;
  Number value = 0;
};
/// `widths` are those before and after the last axis, then of the one before it, and so on.
/// A negative width cuts.
Tensor pad(const Tensor& x, const std::vector<int64_t>& widths, const PadOptions& options = {});

/// Reverses each of the axes.
Tensor flip(const Tensor& x, const Axes& axes);

/// The lower or the upper triangle of the last two axes, with zeros elsewhere. It reaches as far as
/// `diagonal`, which is positive above the main one.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

}  // namespace tapewind
