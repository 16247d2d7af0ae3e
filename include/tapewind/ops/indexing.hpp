/// Ops that pick elements by a tensor of int64 or int32 indices. An index outside its axis,
/// negative ones included, is an error: at once on the CPU, at the next wait on a GPU.
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

/// The positions of `axis` that the one-axis `indices` lists. The other axes stay.
Tensor index_select(const Tensor& x, int64_t axis, const Tensor& indices);

/// Shaped like `indices`, which has as many axes as x, and is longer on none but `axis`. For axis 1
/// of a matrix, result[i][j] = x[i][indices[i][j]].
Tensor gather(const Tensor& x, int64_t axis, const Tensor& indices);

/// The rows of `weight` [count, width] that `indices` [...] names: [..., width].
Tensor embedding(const Tensor& indices, const Tensor& weight);

/// The indices' shape, then `classes` int64 elements: 1 at the index, and 0 elsewhere.
Tensor one_hot(const Tensor& indices, int64_t classes);

/// A copy of x with `source`, which is at least as large as `indices`, added where `gather` would
/// read. Repeated indices add up, to the same bits on every run. Of floating-point tensors only.
Tensor scatter_add(const Tensor& x, int64_t axis, const Tensor& indices, const Tensor& source);

/// As `scatter_add`, for any type, but `source` replaces what is there. Of repeated indices the
/// last wins.
Tensor scatter(const Tensor& x, int64_t axis, const Tensor& indices, const Tensor& source);

/// As `scatter_add`, where `index_select` would read; `source` is shaped like its result.
Tensor index_add(const Tensor& x, int64_t axis, const Tensor& indices, const Tensor& source);

}  // namespace tapewind
