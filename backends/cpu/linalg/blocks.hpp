// What the factorisations of large matrices are written with. They keep their vectors as rows, and
// leave most of their arithmetic to products.
#pragma once

#include <algorithm>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/gemm.hpp"

namespace tapewind::detail::cpu_backend::blocked {

// For parameters that take their type from the others.
template <class T>
using Given = Matrix<const std::type_identity_t<T>>;

// Working space. Its rows start at cache lines, and are never a power of two apart.
template <class T>
class Sheet {
 public:
  Sheet(int64_t rows, int64_t columns)
      : rows_(rows), pitch_((ceil_div(columns, line) | 1) * line), memory_(rows * pitch_) {}

  T* operator[](int64_t row) const { return memory_.data() + row * pitch_; }
  Matrix<T> from(int64_t row, int64_t column) const { return {(*this)[row] + column, pitch_, 1}; }
  Matrix<T> all() const { return from(0, 0); }

  void clear() const { std::fill_n(memory_.data(), rows_ * pitch_, T{0}); }
  // With ones on the diagonal.
  void set_to_identity() const {
    clear();
    for (int64_t i = 0; i < rows_; ++i) (*this)[i][i] = 1;
  }

 private:
  static constexpr int64_t line = 64 / sizeof(T);

  int64_t rows_;
  int64_t pitch_;
  Scratch<T> memory_;
};

// Where a recursion cuts: near the middle, at a multiple of the rows that the kernels take.
constexpr int64_t first_half(int64_t size, int64_t granule = 16) {
  return round_up(size / 2, granule);
}

// c = a b, where c is [m, n].
template <class T>
void set_product(Matrix<T> c, Given<T> a, Given<T> b, int64_t m, int64_t n, int64_t k) {
  if (m == 0 || n == 0) return;
  if (k != 0) return multiply(Gemm<T>{m, n, k, a, b, c});
  for (int64_t row = 0; row < m; ++row) std::fill_n(c.at(row, 0), n, T{0});
}

template <class T>
void subtract_product(Matrix<T> c, Given<T> a, Given<T> b, int64_t m, int64_t n, int64_t k) {
  if (m != 0 && n != 0 && k != 0) multiply(Gemm<T>{m, n, k, a, b, c, -1, c});
}

// The same for c's upper triangle, and whole blocks of 16 on its diagonal.
template <class T>
void subtract_upper_product(Matrix<T> c, Given<T> a, Given<T> b, int64_t n, int64_t k) {
  if (n <= 96) return subtract_product(c, a, b, n, n, k);
  const int64_t half = first_half(n);
  subtract_upper_product(c, a, b, half, k);
  subtract_product(c.from(0, half), a, b.from(0, half), half, n - half, k);
  subtract_upper_product(c.from(half, half), a.from(half, 0), b.from(0, half), n - half, k);
}

// out[i] = row i of x, times the vector.
template <class T>
void dot_rows(Given<T> x, int64_t rows, int64_t columns, const std::type_identity_t<T>* vector,
              T* out) {
  if (columns == 0) return void(std::fill_n(out, rows, T{0}));
  if (rows == 0) return;
  parallel_for(rows, 16, rows * columns, [&](Range part) {
    kernels<T>().dot_rows(x.at(part.begin, 0), x.row_stride, part.size(), columns, vector,
                          out + part.begin);
  });
}

template <class T>
T dot(const T* x, const T* y, int64_t length) {
  T sum = 0;
  dot_rows<T>({x, 0, 1}, 1, length, y, &sum);
  return sum;
}

// out += scale * the sum of weights[i] * row i.
template <class T>
void add_rows(Given<T> x, int64_t rows, int64_t columns, const std::type_identity_t<T>* weights,
              std::type_identity_t<T> scale, T* out) {
  parallel_for(columns, 64, rows * columns, [&](Range part) {
    kernels<T>().factors.add_rows(x.from(0, part.begin), rows, part.size(), weights, scale,
                                  out + part.begin);
  });
}

// From and to any strides.
template <class T>
void assign(Matrix<T> to, Given<T> from, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  parallel_for(rows, 16, rows * columns, [&](Range part) {
    copy<T>(from.from(part.begin, 0), to.from(part.begin, 0), part.size(), columns);
  });
}

}  // namespace tapewind::detail::cpu_backend::blocked
