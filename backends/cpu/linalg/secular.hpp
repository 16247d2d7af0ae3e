// The eigenvalues and eigenvectors of a diagonal matrix plus z z^T.
#pragma once

#include <span>

#include "backends/cpu/linalg/blocks.hpp"

namespace tapewind::detail::cpu_backend::blocked {

// The eigenvalues are the roots of 1 + the sum of z[i]^2 / (pole[i] - x). Each is kept as an offset
// from its nearest pole, since the vectors need its distance from that to full precision.
class SecularEquation {
 public:
  // The poles are d, which ascends strictly, or its squares. No z is 0.
  SecularEquation(std::span<const double> d, std::span<const double> z, bool has_squares,
                  double precision);

  // Root j, or with squares its square root.
  double value(int64_t j) const;
  // Its eigenvector, scaled so that the product with z is -1.
  void vector(int64_t j, double* out) const;

 private:
  struct Root {
    int64_t origin;
    double offset;
  };

  // out[i] = pole i - pole `origin`, for some of the poles.
  void measure_from(int64_t origin, Range poles, double* out) const;
  Root find_root(int64_t j, const double* weights, double precision, double* poles) const;
  void fit_z(std::span<const double> z, Range part);

  std::span<const double> d_;
  int64_t size_;
  bool has_squares_;
  Scratch<Root> roots_;
  Scratch<double> z_;
};

}  // namespace tapewind::detail::cpu_backend::blocked
