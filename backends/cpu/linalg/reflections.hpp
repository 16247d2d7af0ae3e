// Householder's reflections, which are applied a block at a time.
#pragma once

#include "backends/cpu/linalg/blocks.hpp"

namespace tapewind::detail::cpu_backend::blocked {

// An orthogonal matrix, as the product of reflections 0, 1, ... of vectors of one length.
// Reflection k leaves the elements before k + offset alone.
template <class T>
class Reflections {
 public:
  Reflections(int64_t count, int64_t length, int64_t offset = 0);

  // Makes reflection k the one that takes x, which starts at element k + offset, to a multiple of
  // that axis. Returns the multiple. If the rest of x is no longer than `noise`, it counts as 0.
  T make(int64_t k, const T* x, double noise = 0);
  // It is I - tau v v^T. The vector starts at element k + offset too.
  const T* vector(int64_t k) const { return vectors_[k] + k + offset_; }
  T tau(int64_t k) const { return taus_.data()[k]; }

  // Makes all of them from the QR of the columns that are x's rows, and leaves r's in their place.
  void triangularise(Matrix<T> x, int64_t rows);

  // Multiplies each row of x by the matrix, as if it were a column.
  void apply(Matrix<T> x, int64_t rows) const;
  // The matrix's first columns, one for each reflection, as rows.
  void expand(const Sheet<T>& q) const;

 private:
  enum class Order : bool { ascending, descending };

  void triangularise_panel(Matrix<T> x, Range panel);
  void apply_block(Range block, Order order, Matrix<T> x, int64_t rows) const;
  int64_t block_size() const { return length_ > 512 ? 96 : 32; }

  int64_t count_;
  int64_t length_;
  int64_t offset_;
  Sheet<T> vectors_;
  Scratch<T> taus_;
};

}  // namespace tapewind::detail::cpu_backend::blocked
