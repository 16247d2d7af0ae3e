// Large matrices as products of triangles, and systems with those. Inputs have any strides, and
// results have dense rows.
#pragma once

#include "backends/cpu/linalg/blocks.hpp"

namespace tapewind::detail::cpu_backend::blocked {

// Replaces x [n, columns] by the solution with one triangle of a.
template <class T>
void substitute(Given<T> a, bool is_upper, bool has_unit_diagonal, Matrix<T> x, int64_t n,
                int64_t columns);

template <class T>
void cholesky(Given<T> a, int64_t n, Matrix<T> l);

// Returns the parity.
template <class T>
T lu(Given<T> a, int64_t n, Matrix<T> factors, int* order);

// A b with no data is the identity.
template <class T>
void solve(Factored factored, Given<T> a, const int* order, Given<T> b, int64_t n, int64_t columns,
           Matrix<T> x);

}  // namespace tapewind::detail::cpu_backend::blocked
