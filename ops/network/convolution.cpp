#include "tapewind/ops/convolution.hpp"

#include <algorithm>

#include "ops/common/precision.hpp"
#include "ops/network/windows.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// Finds one of images, filters and responses from the other two. The three are tied by one sum that
// is linear in each, so an input's gradient is found likewise, with the result's gradient in the
// result's place. Factors that were widened from 16 bits lose nothing in TF32.
Tensor convolve(const char* op, Convolution kind, const Tensor& first, const Tensor& second,
                const Shape& shape, bool were_halves) {
  const Value& a = value_of(op, first);
  const Value& b = value_of(op, second);
  kind.allows_tf32 = were_halves || allows_tf32(a);
  ValueRef result = a.numel() == 0 || b.numel() == 0
                        ? filled(shape, 0, a.dtype, a.device)
                        : compute({kind, compute_type(a.dtype)}, {contiguous(a), contiguous(b)},
                                  shape, a.dtype, a.device);
  const auto rule = [op, kind, were_halves](Backward& step) {
    const auto role_of = [&](std::size_t input) {
      return static_cast<Convolution::Role>(input < kind.result ? input : input + 1);
    };
    for (const std::size_t input : {0U, 1U}) {
      if (!step.needs(input)) continue;
      std::array known{step.input(1 - input), step.grad()};
      if (role_of(1 - input) > kind.result) std::swap(known[0], known[1]);
      step.give(input, convolve(op, {role_of(input), kind.down, kind.across}, known[0], known[1],
                                step.input_shape(input), were_halves));
    }
  };
  return record(op, std::move(result),
                {kept(first, has_edge(second)), kept(second, has_edge(first))}, rule);
}

// The weight with four axes, like the images.
Tensor checked_filters(const Images& images, const Tensor& weight, int64_t groups) {
  const char* op = images.op;
  const Value& value = value_of(op, weight);
  const std::size_t rank = 2 + static_cast<std::size_t>(images.kind);
  if (value.rank() != rank || value.numel() == 0) {
    fail("{}: weight is {}, but must have {} axes, none of them empty", op, value.shape(), rank);
  }
  require_alike(op, "x", value_of(op, images.all), "weight", value);
  if (groups < 1 || value.shape()[0] % groups != 0) {
    fail("{}: groups is {}, but must divide the first size of weight, which is {}", op, groups,
         value.shape());
  }
  return rank == 4 ? weight : unsqueeze(weight, 2);
}

void require_channels(const Images& images, const Tensor& weight, int64_t channels) {
  if (images.all.size(1) == channels) return;
  fail("{}: x is {} but weight is {}; x must have {} channels", images.op, images.given,
       weight.shape(), channels);
}

// The result of a convolution, plus a bias for each of its channels if there is one.
Tensor with_bias(const char* op, Convolution kind, const Tensor& first, const Tensor& second,
                 const Shape& shape, const Tensor& bias) {
  if (!bias.defined()) return convolve(op, kind, first, second, shape, false);
  const int64_t channels = shape[1];
  if (bias.shape() != Shape{channels}) {
    fail("{}: bias is {}, but must be [{}], one per channel", op, bias.shape(), channels);
  }
  const Value& factor = value_of(op, first);
  require_alike(op, "bias", value_of(op, bias), "x", factor);
  const auto steps = [&](const Tensor& a, const Tensor& b, const Tensor& shift) {
    return convolve(op, kind, a, b, shape, a.dtype() != factor.dtype) +
           reshape(shift, {channels, 1, 1});
  };
  // Autocast asks for the speed of 16-bit tensor cores, whose sums are rounded before the bias.
  if (is_half(autocast_type) && factor.buffer->backend().has_tensor_cores()) {
    return steps(first, second, bias);
  }
  return in_float32(factor.dtype, steps, first, second, bias);
}

Tensor responses_of(const Images& images, const Tensor& weight, const Tensor& bias,
                    const ConvOptions& options) {
  const Tensor filters = checked_filters(images, weight, options.groups);
  require_channels(images, weight, filters.size(1) * options.groups);
  const Windows windows(images.op, {filters.size(2), filters.size(3)}, options.stride,
                        options.padding, options.dilation);
  const Pair count = windows.count_on(images);
  return images.restored(
      with_bias(images.op, {Convolution::y, windows.down, windows.across}, images.all, filters,
                {images.all.size(0), filters.size(0), count.height, count.width}, bias));
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  if (autocast_narrows(x, weight, bias)) {
    return conv2d(narrowed(x), narrowed(weight), narrowed(bias), options);
  }
  return responses_of({"conv2d", x, Images::Kind::pictures}, weight, bias, options);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv1dOptions& options) {
  if (autocast_narrows(x, weight, bias)) {
    return conv1d(narrowed(x), narrowed(weight), narrowed(bias), options);
  }
  return responses_of(
      {"conv1d", x, Images::Kind::signals}, weight, bias,
      {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups});
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  if (autocast_narrows(x, weight, bias)) {
    return conv_transpose2d(narrowed(x), narrowed(weight), narrowed(bias), options);
  }
  constexpr const char* name = "conv_transpose2d";
  const Images responses(name, x, Images::Kind::pictures);
  const Tensor filters = checked_filters(responses, weight, options.groups);
  require_channels(responses, weight, filters.size(0));
  const Windows windows(name, {filters.size(2), filters.size(3)}, options.stride, options.padding,
                        options.dilation);
  const auto length = [&](int64_t axis, Sliding sliding, int64_t extra) {
    if (extra < 0 || extra >= std::max(sliding.stride, sliding.dilation)) {
      fail("{}: output_padding is {}, but must be from 0 to below the stride or the dilation", name,
           extra);
    }
    // Past this, the result's size could overflow before its shape is checked.
    if (responses.all.size(axis) > (int64_t{1} << 60) / sliding.stride) {
      fail("{}: x is {}, and with a stride of {} the result has too many elements to address", name,
           x.shape(), sliding.stride);
    }
    const int64_t last = sliding.position(responses.all.size(axis) - 1, filters.size(axis) - 1);
    const int64_t size = last + 1 - sliding.padding + extra;
    if (size < 1)
      fail("{}: x is {}, and a padding of {} leaves nothing", name, x.shape(), sliding.padding);
    return size;
  };
  const Shape shape{responses.all.size(0), filters.size(1) * options.groups,
                    length(2, windows.down, options.output_padding.height),
                    length(3, windows.across, options.output_padding.width)};
  return responses.restored(with_bias(name, {Convolution::x, windows.down, windows.across}, filters,
                                      responses.all, shape, bias));
}

}  // namespace tapewind
