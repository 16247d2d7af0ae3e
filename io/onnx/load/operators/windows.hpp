#pragma once

#include "io/onnx/load/call.hpp"

namespace tapewind::detail::onnx::loading {

inline constexpr std::string_view convolution_attributes =
    "auto_pad dilations group kernel_shape pads strides";

// By the node's attributes. The bias may be undefined.
Tensor convolved(const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace tapewind::detail::onnx::loading
