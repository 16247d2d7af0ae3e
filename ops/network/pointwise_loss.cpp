// Losses that compare a prediction with its target element by element.
#include "ops/common/pointwise.hpp"
#include "ops/common/precision.hpp"
#include "ops/network/loss.hpp"
#include "tapewind/ops/activation.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/loss.hpp"
#include "tapewind/ops/reduction.hpp"

namespace tapewind {

using namespace detail;

namespace {

// Broadcasting is refused: [n, 1] against [n] is a mistake that would otherwise train in silence.
void check_target(const char* op, const Tensor& x, const Tensor& target) {
  require_floating(op, "x", value_of(op, x));
  require_same_device(op, "x", value_of(op, x), "target", value_of(op, target));
  if (x.shape() == target.shape()) return;
  fail("{}: x is {} but target is {}; they must have one shape", op, x.shape(), target.shape());
}

Tensor totalled(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? sum(losses) : mean(losses);
}

// `steps` takes x, the target and the weights.
Tensor loss_by(const char* op, const auto& steps, const Tensor& x, const Tensor& target,
               const auto&... weights) {
  check_target(op, x, target);
  return in_float32(restored(promote(x.dtype(), target.dtype())), steps, x, target, weights...);
}

}  // namespace

Tensor detail::weighed(TensorOrNumber share, const Tensor& term) {
  static const Pointwise op(
      "multiply", Typing::floating,
      [](Term weight, Term x) {
        return weight * where(eq(weight, 0), minimum(maximum(x, -1), 1), x);
      },
      [](const auto& at) { return at.grad * at.other; },
      [](const auto& at) { return at.grad * at.x; });
  return op(share, term);
}

Tensor mse_loss(const Tensor& x, const Tensor& target, LossOptions options) {
  const auto steps = [&](const Tensor& given, const Tensor& wanted) {
    return totalled(pow(given - wanted, 2), options.reduction);
  };
  return loss_by("mse_loss", steps, x, target);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, LossOptions options) {
  const auto steps = [&](const Tensor& given, const Tensor& wanted) {
    return totalled(abs(given - wanted), options.reduction);
  };
  return loss_by("l1_loss", steps, x, target);
}

Tensor huber_loss(const Tensor& x, const Tensor& target, HuberOptions options) {
  if (!(options.delta > 0)) fail("huber_loss: delta is {}, but must be above 0", options.delta);
  static const Pointwise huber(
      "huber_loss", Typing::floating,
      [](Term error, Term delta) {
        const Term slope = minimum(abs(error), delta);
        return slope * (abs(error) - 0.5 * slope);
      },
      [](const auto& at) {
        return at.grad * where(abs(at.x) < at.other, at.x, at.other * sign(at.x));
      });
  const auto steps = [&](const Tensor& given, const Tensor& wanted) {
    return totalled(huber(given - wanted, options.delta), options.reduction);
  };
  return loss_by("huber_loss", steps, x, target);
}

Tensor kl_div(const Tensor& x, const Tensor& target, KlDivOptions options) {
  if (options.batchmean && options.reduction != Reduction::mean) {
    fail("kl_div: batchmean is a kind of mean, so the reduction must be Reduction::mean");
  }
  const auto steps = [&](const Tensor& given, const Tensor& wanted) {
    const Tensor share = options.log_target ? exp(wanted) : wanted;
    const Tensor is_impossible = eq(share, 0);
    const Tensor log_share = options.log_target ? wanted : log(where(is_impossible, 1, wanted));
    const Tensor losses = share * where(is_impossible, 0, log_share - given);
    if (options.batchmean && x.ndim() > 0) return sum(losses) / x.size(0);
    return totalled(losses, options.reduction);
  };
  return loss_by("kl_div", steps, x, target);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  constexpr const char* name = "binary_cross_entropy_with_logits";
  const auto weighted_by = [&](const Tensor& terms, const Tensor& weight) {
    if (!weight.defined()) return terms;
    if (broadcast(weight.shape(), terms.shape()) != terms.shape()) {
      fail("{}: a weight is {}, which does not broadcast to {}", name, weight.shape(),
           terms.shape());
    }
    return weighed(weight, terms);
  };
  const auto steps = [&](const Tensor& x, const Tensor& wanted, const Tensor& weight,
                         const Tensor& pos_weight) {
    const Tensor share = wanted.to(x.dtype());
    const Tensor losses = weighed(share - 1, log_sigmoid(-x)) -
                          weighed(weighted_by(share, pos_weight), log_sigmoid(x));
    return totalled(weighted_by(losses, weight), options.reduction);
  };
  return loss_by(name, steps, logits, target, options.weight, options.pos_weight);
}

}  // namespace tapewind
