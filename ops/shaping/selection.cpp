#include "ops/shaping/selection.hpp"

#include <algorithm>

#include "ops/shaping/joining.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/indexing.hpp"
#include "tapewind/ops/ordering.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind::detail {
namespace {

// An ellipsis takes those that are left.
std::size_t axes_taken_by(const char* op, const Subscript& subscript) {
  using Kind = Subscript::Kind;
  if (subscript.kind != Kind::tensor) return subscript.kind <= Kind::slice ? 1 : 0;
  const Value& indices = value_of(op, subscript.indices);
  if (is_floating(indices.dtype)) {
    fail("{}: a tensor of indices is {}, but must hold integers or bools", op, indices.dtype);
  }
  return indices.dtype == DType::boolean ? indices.rank() : 1;
}

std::size_t axes_left_by(const char* op, const Shape& whole,
                         std::span<const Subscript> subscripts) {
  std::size_t taken = 0;
  int ellipses = 0;
  for (const Subscript& subscript : subscripts) {
    taken += axes_taken_by(op, subscript);
    ellipses += subscript.kind == Subscript::Kind::ellipsis ? 1 : 0;
  }
  if (ellipses > 1)
    fail("{}: there are {} ellipses, but only one may stand among the indices", op, ellipses);
  if (taken > whole.size())
    fail("{}: the indices are for {} axes, but the tensor is {}", op, taken, whole);
  return whole.size() - taken;
}

Shape sizes_between(const Shape& shape, std::size_t first, std::size_t end) {
  Shape sizes;
  for (std::size_t axis = first; axis < end; ++axis) sizes.push_back(shape[axis]);
  return sizes;
}

// Counted from the start of an axis of `size`. Those outside it stay as they are, to be reported.
Tensor positions_named_by(const Tensor& indices, int64_t size, Device device) {
  if (indices.dtype() == DType::boolean) return flatten(nonzero(flatten(indices))).to(device);
  const auto from_start = [](Term i, Term n) { return where(i < 0, where(i < -n, i, i + n), i); };
  return mapped(from_start, DType::int64, indices.shape(), DType::int64, device,
                {input_of(indices.to(device)), size})[0];
}

// Adds an axis of `size` to positions in row-major order, which are undefined at first. One that is
// outside any axis stays outside.
Tensor with_inner_positions(const Tensor& outer, const Tensor& inner, int64_t size) {
  // Looking them up is what reports those outside this axis.
  const Tensor zero = index_select(expand(zeros({}, inner.options()), {size}), 0, inner);
  if (!outer.defined()) return inner + zero;
  const auto joined = [](Term row, Term column, Term n, Term checked) {
    return where(column < 0, -1, where(column < n, row * n + column + checked, -1));
  };
  return mapped(joined, DType::int64, inner.shape(), DType::int64, inner.device(),
                {input_of(outer), input_of(inner), size, input_of(zero)})[0];
}

}  // namespace

[[gnu::flatten]] Selection::Selection(const char* op, const Shape& whole,
                                      std::span<const Subscript> subscripts) {
  using Kind = Subscript::Kind;
  const std::size_t left = axes_left_by(op, whole, subscripts);
  std::size_t axis = 0;
  const auto keep = [&](std::size_t count) {
    for (; count > 0; --count) block_shape_.push_back(whole[axis++]);
  };
  const Subscript* last_picker = nullptr;  // Among tensors, an integer counts as one.
  for (const Subscript& subscript : subscripts) {
    if (subscript.kind == Kind::integer || subscript.kind == Kind::tensor) {
      picks_side_by_side_ &= last_picker == nullptr || last_picker + 1 == &subscript;
      last_picker = &subscript;
    }
    switch (subscript.kind) {
      case Kind::integer:
        cut(op, whole, axis++, subscript.position);
        break;
      case Kind::slice:
        cut(op, whole, axis++, subscript.slice);
        break;
      case Kind::new_axis:
        block_shape_.push_back(1);
        break;
      case Kind::ellipsis:
        keep(left);
        break;
      case Kind::tensor:
        const Tensor& indices = subscript.indices;
        const std::size_t count = axes_taken_by(op, subscript);
        if (indices.dtype() == DType::boolean &&
            indices.shape() != sizes_between(whole, axis, axis + count)) {
          fail("{}: a mask is {}, which does not match {} from axis {} on", op, indices.shape(),
               whole, axis);
        }
        pickers_.push_back({&indices, block_shape_.size(), count});
        keep(count);
    }
  }
  keep(whole.size() - axis);
}

