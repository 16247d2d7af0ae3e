// What a list of subscripts selects, by NumPy's rules. Integers, slices and new axes cut a *block*
// out of the tensor. Tensors of indices then *pick* from the block.
#pragma once

#include <array>
#include <span>

#include "ops/shaping/views.hpp"

namespace tapewind::detail {

class Selection {
 public:
  // A tensor of indices, or a mask, for some axes of the block.
  struct Picker {
    const Tensor* indices;
    std::size_t axis, axis_count;
  };

  // The subscripts outlive it.
  Selection(const char* op, const Shape& whole, std::span<const Subscript> subscripts);

  const Shape& block_shape() const { return block_shape_; }
  bool is_whole() const { return cut_count_ == 0; }
  std::span<const Picker> pickers() const { return pickers_; }
  // Whether only tensors and integers stand between the first of them and the last.
  bool picks_side_by_side() const { return picks_side_by_side_; }

  Tensor block_of(const Tensor& x) const;
  // x with another block. As `with_slice_replaced`, it may write over x's value.
  Tensor with_block(const Tensor& x, const Tensor& block) const;

 private:
  struct Cut {
    SliceBounds bounds;  // In rising order.
    bool drops_axis = false;
    bool reverses = false;
  };

  void cut(const char* op, const Shape& whole, std::size_t axis, int64_t position);
  void cut(const char* op, const Shape& whole, std::size_t axis, const Slice& slice);
  static Tensor pasted(const Tensor& x, const Tensor& part, std::span<const Cut> cuts);

  Shape block_shape_;
  std::array<Cut, max_rank> cuts_;  // By axis.
  std::size_t cut_count_ = 0;
  PooledVector<Picker> pickers_;
  bool picks_side_by_side_ = true;
};

// The picked axes of a block become one, along which there is one list of positions.
class Picks {
 public:
  Picks(const char* op, const Selection& selection, Device device);

  // Of what is picked.
  const Shape& shape() const { return shape_; }
  Tensor taken_from(const Tensor& block) const;
  Tensor put_into(const Tensor& block, const Tensor& values) const;

 private:
  Tensor lined_up(const Tensor& block) const;

  Axes order_;        // Of the block's axes, with the picked ones side by side.
  Shape ordered_;     // Their sizes in that order.
  Shape merged_;      // The same, with the picked ones as one.
  int64_t axis_ = 0;  // Which that is.
  Tensor positions_;
  Shape shape_;
};

}  // namespace tapewind::detail
