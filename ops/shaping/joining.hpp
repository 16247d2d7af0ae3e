#pragma once

#include <span>

#include "ops/shaping/views.hpp"

namespace tapewind::detail {

// `cat`, for a caller whose parts are not in a std::vector.
Tensor concatenate(const char* op, std::span<const Tensor> parts, int64_t axis);

// `slice_scatter`, for a caller that drops x or gives it the result as its value. The old value is
// written over, if only x's variable holds it.
Tensor with_slice_replaced(const Tensor& x, const Tensor& part, const SliceBounds& slice);

// `base` with `part` added over a window; an undefined base is zeros of `shape`. If the caller
// hands over the only handle to base, this costs no more than the size of part.
Tensor add_to_window(Tensor base, const Shape& shape, const Tensor& part,
                     const MovingWindow& moving);

}  // namespace tapewind::detail
