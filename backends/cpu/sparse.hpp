// Products whose left factor is largely zeros, as activations and gradients are after a ReLU or
// dropout. The zeros' terms are skipped, except where they would meet an infinity or a NaN.
#pragma once

#include "backends/cpu/matrix.hpp"

namespace tapewind::detail::cpu_backend {

// Judged from the sizes and a sample of a.
template <class T>
bool repays_skipping_zeros(const Multiplication<T>& product);

// As `multiply_here`, for a product that repays it.
template <class T>
void multiply_skipping_zeros(const Multiplication<T>& product, Consumer<T>* consumer);

}  // namespace tapewind::detail::cpu_backend
