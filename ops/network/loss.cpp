#include "tapewind/ops/loss.hpp"

#include "ops/common/common.hpp"
#include "ops/common/precision.hpp"
#include "ops/network/loss.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/indexing.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"
#include "tapewind/ops/softmax.hpp"

namespace tapewind {

using namespace detail;

namespace {

constexpr const char* op = "cross_entropy";

// `weights` says how much each loss counts toward a mean.
Tensor reduce(const Tensor& losses, const Tensor& weights, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? sum(losses) : sum(losses) / sum(weights);
}

// Of log-probabilities [n, classes] against int64 labels [n].
Tensor picked_loss(const Tensor& scores, const Tensor& labels, const NllOptions& options) {
  const Tensor counts = ne(labels, options.ignore_index);
  const Tensor classes = where(counts, labels, 0);
  const Tensor picked = widened(reshape(gather(scores, 1, unsqueeze(classes, 1)), labels.shape()));
  const Tensor losses = where(counts, -picked, 0);
  if (!options.weight.defined()) return reduce(losses, counts, options.reduction);
  const Tensor weights = where(counts, index_select(widened(options.weight), 0, classes), 0);
  return reduce(weighed(weights, losses), weights, options.reduction);
}

// The definition of the plain case.
Tensor composed_class_loss(const Tensor& logits, const Tensor& labels, int64_t ignored,
                           Reduction reduction) {
  return picked_loss(log_softmax(widened(logits), 1), labels, {reduction, ignored});
}

CrossEntropy instruction_for(Reduction reduction) {
  if (reduction == Reduction::none) return {CrossEntropy::Total::none};
  return {reduction == Reduction::sum ? CrossEntropy::Total::sum : CrossEntropy::Total::mean};
}

// The same in one kernel each way. The loss is never 16-bit.
Tensor class_loss(const Tensor& logits, const Tensor& labels, int64_t ignored,
                  Reduction reduction) {
  const Value& scores = value_of(op, logits);
  const int64_t rows = scores.shape()[0];
  if (rows == 0 || avoids_kernels()) return composed_class_loss(logits, labels, ignored, reduction);

  const DType dtype = compute_type(scores.dtype);
  ValueRef loss =
      new_value(reduction == Reduction::none ? Shape{rows} : Shape{}, dtype, scores.device);
  const Tensor statistics = make_tensor(new_value({2 * rows + 1}, dtype, scores.device));
  submit({instruction_for(reduction), dtype},
         std::array<Input, 3>{contiguous(scores), contiguous(value_of(op, labels)), ignored},
         std::array{loss.get(), &value_of(op, statistics)});

  const auto rule = [ignored, reduction](Backward& step) {
    if (goes_by_definition()) {
      return step.give_by([&](const std::vector<Tensor>& inputs) {
        return std::vector{composed_class_loss(inputs[0], inputs[1], ignored, reduction)};
      });
    }
    const Value& saved = *step.input_value(0);
    step.give(0, make_tensor(compute(
                     {CrossEntropyBackward{instruction_for(reduction)}, compute_type(saved.dtype)},
                     {contiguous(saved), contiguous(*step.input_value(1)), ignored,
                      step.input_value(2), value_of(op, step.grad())},
                     saved)));
  };
  return record(op, std::move(loss), {kept(logits), kept(labels), kept(statistics)}, rule);
}

Tensor weighted(const Tensor& per_class, const Tensor& weight) {
  return weight.defined() ? weighed(weight, per_class) : per_class;
}

// Logits are [n, classes] in these two.
Tensor loss_of_labels(const Tensor& logits, const Tensor& labels,
                      const CrossEntropyOptions& options) {
  const double smoothing = options.label_smoothing;
  const Tensor& weight = options.weight;
  if (!weight.defined() && smoothing == 0) {
    return class_loss(logits, labels, options.ignore_index, options.reduction);
  }
  Tensor losses = class_loss(logits, labels, options.ignore_index, Reduction::none);
  const Tensor counts = ne(labels, options.ignore_index);
  Tensor row_weights = counts;
  if (weight.defined()) {
    row_weights = where(counts, index_select(weight, 0, where(counts, labels, 0)), 0);
    losses = weighed(row_weights, losses);
  }
  if (smoothing > 0) {
    const Tensor spread = -mean(weighted(log_softmax(logits, 1), weight), 1);
    losses = weighed(1 - smoothing, losses) + smoothing * where(counts, spread, 0);
  }
  return reduce(losses, row_weights, options.reduction);
}

Tensor loss_of_probabilities(const Tensor& logits, Tensor target,
                             const CrossEntropyOptions& options) {
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    target = target * (1 - smoothing) + smoothing / static_cast<double>(logits.size(1));
  }
  Tensor losses = -sum(weighted(weighed(target, log_softmax(logits, 1)), options.weight), 1);
  if (options.reduction == Reduction::none) return losses;
  return options.reduction == Reduction::sum ? sum(losses) : mean(losses);
}

// [C], [N, C] or [N, C, ...] as [rows, C].
Tensor classes_last(const Tensor& x) {
  if (x.ndim() == 2) return x;
  if (x.ndim() == 1) return unsqueeze(x, 0);
  Axes order{0};
  for (int64_t axis = 2; axis < x.ndim(); ++axis) order.push_back(axis);
  order.push_back(1);
  return reshape(permute(x, order), {-1, x.size(1)});
}

// Returns the shape of the scores without their classes.
Shape check_scores(const char* loss, const char* name, const Value& scores, const Value& target,
                   const Tensor& weight) {
  require_floating(loss, name, scores);
  const std::size_t class_axis = scores.rank() > 1 ? 1 : 0;
  if (scores.rank() == 0 || scores.shape()[class_axis] == 0) {
    fail("{}: {} is {}, but must be [C], [N, C] or [N, C, ...] with at least one class", loss, name,
         scores.shape());
  }
  require_same_device(loss, name, scores, "target", target);
  if (const int64_t classes = scores.shape()[class_axis]; weight.defined()) {
    if (weight.shape() != Shape{classes}) {
      fail("{}: weight is {}, but must be [{}], one per class", loss, weight.shape(), classes);
    }
    const bool compute_alike = compute_type(weight.dtype()) == compute_type(scores.dtype);
    (compute_alike ? require_same_device : require_alike)(loss, name, scores, "weight",
                                                          value_of(loss, weight));
  }
  Shape rows = scores.shape();
  rows.erase(class_axis);
  return rows;
}

template <class Options>
Options with_weight(Options options, const Tensor& weight) {
  options.weight = weight;
  return options;
}

Tensor loss_of_logits(const Tensor& logits, const Tensor& target,
                      const CrossEntropyOptions& options) {
  const Value& scores = value_of(op, logits);
  const Value& wanted = value_of(op, target);
  const Shape rows = check_scores(op, "logits", scores, wanted, options.weight);
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail("{}: label_smoothing is {}, but must be from 0 to 1", op, options.label_smoothing);
  }

