// Operators that make a tensor from a shape, from numbers or at random.
#include <algorithm>

#include "io/onnx/load/call.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

Tensor run_shape(Call& call) {
  const Shape shape = call[0].shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = call.integer(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const Shape part = part_of(shape, bound("start", 0), bound("end", rank));
  return tensor(std::span(part.begin(), part.size()), {part.size()});
}

Tensor run_constant_of_shape(Call& call) {
  const Attribute* value = call.node.attribute("value");
  if (value == nullptr) return zeros(call.integers(0), call.options(DType::float32));
  const Datum element{value->tensor, true};
  return expand(reshape(call.placed(element), {}), call.integers(0));
}

Tensor run_range(Call& call) {
  const DType dtype = call.datum(0).tensor.dtype();
  const auto number = [&](std::size_t input) {
    return is_floating(dtype) ? Number(call.real(input)) : call.integer(input);
  };
  return arange(number(0), number(1), number(2), call.options(dtype));
}

Tensor run_eye_like(Call& call) {
  const Tensor x = call[0];
  require_rank("the input", x, 2, 2);
  return eq(positions_along(x, 1) - positions_along(x, 0), call.integer("k"))
      .to(call.dtype("dtype", x.dtype()));
}

Tensor drawn(Call& call, Tensor (*draw)(const Shape&, TensorOptions)) {
  if (call.has(0)) return draw(call[0].shape(), call.options(call.dtype("dtype", call[0].dtype())));
  return draw(call.integers("shape"), call.options(call.dtype("dtype", DType::float32)));
}

Tensor run_random_normal(Call& call) {
  return drawn(call, randn) * call.real("scale", 1) + call.real("mean", 0);
}

Tensor run_random_uniform(Call& call) {
  const double low = call.real("low", 0);
  return drawn(call, rand) * (call.real("high", 1) - low) + low;
}

Tensor run_dropout(Call& call) {
  Tensor x = call[0];
  const double ratio = call.integer(2) != 0 ? call.real(1, 0.5) : 0;
  if (ratio == 0 && !call.wants(1)) return x;
  const Tensor factors = dropout(ones_like(x), ratio);
  call.give(1, factors > 0);
  return x * factors;
}

constexpr Operator source_table[] = {
    {"Shape", "x", "start end", run_shape, Site::host},
    {"Size", "x", "", [](Call& c) { return scalar(c[0].numel(), {DType::int64}); }, Site::host},
    {"ConstantOfShape", "h", "value", run_constant_of_shape, Site::if_read},
    {"Range", "hhh", "stash_type", run_range, Site::if_read},
    {"EyeLike", "x", "dtype k", run_eye_like},
    {"RandomNormal", "", "dtype mean scale seed shape", run_random_normal, Site::device},
    {"RandomNormalLike", "x", "dtype mean scale seed", run_random_normal, Site::device},
    {"RandomUniform", "", "dtype low high seed shape", run_random_uniform, Site::device},
    {"RandomUniformLike", "x", "dtype low high seed", run_random_uniform, Site::device},
    {"Dropout", "x|hh", "ratio seed", run_dropout, Site::device, 7},
};

}  // namespace

Operators source_operators() { return source_table; }

}  // namespace tapewind::detail::onnx::loading
