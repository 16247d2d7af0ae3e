#include "io/onnx/load/call.hpp"
#include "ops/common/precision.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

template <Tensor (*reduce)(const Tensor&, const Axes&, bool)>
Tensor reduced(Call& call) {
  const Tensor x = call[0];
  const Integers axes = call.integers("axes", 1);
  // Over no axis, each element is still squared, or whatever else comes before and after the sum.
  if (x.ndim() == 0 || (axes.empty() && call.flag("noop_with_empty_axes"))) {
    return reduce(unsqueeze(x, 0), 0, false).to(x.dtype());
  }
  return reduce(x, Shape(axes_or_all(axes, x.ndim())), call.flag("keepdims", true)).to(x.dtype());
}

// Of no elements, it is the other extreme of the type.
template <bool IsMaximum>
Tensor extreme(const Tensor& x, const Axes& axes, bool keepdims) {
  if (x.numel() != 0) return (IsMaximum ? amax : amin)(x, axes, keepdims);
  constexpr int64_t int32_end = int64_t{1} << 31;
  constexpr std::array<Number, 5> least{0, 0, -int32_end, -to_the_end - 1, -infinity};
  constexpr std::array<Number, 5> greatest{1, 255, int32_end - 1, to_the_end, infinity};
  const auto type = std::min(static_cast<std::size_t>(x.dtype()), least.size() - 1);
  return full(sum(x, axes, keepdims).shape(), (IsMaximum ? least : greatest)[type], options_of(x));
}

Tensor mean_of(const Tensor& x, const Axes& axes, bool keepdims) {
  return mean(as_real(x), axes, keepdims);
}

Tensor sum_of_sizes(const Tensor& x, const Axes& axes, bool keepdims) {
  return sum(abs(x), axes, keepdims);
}

Tensor sum_of_squares(const Tensor& x, const Axes& axes, bool keepdims) {
  return sum(x * x, axes, keepdims);
}

Tensor length_of(const Tensor& x, const Axes& axes, bool keepdims) {
  return norm(as_real(x), axes, {.keepdims = keepdims});
}

Tensor log_of_sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return log(sum(as_real(x), axes, keepdims));
}

Tensor log_of_exponentials(const Tensor& x, const Axes& axes, bool keepdims) {
  return x.numel() == 0 ? log_of_sum(x, axes, keepdims) : logsumexp(as_real(x), axes, keepdims);
}

template <Tensor (*find)(const Tensor&, int64_t)>
Tensor position_of(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  const Tensor found =
      call.flag("select_last_index") ? x.size(axis) - 1 - find(flip(x, axis), axis) : find(x, axis);
  return call.flag("keepdims", true) ? unsqueeze(found, axis) : found;
}

template <Tensor (*accumulate)(const Tensor&, int64_t), int identity>
Tensor accumulated(Call& call) {
  Tensor x = call[0];
  const DType dtype = x.dtype();
  const int64_t axis = from_front(call.integer(1), x.ndim());
  if (call.flag("reverse")) x = flip(x, axis);
  if (call.flag("exclusive") && x.size(axis) > 0) x = padded_along(x, axis, 1, -1, identity);
  x = accumulate(x, axis).to(dtype);
  return call.flag("reverse") ? flip(x, axis) : x;
}

// Each turn doubles the stretch that every position has summed.
Tensor running_log_sums(Tensor x, int64_t axis) {
  for (int64_t reach = 1; reach < x.size(axis); reach *= 2) {
    x = logsumexp(stack({x, padded_along(x, axis, reach, -reach, -infinity)}), 0);
  }
  return x;
}

Tensor run_log_cum_sum_exp(Call& call) {
  const Tensor x = call[0];
  return running_log_sums(widened(x), call.axis(x, 0)).to(x.dtype());
}

constexpr std::string_view over_axes = "axes keepdims noop_with_empty_axes";

constexpr Operator reducing_table[] = {
    {"ReduceSum", "x|h", over_axes, reduced<sum>},
    {"ReduceProd", "x|h", over_axes, reduced<prod>},
    {"ReduceMean", "x|h", over_axes, reduced<mean_of>},
    {"ReduceMax", "x|h", over_axes, reduced<extreme<true>>},
    {"ReduceMin", "x|h", over_axes, reduced<extreme<false>>},
    {"ReduceL1", "x|h", over_axes, reduced<sum_of_sizes>},
    {"ReduceL2", "x|h", over_axes, reduced<length_of>},
    {"ReduceSumSquare", "x|h", over_axes, reduced<sum_of_squares>},
    {"ReduceLogSum", "x|h", over_axes, reduced<log_of_sum>},
    {"ReduceLogSumExp", "x|h", over_axes, reduced<log_of_exponentials>},
    {"ArgMax", "x", "axis keepdims select_last_index", position_of<argmax>},
    {"ArgMin", "x", "axis keepdims select_last_index", position_of<argmin>},
    {"CumSum", "xh", "exclusive reverse", accumulated<cumsum, 0>},
    {"CumProd", "xh", "exclusive reverse", accumulated<cumprod, 1>},
    {"LogCumSumExp", "x", "axis", run_log_cum_sum_exp},
};

}  // namespace

Operators reducing_operators() { return reducing_table; }

}  // namespace tapewind::detail::onnx::loading
