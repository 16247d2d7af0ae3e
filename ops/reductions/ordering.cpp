#include "tapewind/ops/ordering.hpp"

#include <optional>

#include "ops/common/common.hpp"
#include "ops/reductions/reduction.hpp"
#include "ops/shaping/views.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/indexing.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// With a `count`, only the first so many.
Tensor sorting_order(const char* op, const Tensor& x, int64_t axis, bool descending,
                     std::optional<int64_t> count = {}) {
  const Value& value = value_of(op, x);
  const std::size_t along = axis_index(op, axis, value.shape());
  if (value.rank() == 0) return zeros({}, {DType::int64, value.device});
  const std::size_t last = value.rank() - 1;
  const ValueRef lines = contiguous(*transposed(value, along, last));
  Shape shape = lines->shape();
  shape.back() = count.value_or(shape.back());
  const ValueRef order = compute({Sort{descending}, compute_type(value.dtype)}, {lines}, shape,
                                 DType::int64, value.device);
  return announced(op, make_tensor(transposed(*order, along, last)), {x});
}

Ranked ranked_by(const Tensor& x, int64_t axis, const Tensor& order) {
  return {x.ndim() == 0 ? reshape(x, {}) : gather(x, axis, order), order};
}

}  // namespace

Tensor argsort(const Tensor& x, int64_t axis, bool descending) {
  return sorting_order("argsort", x, axis, descending);
}

Ranked sort(const Tensor& x, int64_t axis, bool descending) {
  return ranked_by(x, axis, sorting_order("sort", x, axis, descending));
}

Ranked topk(const Tensor& x, int64_t k, int64_t axis, bool largest) {
  const Shape& shape = value_of("topk", x).shape();
  if (shape.empty()) fail("topk: x has no axes");
  const int64_t length = shape[axis_index("topk", axis, shape)];
  if (k < 0 || k > length) fail("topk: k is {}, but axis {} of {} has {}", k, axis, shape, length);
  return ranked_by(x, axis, sorting_order("topk", x, axis, largest, k));
}

Tensor nonzero(const Tensor& x) {
  const Value& value = value_of("nonzero", x);
  const auto count = count_nonzero(x, Axes()).item<int64_t>();
  const Shape shape{count, static_cast<int64_t>(value.rank())};
  return announced("nonzero",
                   make_tensor(compute({Nonzero{}, DType::int64}, {contiguous(value)}, shape,
                                       DType::int64, value.device)),
                   {x});
}

}  // namespace tapewind
