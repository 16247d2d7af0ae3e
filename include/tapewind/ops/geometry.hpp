/// Ops on points and vectors, whose coordinates lie along the last axis.
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

/// The cross products of a [..., 3] and b [..., 3], which broadcast.
Tensor cross(const Tensor& a, const Tensor& b);

/// The Euclidean distance from each point of a [..., m, width] to each of b [..., n, width]:
/// [..., m, n]. Both have one floating-point type, and their leading axes broadcast. Equal points
/// are exactly 0 apart, and that distance has no gradient.
Tensor cdist(const Tensor& a, const Tensor& b);

}  // namespace tapewind
