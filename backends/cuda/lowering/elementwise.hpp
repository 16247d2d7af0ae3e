// A formula with its operands: the whole of a map, and the last step of a reduction or product.
#pragma once

#include "backends/cuda/lowering/launcher.hpp"

namespace tapewind::detail::cuda_backend {

// How many neighbouring elements a thread takes at once, where it takes several.
inline constexpr int pack_width = 4;

// One more than the greatest offset that the strides reach, and at least the number of elements.
int64_t extent_of(const Shape& shape, const Strides& strides);
inline int64_t extent_of(const Operand& array) {
  return extent_of(array.shape(), array.layout->strides);
}

// Whether every run of `width` elements along `axis` can be moved as one aligned access.
bool is_packed(const Word& first, const Shape& shape, const Strides& strides, std::size_t axis,
               int width);

class Elementwise {
 public:
  // An instruction's formula, or the identity if it has none, over the shape of its outputs.
  explicit Elementwise(const Instruction& instruction);
  // A formula whose inputs and then results are still to be added.
  Elementwise(const Formula& formula, DType compute, const Shape& shape);
  // The epilogue that only stores its operation's result, contiguously.
  static Elementwise store(const Word& first, DType dtype, const Shape& shape);

  void add(const Operand& operand);
  void add_array(const Word& first, DType dtype, const Strides& strides);
  // Turns an epilogue into a map that reads its input 0 from contiguous memory.
  void read_result_from(const Word& first, DType dtype);

  // Merges axes where every operand allows it, and each of `companions` too; one is always left.
  // The last `kept` axes stay as they are.
  void coalesce(std::span<Strides> companions = {}, std::size_t kept = 0);

  // Gives a single axis a second, of size 1, so that one kernel serves both ranks.
  void pad_rank() {
    if (shape_.size() == 1) shape_.push_back(1);
  }

  const Shape& shape() const { return shape_; }
  int64_t numel() const { return numel_; }
  int64_t extent() const;
  bool has_halves() const;
  // Of a map over a matrix: a bit for each input that has one row for all.
  int shared_rows() const;

  // Appends the formula to the call's template arguments and the operands to its arguments. The
  // kernel takes `width` elements of the last axis at a time.
  void append_to(Call& call, int width, const Target& target) const;

 private:
  struct Slot {
    Word word;
    DType dtype;
    bool is_number;
  };

  const Formula* formula_;
  DType compute_;
  bool is_epilogue_ = false;
  Shape shape_;
  int64_t numel_ = 1;
  PooledVector<Slot> slots_;
  PooledVector<Strides> strides_;  // Of each slot.
};

Call map_call(Elementwise work, const Target& target);

// Copies an array or a number to `shape` elements that lie at `to`, `strides` apart.
Call copy_call(const Operand& from, const Word& to, DType dtype, const Shape& shape,
               const Strides& strides, const Target& target);

// Rounds wider elements at `from`, which lie as the result's do, into the result.
Call narrowing_call(const Word& from, DType dtype, const Operand& result, const Target& target);

// As detail::coalesce, but one axis is always left, since kernels have no empty arrays.
void coalesce_for_kernel(Shape& shape, std::span<Strides> arrays);

inline std::span<const int64_t> on_axes(const Strides& strides, const Shape& shape) {
  return std::span(strides).first(shape.size());
}

}  // namespace tapewind::detail::cuda_backend
