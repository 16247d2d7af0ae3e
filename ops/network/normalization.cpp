#include "tapewind/ops/normalization.hpp"

#include <algorithm>
#include <limits>

#include "ops/common/common.hpp"
#include "ops/common/draws.hpp"
#include "ops/common/precision.hpp"
#include "ops/common/update.hpp"
#include "ops/network/standardise.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

void check_companion(const char* op, const char* name, const Tensor& companion, const Tensor& x,
                     const Shape& shape) {
  if (!companion.defined()) return;
  if (companion.shape() != shape) {
    fail("{}: x is {}, so {} must be {}, not {}", op, x.shape(), name, shape, companion.shape());
  }
  const bool compute_alike = compute_type(companion.dtype()) == compute_type(x.dtype());
  (compute_alike ? require_same_device : require_alike)(op, name, value_of(op, companion), "x",
                                                        value_of(op, x));
}

// The size of axis 1.
int64_t channels_of(const char* op, const Tensor& x) {
  if (x.ndim() < 2) fail("{}: x is {}, but must be [n, channels, ...]", op, x.shape());
  return x.size(1);
}

void check_input_and_eps(const char* op, const Tensor& x, double eps) {
  require_floating(op, "x", value_of(op, x));
  if (!(eps >= 0)) fail("{}: eps is {}, but must not be negative", op, eps);
}

Axes trailing_axes(const char* op, const Tensor& x, const Shape& normalized) {
  const Shape shape = x.shape();
  if (normalized.empty() || normalized.size() > shape.size() ||
      !std::equal(normalized.begin(), normalized.end(), shape.end() - normalized.size())) {
    fail("{}: x is {}, but must end in {}, which needs an axis or more", op, shape, normalized);
  }
  Axes axes;
  for (auto axis = -std::ssize(normalized); axis < 0; ++axis) axes.push_back(axis);
  return axes;
}

// A channel whose new variance is not finite keeps both of its statistics.
void follow_statistics(const Tensor& running_mean, const Tensor& running_var,
                       const Standardised& batch, double momentum, double correction) {
  if (!running_mean.defined() && !running_var.defined()) return;
  const Formula& blend = formula(
      [](Term mean, Term var, Term centre, Term variance, Term share, Term factor, Term greatest) {
        const Term new_mean = (1 - share) * mean + share * centre;
        const Term new_var = (1 - share) * var + share * (variance * factor);
        const Term is_sound = new_var <= greatest;
        return std::array{commit(where(is_sound, new_mean, mean), mean),
                          commit(where(is_sound, new_var, var), var)};
      });
  const Tensor means = running_mean.defined() ? running_mean : zeros_like(running_var);
  const Tensor variances = running_var.defined() ? running_var : zeros_like(running_mean);
  const auto list = [&](const Tensor& statistic) { return reshape(statistic, means.shape()); };
  update(blend, means.dtype(), {&means, &variances},
         {input_of(list(batch.mean)), input_of(list(batch.variance)), momentum, correction,
          FloatFormat(variances.dtype()).greatest()});
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized, const Tensor& weight,
                  const Tensor& bias, double eps) {
  constexpr const char* name = "layer_norm";
  check_input_and_eps(name, x, eps);
  const Axes axes = trailing_axes(name, x, normalized);
  check_companion(name, "weight", weight, x, normalized);
  check_companion(name, "bias", bias, x, normalized);
  return standardise_rows(name, x, weight, bias, {axes, eps});
}

Tensor rms_norm(const Tensor& x, const Shape& normalized, const Tensor& weight,
                std::optional<double> eps) {
  constexpr const char* name = "rms_norm";
  check_input_and_eps(name, x, eps.value_or(0));
  const Axes axes = trailing_axes(name, x, normalized);
  check_companion(name, "weight", weight, x, normalized);
  const double precision = x.dtype() == DType::float64 ? std::numeric_limits<double>::epsilon()
                                                       : std::numeric_limits<float>::epsilon();
  return standardise_rows(name, x, weight, {}, {axes, eps.value_or(precision), false});
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  constexpr const char* name = "group_norm";
  check_input_and_eps(name, x, eps);
  const int64_t channels = channels_of(name, x);
  if (groups < 1 || channels % groups != 0) {
    fail("{}: x is {}, whose channels do not form {} equal groups", name, x.shape(), groups);
  }
  check_companion(name, "weight", weight, x, {channels});
  check_companion(name, "bias", bias, x, {channels});
  const int64_t members = channels / groups;
  const Tensor grouped = reshape(x, {x.size(0), groups, members, split_at(x.shape(), 1).inner});
  const Tensor scale = weight.defined() ? reshape(weight, {groups, members, 1}) : Tensor();
  const Tensor shift = bias.defined() ? reshape(bias, {groups, members, 1}) : Tensor();
  return reshape(standardise(name, grouped, scale, shift, {{2, 3}, eps}).result, x.shape());
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  constexpr const char* name = "batch_norm";
  check_input_and_eps(name, x, options.eps);
  const Shape channels{channels_of(name, x)};
  check_companion(name, "running_mean", running_mean, x, channels);
  check_companion(name, "running_var", running_var, x, channels);
  check_companion(name, "weight", weight, x, channels);
  check_companion(name, "bias", bias, x, channels);
  // All of a traced function's inputs are on the tape, in case they will need gradients.
  if ((has_edge(running_mean) || has_edge(running_var)) && current_staging == nullptr) {
    fail("{}: the running statistics must not require a gradient", name);
  }
  Axes axes{0};
  Shape column = channels;
  for (int64_t axis = 2; axis < x.ndim(); ++axis) {
    axes.push_back(axis);
    column.push_back(1);
  }
  const auto per_channel = [&](const Tensor& list) {
    return list.defined() ? reshape(list, column) : Tensor();
  };

  if (!options.training) {
    if (!running_mean.defined() || !running_var.defined()) {
      fail("{}: outside training, neither running_mean nor running_var may be undefined", name);
    }
    const auto wide = [&](const Tensor& list) { return per_channel(widened(list)); };
    const Tensor scale = rsqrt(wide(running_var.detach()) + options.eps);
    return rescaled(name, x, wide(running_mean.detach()),
                    weight.defined() ? scale * wide(weight) : scale, wide(bias));
  }
  if (!(options.momentum >= 0 && options.momentum <= 1)) {
    fail("{}: momentum is {}, but must be from 0 to 1", name, options.momentum);
  }
  const int64_t count = x.numel() / std::max<int64_t>(channels[0], 1);
  if (count == 1)
    fail("{}: x is {}, but training needs more than one value per channel", name, x.shape());
  const Standardised batch =
      standardise(name, x, per_channel(weight), per_channel(bias), {axes, options.eps, true, true});
  if (count != 0 && !RepeatableRun::is_repeat()) {
    follow_statistics(running_mean, running_var, batch, options.momentum,
                      static_cast<double>(count) / static_cast<double>(count - 1));
  }
  return batch.result;
}

}  // namespace tapewind
