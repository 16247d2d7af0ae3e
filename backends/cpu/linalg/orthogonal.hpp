// The factorisations of large matrices that have orthogonal factors. Their results are contiguous,
// and as operation.hpp has them.
#pragma once

#include "backends/cpu/linalg/blocks.hpp"

namespace tapewind::detail::cpu_backend::blocked {

template <class T>
void qr(Given<T> a, int64_t m, int64_t n, T* q, T* r);

template <class T>
void eigh(Given<T> a, int64_t n, T* values, T* vectors);

template <class T>
void svd(Given<T> a, int64_t m, int64_t n, T* values, T* right, T* left);

}  // namespace tapewind::detail::cpu_backend::blocked
