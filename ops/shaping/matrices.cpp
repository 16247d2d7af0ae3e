// Ops on the last two axes. In row-major order, a diagonal is a slice with a long step.
#include <algorithm>

#include "ops/common/common.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

void require_two_axes(const char* op, const Tensor& x) {
  if (value_of(op, x).rank() < 2) fail("{}: x is {}, but needs two axes", op, x.shape());
}

}  // namespace

Tensor Tensor::mT() const {
  require_two_axes("mT", *this);
  return transpose(*this, -2, -1);
}

Tensor diagonal(const Tensor& x) {
  require_two_axes("diagonal", x);
  const int64_t step = x.size(-1) + 1;
  return slice(flatten(x, -2, -1), -1, 0, std::min(x.size(-2), x.size(-1)) * step, step);
}

Tensor diag_embed(const Tensor& x) {
  Shape shape = value_of("diag_embed", x).shape();
  if (shape.empty()) fail("diag_embed: the tensor has no axes");
  const int64_t size = shape.back();
  shape.push_back(size);
  Tensor flat = flatten(zeros(shape, options_of(x)), -2, -1);
  return reshape(slice_scatter(std::move(flat), x, -1, 0, size * size, size + 1), shape);
}

}  // namespace tapewind