void Selection::cut(const char* op, const Shape& whole, std::size_t axis, int64_t position) {
  const int64_t size = whole[axis];
  if (position < -size || position >= size) {
    fail("{}: index {} is out of range for axis {} of {}", op, position, axis, whole);
  }
  cuts_[cut_count_++] = {.bounds = {{axis, position < 0 ? position + size : position}, 1},
                         .drops_axis = true};
}

void Selection::cut(const char* op, const Shape& whole, std::size_t axis, const Slice& slice) {
  const auto [start, stop, step] = slice;
  if (!start && !stop && step == 1) return block_shape_.push_back(whole[axis]);
  if (step == 0) fail("{}: the step of a Slice is 0", op);
  const auto along = static_cast<int64_t>(axis);
  SliceBounds bounds;
  if (step > 0) {
    bounds = clamp_slice(op, whole, along, start.value_or(0), stop.value_or(INT64_MAX), step);
  } else {
    const auto after = [](int64_t bound) {
      return bound == -1 || bound == INT64_MAX ? INT64_MAX : bound + 1;
    };
    bounds = clamp_slice(op, whole, along, stop ? after(*stop) : 0, after(start.value_or(-1)), 1);
    if (const int64_t span = bounds.count - 1; span > 0) {
      bounds.count = 1 - span / step;
      bounds.window = {axis, bounds.window.start + span % step, bounds.count > 1 ? -step : 1};
    }
  }
  cuts_[cut_count_++] = {.bounds = bounds, .reverses = step < 0 && bounds.count > 1};
  block_shape_.push_back(bounds.count);
}

Tensor Selection::block_of(const Tensor& x) const {
  Tensor block;
  Axes reversed;
  std::size_t dropped = 0;
  for (const Cut& cut : std::span(cuts_).first(cut_count_)) {
    SliceBounds bounds = cut.bounds;
    const auto axis = static_cast<int64_t>(bounds.window.axis -= dropped);
    const Tensor& source = block.defined() ? block : x;
    block = cut.drops_axis ? select(source, axis, bounds.window.start) : take_slice(source, bounds);
    if (cut.drops_axis) ++dropped;
    if (cut.reverses) reversed.push_back(axis);
  }
  if (!reversed.empty()) block = flip(block, reversed);
  if (!block.defined()) return reshape(x, block_shape_);
  if (value_of("operator()", block).rank() != block_shape_.size())
    return reshape(block, block_shape_);
  return block;
}

Tensor Selection::with_block(const Tensor& x, const Tensor& block) const {
  Shape shape = x.shape();
  Axes reversed;
  for (const Cut& cut : std::span(cuts_).first(cut_count_)) {
    shape[cut.bounds.window.axis] = cut.bounds.count;
    if (cut.reverses) reversed.push_back(static_cast<int64_t>(cut.bounds.window.axis));
  }
  const Tensor part = reshape(block, shape);
  // An instruction replaces a slice of one axis, so the narrowest is taken first.
  std::array reordered = cuts_;
  const std::span cuts = std::span(reordered).first(cut_count_);
  const auto share = [&](const Cut& cut) {
    return static_cast<double>(cut.bounds.count + 1) /
           static_cast<double>(x.size(static_cast<int64_t>(cut.bounds.window.axis)) + 1);
  };
  if (cuts.size() > 1) {
    std::iter_swap(cuts.begin(),
                   std::min_element(cuts.begin(), cuts.end(), [&](const Cut& a, const Cut& b) {
                     return share(a) < share(b);
                   }));
  }
  return pasted(x, reversed.empty() ? part : flip(part, reversed), cuts);
}

