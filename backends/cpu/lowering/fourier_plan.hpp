// The complex Fourier transform of one length, as calls of the kernel.
#pragma once

#include <complex>
#include <vector>

#include "backends/cpu/kernels/table.hpp"

namespace tapewind::detail::cpu_backend {

// exp(-2 pi i k / n), exact on the axes.
std::complex<double> root_of_unity(int64_t k, int64_t n);

// Exchanging the parts of a transform's input and of its output turns it the other way.
template <class T>
ComplexMatrix<T> with_parts_swapped(ComplexMatrix<T> z) {
  std::swap(z.real, z.imag);
  return z;
}

// The kernel takes a line in each lane. A long line is therefore folded into a matrix, whose
// columns are transformed and then its rows. A length with a large prime factor becomes a
// convolution of a better length, by Bluestein's method.
template <class T>
class FourierPlan {
 public:
  explicit FourierPlan(int64_t length);

  // The most lines that `forward` takes at once.
  int64_t group() const { return columns_ == 1 ? kernels<T>().lanes : 1; }
  // In the units of parallel_for.
  int64_t work_per_line() const;
  // Lines are dense. `out` may be `in`.
  void forward(ComplexMatrix<const T> in, ComplexMatrix<T> out, int64_t lines, T scale) const;

 private:
  void prepare_fold();
  void prepare_chirp();
  // Of `rows_ * columns_` elements.
  void transform(ComplexMatrix<const T> in, ComplexMatrix<T> out, int64_t lines, T scale) const;

  int64_t length_;
  int64_t rows_, columns_ = 1;
  std::vector<T> column_roots_, row_roots_;
  std::vector<T> twiddles_;  // Between the two steps: the points of each group of columns.
  // For Bluestein's method, each as all its real parts and then the imaginary ones.
  std::vector<T> chirp_, chirp_spectrum_;
};

extern template class FourierPlan<float>;
extern template class FourierPlan<double>;

}  // namespace tapewind::detail::cpu_backend
