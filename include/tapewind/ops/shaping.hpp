/// Ops that rearrange, cut and join tensors. Those that can share storage do, and nobody can tell.
#pragma once

#include <initializer_list>
#include <vector>

#include "tapewind/tensor.hpp"

namespace tapewind {

/// The same elements in row-major order, which must fill the shape. One size may be -1, for
/// whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Swaps two axes.
Tensor transpose(const Tensor& x, int64_t axis_a, int64_t axis_b);
/// Axis i of the result is axis `order[i]` of x. `order` names each axis once.
Tensor permute(const Tensor& x, const Axes& order);
/// Inserts an axis of size 1, which is `axis` of the result.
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
/// One position of an axis, which is dropped. A negative index counts from the end; one outside the
/// axis is an error.
Tensor select(const Tensor& x, int64_t axis, int64_t index);
/// A copy of x whose `slice` is `part`, which has that slice's shape and is converted to x's type.
Tensor slice_scatter(const Tensor& x, const Tensor& part, int64_t axis, int64_t start, int64_t stop,
                     int64_t step = 1);
/// `x = slice_scatter(std::move(x), ...)` costs only the size of `part`, unless something else
/// still holds x's elements.
Tensor slice_scatter(Tensor&& x, const Tensor& part, int64_t axis, int64_t start, int64_t stop,
                     int64_t step = 1);

/// Parts of `size` positions each. The last may be shorter.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t axis = 0);
/// Parts of these sizes, which sum to that of the axis.
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t axis = 0);
/// At most `count` parts of one size. The last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int64_t axis = 0);

/// Joins one part or more along an axis, on which alone their shapes may differ. Types are
/// promoted.
Tensor cat(const std::vector<Tensor>& parts, int64_t axis = 0);
Tensor cat(std::initializer_list<Tensor> parts, int64_t axis = 0);
/// Joins parts of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int64_t axis = 0);
Tensor stack(std::initializer_list<Tensor> parts, int64_t axis = 0);

/// A margin is `value`, the elements mirrored about the edge, the edge repeated, or the other end's
/// elements. It must be shorter than the axis for `reflect`, and no longer for `circular`.
enum class PadMode { constant, reflect, replicate, circular };
struct PadOptions {
  PadMode mode = PadMode::constant;
  Number value = 0;  ///< For `constant` only.
};
/// `widths` are those before and after the last axis, then of the one before it, and so on.
/// A negative width cuts.
Tensor pad(const Tensor& x, const std::vector<int64_t>& widths, const PadOptions& options = {});

/// Copies of x side by side: `counts` of them along its last axes. If there are more counts than
/// axes, x gains axes at the front. This is also PyTorch's `x.repeat(counts)`.
Tensor tile(const Tensor& x, const Shape& counts);
/// Each position of `axis` `count` times over: [1, 2] becomes [1, 1, 2, 2].
Tensor repeat_interleave(const Tensor& x, int64_t count, int64_t axis);

/// Reverses each of the axes.
Tensor flip(const Tensor& x, const Axes& axes);
/// Moves each position of the axis on by `shift`. Those that leave at one end enter at the other.
Tensor roll(const Tensor& x, int64_t shift, int64_t axis);

/// The lower or the upper triangle of the last two axes, with zeros elsewhere. It reaches as far as
/// `diagonal`, which is positive above the main one.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

/// The main diagonal of the last two axes: [..., rows, columns] gives [..., the lesser of the two].
Tensor diagonal(const Tensor& x);
/// The way back: [..., n] gives [..., n, n], with zeros off the diagonal.
Tensor diag_embed(const Tensor& x);

}  // namespace tapewind
