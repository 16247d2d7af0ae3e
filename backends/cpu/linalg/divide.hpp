// The spectrum of a tridiagonal or bidiagonal matrix, by divide and conquer. The values replace the
// diagonal d, in no order, and their vectors are rows. e is the diagonal above, and is balanced.
#pragma once

#include "backends/cpu/linalg/blocks.hpp"

namespace tapewind::detail::cpu_backend::blocked {

template <class T>
void diagonalise_symmetric(double* d, const double* e, int64_t n, const Sheet<T>& vectors);

template <class T>
void diagonalise_bidiagonal(double* d, const double* e, int64_t n, const Sheet<T>& left,
                            const Sheet<T>& right);

}  // namespace tapewind::detail::cpu_backend::blocked
