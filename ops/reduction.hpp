#pragma once

#include "ops/common.hpp"

namespace tapewind::detail {

// Undoes broadcasting: sums x over the axes along which `shape` was stretched to make it.
Tensor sum_to(const Tensor& x, const Shape& shape);

}  // namespace tapewind::detail
