// Quantized models run in floating point, with the same rounding. An int8 is held in an int32.
#include "io/onnx/load/operators/windows.hpp"
#include "tapewind/ops/linalg.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// A scale or a zero point, which is one for all of x, for each position of an axis, or for blocks
// of those.
Tensor spread_over(const Call& call, const Tensor& given, const Tensor& x) {
  if (given.numel() == 1) return reshape(given, {});
  const int64_t axis = call.axis(x, 1);
  const int64_t block = call.integer("block_size");
  if (block == 0) return laid_along(given, axis, x.ndim());
  return slice(repeat_interleave(given, block, axis), axis, 0, x.size(axis));
}

// `steps` is what stands for the numbers, before it is rounded and shifted.
Tensor quantized(const Tensor& steps, const Tensor& zero) {
  const int64_t least = zero.dtype() == DType::uint8 ? 0 : -128;
  return clamp(round(steps) + zero, least, least + 255).to(zero.dtype());
}

Tensor run_quantize(Call& call) {
  const Tensor x = call[0];
  const Tensor scale = spread_over(call, call[1], x);
  const Tensor zero =
      call.has(2) ? spread_over(call, call[2], x) : scalar(0, call.options(DType::uint8));
  return quantized(x.to(scale.dtype()) / scale, zero);
}

Tensor run_dequantize(Call& call) {
  Tensor x = call[0].to(DType::int32);
  if (call.has(2)) x = x - spread_over(call, call[2], x).to(DType::int32);
  const DType dtype = call.dtype("output_dtype", call[1].dtype());
  return (x.to(compute_type(dtype)) * spread_over(call, call[1], x)).to(dtype);
}

Tensor run_dynamic_quantize(Call& call) {
  const Tensor x = call[0];
  const Tensor low = clamp_max(min(x), 0);
  const Tensor range = clamp_min(max(x), 0) - low;
  const Tensor scale = where(eq(range, 0), 1, range / 255);
  const Tensor zero = round(clamp(-low / scale, 0, 255)).to(DType::uint8);
  call.give(1, scale);
  call.give(2, zero);
  return quantized(x / scale, zero);
}

// The scale or zero point at `input`, for a tensor that has one of them along `axis`.
Tensor per_position(const Call& call, std::size_t input, int64_t axis) {
  const Tensor given = as_real(call[input]).to(DType::float64);
  if (given.numel() == 1) return reshape(given, {});
  return given.ndim() == 1 ? laid_along(given, 0, -axis) : given;
}

// In float64, whose sums of such products are exact. The axis counts from the end.
Tensor less_zero_point(const Call& call, std::size_t input, std::size_t zero, int64_t axis) {
  const Tensor x = as_real(call[input]);
  return call.has(zero) ? x - per_position(call, zero, axis) : x;
}

Tensor run_matmul_integer(Call& call) {
  return matmul(less_zero_point(call, 0, 2, -2), less_zero_point(call, 1, 3, -1)).to(DType::int32);
}

Tensor run_conv_integer(Call& call) {
  const Tensor filters = less_zero_point(call, 1, 3, -call[1].ndim());
  return convolved(call, less_zero_point(call, 0, 2, -1), filters, {}).to(DType::int32);
}

Tensor run_quantized_matmul(Call& call) {
  const Tensor sums = matmul(less_zero_point(call, 0, 2, -2), less_zero_point(call, 3, 5, -1));
  const Tensor scale =
      per_position(call, 1, -2) * per_position(call, 4, -1) / per_position(call, 6, -1);
  return quantized(sums * scale, call[7]);
}

Tensor run_quantized_conv(Call& call) {
  const int64_t rank = call[3].ndim();
  const Tensor sums =
      convolved(call, less_zero_point(call, 0, 2, -1), less_zero_point(call, 3, 5, -rank),
                call.has(8) ? as_real(call[8]) : Tensor());
  const Tensor scale =
      per_position(call, 1, -1) * per_position(call, 4, 1 - rank) / per_position(call, 6, -1);
  return quantized(sums * scale, call[7]);
}

// Scales are `s`, since training must leave them alone.
constexpr Operator quantizing_table[] = {
    {"QuantizeLinear", "xs|x", "axis block_size output_dtype saturate", run_quantize},
    {"DequantizeLinear", "xs|x", "axis block_size output_dtype", run_dequantize},
    {"DynamicQuantizeLinear", "x", "", run_dynamic_quantize},
    {"MatMulInteger", "xx|xx", "", run_matmul_integer},
    {"ConvInteger", "xx|xx", convolution_attributes, run_conv_integer},
    {"QLinearMatMul", "xsxxsxsx", "", run_quantized_matmul},
    {"QLinearConv", "xsxxsxsx|x", convolution_attributes, run_quantized_conv},
};

}  // namespace

Operators quantizing_operators() { return quantizing_table; }

}  // namespace tapewind::detail::onnx::loading