Tensor Selection::pasted(const Tensor& x, const Tensor& part, std::span<const Cut> cuts) {
  if (cuts.empty()) return part;
  const SliceBounds& bounds = cuts[0].bounds;
  // By the next line, no view of x is left.
  const Tensor inner =
      cuts.size() == 1 ? part : pasted(take_slice(x, bounds), part, cuts.subspan(1));
  return with_slice_replaced(x, inner, bounds);
}

Picks::Picks(const char* op, const Selection& selection, Device device) {
  const Shape& block = selection.block_shape();
  std::array<bool, max_rank> is_picked{};
  PooledVector<std::pair<Tensor, int64_t>> lists;  // Positions, with the size that they are within.
  Shape common;
  for (const auto& [indices, axis, count] : selection.pickers()) {
    if (indices->device() != device && indices->device() != cpu()) {
      fail("{}: the tensor is on {} but its indices are on {}; move one with to()", op, device,
           indices->device());
    }
    std::fill_n(is_picked.begin() + axis, count, true);
    const int64_t size = Layout(sizes_between(block, axis, axis + count)).numel;
    const Shape own =
        lists.emplace_back(positions_named_by(*indices, size, device), size).first.shape();
    const std::optional<Shape> both = broadcast(common, own);
    if (!both)
      fail("{}: tensors of indices are {} and {}, which do not broadcast", op, common, own);
    common = *both;
  }
  int64_t merged_size = 1;
  for (const auto& [positions, size] : lists) {
    const Tensor list = flatten(expand(positions, common));
    if (size == 0 && list.numel() != 0)
      fail("{}: every index is out of range, since its axis is empty", op);
    positions_ = lists.size() == 1 ? list : with_inner_positions(positions_, list, size);
    merged_size *= size;
  }

  const std::size_t first = selection.picks_side_by_side() ? selection.pickers()[0].axis : 0;
  const auto add_axes = [&](std::size_t from, std::size_t end, bool picked) {
    for (std::size_t axis = from; axis < end; ++axis) {
      if (is_picked[axis] != picked) continue;
      order_.push_back(static_cast<int64_t>(axis));
      ordered_.push_back(block[axis]);
      if (picked) continue;
      merged_.push_back(block[axis]);
      shape_.push_back(block[axis]);
    }
  };
  add_axes(0, first, false);
  add_axes(first, block.size(), true);
  merged_.push_back(merged_size);
  for (const int64_t size : common) shape_.push_back(size);
  add_axes(first, block.size(), false);
  axis_ = static_cast<int64_t>(first);
}

Tensor Picks::lined_up(const Tensor& block) const {
  return reshape(std::is_sorted(order_.begin(), order_.end()) ? block : permute(block, order_),
                 merged_);
}

Tensor Picks::taken_from(const Tensor& block) const {
  return reshape(index_select(lined_up(block), axis_, positions_), shape_);
}

Tensor Picks::put_into(const Tensor& block, const Tensor& values) const {
  Shape listed = merged_;
  Shape along = merged_;
  std::fill(along.begin(), along.end(), 1);
  listed[axis_] = along[axis_] = positions_.numel();
  const Tensor places = expand(reshape(positions_, along), listed);
  const Tensor result =
      reshape(scatter(lined_up(block), axis_, places, reshape(values, listed)), ordered_);
  Axes back = order_;
  for (std::size_t axis = 0; axis < order_.size(); ++axis)
    back[order_[axis]] = static_cast<int64_t>(axis);
  return permute(result, back);
}

}  // namespace tapewind::detail
