/// Factorisations and linear systems, with derivatives of any order. Matrices are
/// [..., rows, columns], in float32 or float64, and their leading axes broadcast.
///
/// `b` is [..., n, k]. It may also be a vector [n], or one vector for each matrix, shaped like `a`
/// without its last axis; the result is then vectors too.
///
/// A matrix that must be regular or positive definite, and is not, is an error like an index out of
/// range: at once on the CPU, at the next wait on a GPU, with updates held back in between.
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind::linalg {

/// The lower triangular l with l lᵀ = a. Only a's lower triangle is read, and its gradient is
/// symmetric.
Tensor cholesky(const Tensor& a);
/// `solve(a, b)`, given `cholesky(a)`. Only the lower triangle is read, and gets a gradient.
Tensor cholesky_solve(const Tensor& b, const Tensor& lower);

/// The x with a x = b, for a square a.
Tensor solve(const Tensor& a, const Tensor& b);

struct TriangularOptions {
  bool upper = false;  ///< Which triangle is read.
};
Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options = {});

/// The shortest x that minimises |a x - b|, for an a of any shape and rank, which is judged as by
/// `pinv`.
Tensor lstsq(const Tensor& a, const Tensor& b);

Tensor inv(const Tensor& a);
/// The pseudo-inverse. Singular values count as 0 up to the greatest, times the type's epsilon,
/// times the longer side.
Tensor pinv(const Tensor& a);

/// Its gradient holds at singular matrices too.
Tensor det(const Tensor& a);

struct Slogdet {
  Tensor sign;       ///< -1, 0 or 1, with no gradient.
  Tensor logabsdet;  ///< -inf for a singular matrix.
};
Slogdet slogdet(const Tensor& a);

/// NaN if a column's magnitudes sum to more than 2⁴⁸.
Tensor matrix_exp(const Tensor& a);

struct Eigh {
  Tensor values;   ///< [..., n], ascending.
  Tensor vectors;  ///< As columns, each with its largest element positive.
};
/// Of a symmetric matrix, which is read as by `cholesky`. Where values are equal, the gradient
/// through `vectors` is not finite.
Eigh eigh(const Tensor& a);

struct Qr {
  Tensor q;  ///< [..., rows, k], where k is the lesser of rows and columns.
  Tensor r;  ///< [..., k, columns], upper triangular. Its diagonal may be negative.
};
/// The gradient needs the first k columns to be independent.
Qr qr(const Tensor& a);

struct Svd {
  Tensor u;   ///< [..., rows, k], where k is the lesser of rows and columns.
  Tensor s;   ///< [..., k], descending.
  Tensor vh;  ///< [..., k, columns]
};
/// a = u diag(s) vh. Each row of vh has its largest element positive, or if a is wide, each column
/// of u. Where values are equal, or one is 0 and a is not square, the gradient through u and vh is
/// not finite.
Svd svd(const Tensor& a);

}  // namespace tapewind::linalg
