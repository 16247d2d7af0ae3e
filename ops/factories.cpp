#include "tapewind/factories.hpp"

#include <cmath>

#include "ops/factories.hpp"
#include "ops/views.hpp"

namespace tapewind {

using namespace detail;

Tensor detail::make_leaf(ValueRef value, const TensorOptions& options) {
  Tensor leaf = make_tensor(std::move(value));
  leaf.set_requires_grad(options.requires_grad);
  return leaf;
}

void detail::require_representable(const char* op, Number number, DType dtype) {
  if (is_floating(dtype) || (dtype == DType::int64 && number.is_integer())) return;
  double lowest = 0;
  double limit = dtype == DType::boolean ? 2 : 256;
  if (dtype == DType::int32 || dtype == DType::int64) {
    limit = dtype == DType::int32 ? 0x1p31 : 0x1p63;
    lowest = -limit;
  }
  if (number.real() >= lowest && number.real() < limit) return;
  fail("{}: {} does not fit in {}", op, number.real(), dtype);
}

Tensor detail::copy_elements(const void* first, std::size_t count, DType dtype, const Shape& shape,
                             TensorOptions options) {
  const std::optional<Shape> sizes = complete_shape(shape, static_cast<int64_t>(count));
  if (!sizes) fail("tensor: {} values do not fill the shape {}", count, shape);
  const ValueRef given = uploaded(first, *sizes, dtype, options.device);
  return announced("tensor", make_leaf(converted(*given, options.dtype.value_or(dtype)), options));
}

Tensor full(const Shape& shape, Number value, TensorOptions options) {
  const DType dtype = options.dtype.value_or(DType::float32);
  if (dtype != DType::boolean) require_representable("full", value, dtype);
  return announced("full", make_leaf(filled(shape, value, dtype, options.device), options));
}

Tensor scalar(Number value, TensorOptions options) { return full({}, value, options); }
Tensor zeros(const Shape& shape, TensorOptions options) { return full(shape, 0, options); }
Tensor ones(const Shape& shape, TensorOptions options) { return full(shape, 1, options); }
Tensor zeros_like(const Tensor& model) { return zeros(model.shape(), options_of(model)); }
Tensor ones_like(const Tensor& model) { return ones(model.shape(), options_of(model)); }

}  // namespace tapewind