  const bool probabilities = is_floating(wanted.dtype);
  if (wanted.dtype == DType::boolean || wanted.shape() != (probabilities ? scores.shape() : rows)) {
    fail(
        "{}: logits is {} but target is {} {}; it must be integer classes {}, or floating-point "
        "probabilities {}",
        op, scores.shape(), wanted.dtype, wanted.shape(), rows, scores.shape());
  }
  if (probabilities && options.ignore_index >= 0) {
    fail("{}: ignore_index needs a target of classes, not of probabilities", op);
  }

  Tensor loss;
  if (probabilities) {
    loss = loss_of_probabilities(classes_last(logits), classes_last(target), options);
  } else {
    const Tensor labels = wanted.dtype == DType::int64 ? target : target.to(DType::int64);
    loss = loss_of_labels(classes_last(logits),
                          rows.size() == 1 ? labels : reshape(labels, {wanted.numel()}), options);
  }
  return options.reduction == Reduction::none ? reshape(loss, rows) : loss;
}

Tensor loss_of_logarithms(const Tensor& log_probabilities, const Tensor& target,
                          const NllOptions& options) {
  constexpr const char* name = "nll_loss";
  const Value& wanted = value_of(name, target);
  const Shape rows = check_scores(name, "log_probabilities", value_of(name, log_probabilities),
                                  wanted, options.weight);
  if (is_floating(wanted.dtype) || wanted.dtype == DType::boolean || wanted.shape() != rows) {
    fail("{}: target is {} {}, but must be integer classes {}", name, wanted.dtype, wanted.shape(),
         rows);
  }
  const Tensor loss =
      picked_loss(classes_last(log_probabilities), flatten(target.to(DType::int64)), options);
  return options.reduction == Reduction::none ? reshape(loss, rows) : loss;
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  const bool is_one_kernel = !is_floating(value_of(op, target).dtype) &&
                             !options.weight.defined() && options.label_smoothing == 0;
  if (is_one_kernel && is_half(logits)) {
    return loss_of_logits(logits, target, options).to(restored(logits.dtype()));
  }
  const auto steps = [&](const Tensor& x, const Tensor& wanted, const Tensor& weight) {
    return loss_of_logits(x, wanted, with_weight(options, weight));
  };
  return in_float32(steps, logits, target, options.weight);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllOptions& options) {
  const Tensor loss = loss_of_logarithms(log_probabilities, target, options);
  return is_half(log_probabilities) ? loss.to(restored(log_probabilities.dtype())) : loss;
}

}  // namespace tapewind
