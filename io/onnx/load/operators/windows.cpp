// Operators that slide a window over [n, channels, any number of further axes].
#include "io/onnx/load/operators/windows.hpp"

#include <algorithm>

#include "ops/common/precision.hpp"
#include "tapewind/ops/activation.hpp"
#include "tapewind/ops/convolution.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// How windows lie along one axis.
struct Sweep {
  int64_t reach() const { return (window - 1) * dilation + 1; }
  int64_t count_on(int64_t size) const {
    const int64_t room = size + before + after + beyond - reach();
    if (room < 0) fail("a window of {} does not fit in a size of {}", reach(), size);
    return room / stride + 1;
  }
  // The `element`th of each of `count` windows, from an x that is padded.
  Tensor tap(const Tensor& x, int64_t axis, int64_t element, int64_t count) const {
    return slice(x, axis, element * dilation, element * dilation + (count - 1) * stride + 1,
                 stride);
  }
  // The way back, into zeros of `size`.
  Tensor spread(const Tensor& taps, int64_t axis, int64_t element, int64_t size) const {
    Shape shape = taps.shape();
    shape[axis] = size;
    const int64_t first = element * dilation;
    return slice_scatter(zeros(shape, {taps.dtype(), taps.device()}), taps, axis, first,
                         first + (taps.size(axis) - 1) * stride + 1, stride);
  }
  void share_padding(int64_t total, bool has_more_after) {
    before = std::max<int64_t>(has_more_after ? total / 2 : total - total / 2, 0);
    after = total - before;
  }

  int64_t window, stride, dilation, before, after;
  int64_t beyond = 0;  // Further padding, for a last window that sticks out.
};
using Sweeps = std::span<const Sweep>;

