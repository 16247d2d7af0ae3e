/// Sorting. NaN is the greatest, and equal elements keep their order.
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

struct Ranked {
  Tensor values;
  Tensor indices;  ///< int64: where on the axis each value was.
};

/// Both results are shaped like x. Gradients flow through the values.
Ranked sort(const Tensor& x, int64_t axis = -1, bool descending = false);
/// The indices of `sort` alone.
Tensor argsort(const Tensor& x, int64_t axis = -1, bool descending = false);
/// The `k` largest elements of the axis, or the smallest; the most extreme comes first. `k` is from
/// 0 to the size of the axis.
Ranked topk(const Tensor& x, int64_t k, int64_t axis = -1, bool largest = true);

/// Where the elements that are not 0 lie, in row-major order: int64 [their number, x's axes]. It
/// waits for the device to learn that number, as `item` does.
Tensor nonzero(const Tensor& x);

}  // namespace tapewind