std::string_view auto_pad_of(const Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// As the attributes state them.
std::vector<Sweep> stated_sweeps(const Call& call, const Shape& window) {
  const auto list = [&](const char* name, std::size_t count, int64_t least) {
    Integers given = call.has(name) ? call.integers(name) : Integers(count, least);
    require_count(name, given.size(), count);
    for (const int64_t number : given) within(name, number, least, 65535);
    return given;
  };
  const std::size_t rank = within("the number of a window's axes", std::ssize(window), 1);
  const Integers strides = list("strides", rank, 1);
  const Integers dilations = list("dilations", rank, 1);
  const Integers pads = list("pads", 2 * rank, 0);
  std::vector<Sweep> sweeps;
  for (std::size_t i = 0; i < rank; ++i) {
    sweeps.push_back(
        {within("a window", window[i], 1), strides[i], dilations[i], pads[i], pads[rank + i]});
  }
  return sweeps;
}

std::vector<Sweep> sweeps_over(const Call& call, const Tensor& x, const Shape& window) {
  std::vector<Sweep> sweeps = stated_sweeps(call, window);
  require_rank("the input", x, std::ssize(sweeps) + 2, std::ssize(sweeps) + 2);
  const std::string_view padding = auto_pad_of(call);
  int64_t axis = 2;
  for (Sweep& sweep : sweeps) {
    const int64_t size = x.size(axis++);
    if (padding.starts_with("SAME")) {
      const int64_t needed = (size - 1) / sweep.stride * sweep.stride + sweep.reach();
      sweep.share_padding(std::max<int64_t>(needed - size, 0), padding == "SAME_UPPER");
    } else if (call.flag("ceil_mode") && padding == "NOTSET") {
      // Such a window must not begin in the padding.
      const int64_t room = size + sweep.before + sweep.after - sweep.reach();
      const int64_t start = (room + sweep.stride - 1) / sweep.stride * sweep.stride;
      if (start < size + sweep.before) sweep.beyond = std::max<int64_t>(start - room, 0);
    }
  }
  return sweeps;
}

// Moves axis 2 into the batch for `work`, and back.
template <class Work>
Tensor layer_by_layer(const Tensor& x, Work work) {
  const Tensor layers = work(flatten(transpose(x, 1, 2), 0, 1));
  return transpose(reshape(layers, joined({x.size(0), x.size(2)}, part_of(layers.shape(), 1))), 1,
                   2);
}

Tensor plus(const Tensor& total, const Tensor& term) {
  return total.defined() ? total + term : term;
}

Tensor with_channel_bias(const Tensor& x, const Tensor& bias) {
  return bias.defined() ? x + laid_along(bias, 1, x.ndim()) : x;
}

Tensor convolve_by(Sweeps sweeps, Tensor x, const Tensor& weight, const Tensor& bias,
                   int64_t groups) {
  const Sweep& first = sweeps.front();
  if (sweeps.size() > 2) {
    const int64_t count = first.count_on(x.size(2));
    x = padded_along(x, 2, first.before, first.after);
    Tensor total;
    for (int64_t element = 0; element < first.window; ++element) {
      total = plus(
          total, layer_by_layer(first.tap(x, 2, element, count), [&](const Tensor& layers) {
            return convolve_by(sweeps.subspan(1), layers, select(weight, 2, element), {}, groups);
          }));
    }
    return with_channel_bias(total, bias);
  }
  // The ops pad both ends alike.
  const auto shared = [](const Sweep& sweep) { return std::min(sweep.before, sweep.after); };
  int64_t axis = 2;
  for (const Sweep& sweep : sweeps) {
    x = padded_along(x, axis++, sweep.before - shared(sweep), sweep.after - shared(sweep));
  }
  if (sweeps.size() == 1) {
    return conv1d(x, weight, bias, {first.stride, shared(first), first.dilation, groups});
  }
  const Sweep& last = sweeps.back();
  return conv2d(x, weight, bias,
                {{first.stride, last.stride},
                 {shared(first), shared(last)},
                 {first.dilation, last.dilation},
                 groups});
}

// With no padding cut off.
Tensor transpose_by(Sweeps sweeps, const Tensor& x, const Tensor& weight, int64_t groups) {
  const Sweep& first = sweeps.front();
  if (sweeps.size() == 1) {
    const std::array both{Sweep{1, 1, 1, 0, 0}, first};
    return squeeze(transpose_by(both, unsqueeze(x, 2), unsqueeze(weight, 2), groups), 2);
  }
  if (sweeps.size() == 2) {
    return conv_transpose2d(x, weight, {},
                            {.stride = {first.stride, sweeps[1].stride},
                             .dilation = {first.dilation, sweeps[1].dilation},
                             .groups = groups});
  }
  Tensor total;
  for (int64_t element = 0; element < first.window; ++element) {
    const Tensor taps = layer_by_layer(x, [&](const Tensor& layers) {
      return transpose_by(sweeps.subspan(1), layers, select(weight, 2, element), groups);
    });
    total =
        plus(total, first.spread(taps, 2, element, (x.size(2) - 1) * first.stride + first.reach()));
  }
  return total;
}

Tensor run_conv_transpose(Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  require_rank("the input", x, weight.ndim(), weight.ndim());
  std::vector<Sweep> sweeps = stated_sweeps(call, part_of(weight.shape(), 2));
  const Integers extra =
      call.has("output_padding") ? call.integers("output_padding") : Integers(sweeps.size());
  require_count("output_padding", extra.size(), sweeps.size());
  const Shape asked(call.integers("output_shape"));  // Some writers include the first two axes.
  const std::string_view padding = auto_pad_of(call);

  Tensor y = transpose_by(sweeps, x, weight, call.integer("group", 1));
  for (int64_t axis = 2; axis < x.ndim(); ++axis) {
    Sweep& sweep = sweeps[axis - 2];
    const int64_t added = within("output_padding", extra[axis - 2], 0);
    if (!asked.empty() || padding.starts_with("SAME")) {
      const int64_t size = asked.empty() ? x.size(axis) * sweep.stride : asked[axis - x.ndim()];
      sweep.share_padding(y.size(axis) + added - within("a size", size, 1),
                          padding == "SAME_UPPER");
    }
    y = padded_along(y, axis, -sweep.before, added - sweep.after);
  }
  return with_channel_bias(y, call.optional(2));
}

// Each channel by itself, on the samples that were kept from earlier calls and then the new ones.
Tensor run_causal_conv(Call& call) {
  Tensor x = call[0];
  const Tensor weight = call[1];
  require_rank("the input", x, 3, 3);
  const int64_t dilation = within("dilation", call.integer("dilation", 1), 1);
  const int64_t history = within("a window", weight.size(-1), 1) * dilation - dilation;
  const Tensor all = call.has(3) ? cat({call[3], x}, 2) : padded_along(x, 2, history, 0);
  call.give(1, slice(all, 2, x.size(2), to_the_end));
  if (x.numel() == 0) return x;
  const Tensor y = conv1d(widened(all), widened(weight), widened(call.optional(2)),
                          {.dilation = dilation, .groups = x.size(1)});
  return (call.choice("activation", {"none", "silu", "swish"}) == "none" ? y : silu(y))
      .to(x.dtype());
}

Tensor run_col2im(Call& call) {
  Tensor x = call[0];
  const Shape image(call.integers(1));
  const Shape block(call.integers(2));
  require_rank("the input", x, 3, 3);
  require_count("block sizes", block.size(), image.size());
  const std::vector<Sweep> sweeps = stated_sweeps(call, block);
  const int64_t n = x.size(0);
  Shape shape = joined({-1}, block);
  for (std::size_t i = 0; i < sweeps.size(); ++i)
    shape.push_back(sweeps[i].count_on(within("a size", image[i], 1)));
  x = reshape(x, shape);
  // Each turn takes away axis 1, so that of the next windows is in the same place.
  const int64_t axis = std::ssize(sweeps);
  for (std::size_t i = 0; i < sweeps.size(); ++i) {
    const Sweep& sweep = sweeps[i];
    Tensor total;
    for (int64_t element = 0; element < sweep.window; ++element) {
      total = plus(total, sweep.spread(select(x, 1, element), axis, element,
                                       sweep.before + image[i] + sweep.after));
    }
    x = padded_along(total, axis, -sweep.before, -sweep.after);
  }
  return reshape(x, joined({n, -1}, image));
}

std::vector<Sweep> pooling_sweeps(const Call& call) {
  return sweeps_over(call, call[0], call.integers("kernel_shape"));
}

// Axis by axis from the last, `combine` joins each element of the windows to those before it. It
// gets and gives a part for each of `parts`, whose padding is `padding`.
template <class Combine>
Tensors pooled(Sweeps sweeps, Tensors parts, Number padding, Combine combine) {
  for (int64_t axis = parts[0].ndim() - 1; axis >= 2; --axis) {
    const Sweep& sweep = sweeps[axis - 2];
    const int64_t count = sweep.count_on(parts[0].size(axis));
    for (Tensor& part : parts)
      part = padded_along(part, axis, sweep.before, sweep.after + sweep.beyond, padding);
    Tensors so_far;
    for (int64_t element = 0; element < sweep.window; ++element) {
      Tensors taps;
      for (const Tensor& part : parts) taps.push_back(sweep.tap(part, axis, element, count));
      so_far = element == 0 ? taps : combine(so_far, taps);
    }
    parts = so_far;
  }
  return parts;
}

Tensor window_sums(Sweeps sweeps, const Tensor& x) {
  return pooled(sweeps, {x}, 0,
                [](const Tensors& a, const Tensors& b) { return Tensors{a[0] + b[0]}; })[0];
}

// Nothing unless the library's ops take these windows.
std::optional<PoolOptions> plain_options(Sweeps sweeps) {
  const auto is_plain = [](const Sweep& s) {
    return s.dilation == 1 && s.before == s.after + s.beyond && 2 * s.before <= s.window;
  };
  if (sweeps.size() != 2 || !is_plain(sweeps[0]) || !is_plain(sweeps[1])) return {};
  return PoolOptions{{sweeps[0].stride, sweeps[1].stride}, {sweeps[0].before, sweeps[1].before}};
}

// Each element's place in all of x.
Tensor flat_positions(const Tensor& x, bool is_column_major) {
  Axes order = Shape(axes_or_all({}, x.ndim()));
  if (is_column_major) std::reverse(order.begin() + 2, order.end());
  const Tensor all = arange(x.numel(), {DType::float64, x.device()});
  return permute(reshape(all, permute(x, order).shape()), order);
}

Tensor run_max_pool(Call& call) {
  const Tensor x = as_real(call[0]);
  const std::vector<Sweep> sweeps = pooling_sweeps(call);
  if (const std::optional<PoolOptions> options = plain_options(sweeps); options && !call.wants(1)) {
    return max_pool2d(x, {sweeps[0].window, sweeps[1].window}, *options).to(call[0].dtype());
  }
  Tensors parts{x};
  if (call.wants(1)) parts.push_back(flat_positions(x, call.flag("storage_order")));
  parts = pooled(sweeps, parts, -infinity, [](Tensors best, const Tensors& next) {
    const Tensor wins = (next[0] > best[0]) | isnan(next[0]);
    for (std::size_t i = 0; i < best.size(); ++i) best[i] = where(wins, next[i], best[i]);
    return best;
  });
  if (call.wants(1)) call.give(1, clamp_min(parts[1], 0).to(DType::int64));
  return parts[0].to(call[0].dtype());
}

Tensor run_average_pool(Call& call) {
  const Tensor x = call[0];
  std::vector<Sweep> sweeps = pooling_sweeps(call);
  const bool counts_padding = call.flag("count_include_pad");
  const auto is_all_counted = [&](const Sweep& s) {
    return s.beyond == 0 && (counts_padding || s.before == 0);
  };
  if (const std::optional<PoolOptions> options = plain_options(sweeps);
      options && std::all_of(sweeps.begin(), sweeps.end(), is_all_counted)) {
    return avg_pool2d(x, {sweeps[0].window, sweeps[1].window}, *options);
  }
  const Tensor sums = window_sums(sweeps, x.to(compute_type(x.dtype())));
  Shape counted = joined({1, 1}, part_of(x.shape(), 2));
  for (std::size_t i = 0; counts_padding && i < sweeps.size(); ++i) {
    counted[i + 2] += std::exchange(sweeps[i].before, 0) + std::exchange(sweeps[i].after, 0);
  }
  return (sums / window_sums(sweeps, ones(counted, {sums.dtype(), x.device()}))).to(x.dtype());
}

Tensor run_lp_pool(Call& call) {
  const auto p = static_cast<double>(call.integer("p", 2));
  return pow(window_sums(pooling_sweeps(call), pow(abs(call[0]), p)), 1 / p);
}

// It takes no output_shape, since ONNX's releases disagree on what the indices then mean.
Tensor run_max_unpool(Call& call) {
  const Tensor x = call[0];
  Shape shape = part_of(x.shape(), 0, 2);
  for (const Sweep& sweep : stated_sweeps(call, call.integers("kernel_shape"))) {
    shape.push_back((x.size(std::ssize(shape)) - 1) * sweep.stride + sweep.window - sweep.before -
                    sweep.after);
  }
  const Tensor blank = zeros({count_of(shape)}, {x.dtype(), x.device()});
  return reshape(scatter(blank, 0, flatten(call[1]), flatten(x)), shape);
}

Axes spatial_axes(const Tensor& x) {
  require_rank("the input", x, 3);
  return part_of(axes_or_all({}, x.ndim()), 2);
}

Tensor run_global_lp_pool(Call& call) {
  const auto p = static_cast<double>(call.integer("p", 2));
  return norm(call[0], spatial_axes(call[0]), {.p = p, .keepdims = true});
}

constexpr Operator window_table[] = {
    {"Conv", "xx|x", convolution_attributes,
     [](Call& c) { return convolved(c, c[0], c[1], c.optional(2)); }},
    {"ConvTranspose", "xx|x",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     run_conv_transpose},
    {"CausalConvWithState", "xx|xx", "activation dilation", run_causal_conv},
    {"Col2Im", "xhh", "dilations pads strides", run_col2im},
    {"MaxPool", "x", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     run_max_pool},
    {"AveragePool", "x", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     run_average_pool},
    {"LpPool", "x", "auto_pad ceil_mode dilations kernel_shape p pads strides", run_lp_pool},
    {"MaxUnpool", "xx", "kernel_shape pads strides", run_max_unpool},
    {"GlobalAveragePool", "x", "", [](Call& c) { return mean(c[0], spatial_axes(c[0]), true); }},
    {"GlobalMaxPool", "x", "", [](Call& c) { return amax(c[0], spatial_axes(c[0]), true); }},
    {"GlobalLpPool", "x", "p", run_global_lp_pool},
};

}  // namespace

Tensor convolved(const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return convolve_by(sweeps_over(call, x, part_of(weight.shape(), 2)), x, weight, bias,
                     call.integer("group", 1));
}

Operators window_operators() { return window_table; }

}  // namespace tapewind::detail::onnx::loading
