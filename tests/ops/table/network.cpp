// Products, softmax and losses.
#include "tests/ops/table/table.hpp"

namespace tapewind::test {
namespace {

Array matrix_product(Array a, Array b) {
  const bool a_is_vector = a.shape.size() == 1;
  const bool b_is_vector = b.shape.size() == 1;
  if (a_is_vector) a.shape = {1, a.shape[0]};
  if (b_is_vector) b.shape = {b.shape[0], 1};
  const Index shape =
      broadcast_shapes(replaced(a.shape, a.axis(-1), 1), replaced(b.shape, b.axis(-2), 1));
  const std::size_t last = shape.size() - 1;
  Array result = Array::build(shape, [&](const Index& i) {
    double dot = 0;
    for (int64_t k = 0; k < a.shape.back(); ++k)
      dot += a.at(replaced(i, last, k)) * b.at(replaced(i, last - 1, k));
    return dot;
  });
  if (b_is_vector) result.shape = erased(result.shape, last);
  if (a_is_vector) result.shape = erased(result.shape, last - 1);
  return result;
}

Array affine(const Arrays& in) {
  const Array& weight = in[1];
  const Array columns = Array::build({weight.shape[1], weight.shape[0]}, [&](const Index& i) {
    return weight.at({i[1], i[0]});
  });
  const Array dots = matrix_product(in[0], columns);
  return Array::build(
      dots.shape, [&](const Index& i) { return dots.at(i) + (in.size() > 2 ? in[2].at(i) : 0); });
}

Array log_probabilities(const Array& x, std::size_t axis) {
  const Array sums = Array::build(replaced(x.shape, axis, 1),
                                  [&](const Index& i) { return log_sum_exp(x.line(i, axis)); });
  return Array::build(x.shape, [&](const Index& i) { return x.at(i) - sums.at(i); });
}

Row softmax_row(const std::string& name, int64_t axis, SoftmaxAlgorithm algorithm) {
  return {.name = name,
          .call = [=](const Tensors& in) { return softmax(in[0], axis, algorithm); },
          .reference =
              [=](const Arrays& in) {
                Array result = log_probabilities(in[0], in[0].axis(axis));
                for (double& element : result.data) {
                  if (algorithm != SoftmaxAlgorithm::log) element = std::exp(element);
                }
                return result;
              },
          .samples = {{of({2, 3, 4})}, {of({1, 1})}, {of({0, 3})}, {of({3, 0})}},
          .bad = {{{indices({2, 2}, 3)}, "must be floating point"}},
          .large = {{of({19, 10, 37})}, {of({3, 300})}}};
}

// Inputs: logits, a target of classes or probabilities, and perhaps weights.
Array expected_loss(const Arrays& in, const CrossEntropyOptions& options) {
  const std::size_t axis = in[0].shape.size() > 1 ? 1 : 0;
  const int64_t classes = in[0].shape[axis];
  const bool labelled = in[1].shape.size() < in[0].shape.size();
  const Array log_p = log_probabilities(in[0], axis);
  const auto weight = [&](int64_t c) { return in.size() > 2 ? in[2].at({c}) : 1; };
  double divisor = 0;
  Array losses = Array::build(erased(in[0].shape, axis), [&](const Index& row) {
    const int64_t label = labelled ? static_cast<int64_t>(in[1].at(row)) : -1;
    if (label == options.ignore_index) return 0.0;
    divisor += labelled ? weight(label) : 1;
    double loss = 0;
    for (int64_t c = 0; c < classes; ++c) {
      const Index i = inserted(row, axis, c);
      const double share = labelled ? static_cast<double>(c == label) : in[1].at(i);
      const double smoothed =
          share + options.label_smoothing * (1 / static_cast<double>(classes) - share);
      loss -= weight(c) * smoothed * log_p.at(i);
    }
    return loss;
  });
  if (options.reduction == Reduction::none) return losses;
  return {{}, {total(losses.data) / (options.reduction == Reduction::mean ? divisor : 1)}};
}

Row loss_row(const std::string& name, const CrossEntropyOptions& options) {
  const Arg weights{{3}, 0.5, 2, Arg::Kind::constant};
  Row row{.name = name,
          .call =
              [options](const Tensors& in) {
                CrossEntropyOptions all = options;
                if (in.size() > 2) all.weight = in[2];
                return cross_entropy(in[0], in[1], all);
              },
          .reference = [options](const Arrays& in) { return expected_loss(in, options); },
          .samples = {{of({7, 3}), indices({7}, 3)},
                      {of({7, 3}), indices({7}, 3), weights},
                      {of({3}), indices({}, 1)},
                      {of({2, 3, 2, 2}), indices({2, 2, 2}, 3), weights}},
          .bad = {{{of({2, 3}), indices({2, 1}, 3)}, "must be integer classes [2]"},
                  {{of({2, 3}), Arg{{2}, 3, 4, Arg::Kind::index}}, "class 3 is out of range"},
                  {{of({2, 3}), Arg{{2}, -1, 0, Arg::Kind::index}, weights},
                   "class -1 is out of range"},
                  {{of({2, 4}), indices({2}, 4), weights}, "one per class"},
                  {{of({2, 0}), indices({2}, 1)}, "at least one class"}},
          .large = {{of({300, 10}), indices({300}, 10)}, {of({5, 1500}), indices({5}, 1500)}}};
  if (options.ignore_index < 0) {
    row.samples.push_back({of({4, 3}), positive({4, 3})});
    row.samples.push_back({of({2, 3, 2}), positive({2, 3, 2}), weights});
  }
  if (options.reduction != Reduction::mean) row.samples.push_back({of({0, 3}), indices({0}, 3)});
  row.optional = {2};
  return row;
}

// Keeps long dot products, and so their rounding, near 1.
Arg small(const Index& shape) { return {shape, -0.25, 0.25}; }

}  // namespace

Rows network_rows() {
  return {
      {.name = "matmul",
       .call = [](const Tensors& in) { return matmul(in[0], in[1]); },
       .reference = [](const Arrays& in) { return matrix_product(in[0], in[1]); },
       .samples = {{of({2, 3}), of({3, 4})},
                   {of({3}), of({3})},
                   {of({3}), of({2, 3, 2})},
                   {of({2, 2, 3}), of({3})},
                   {of({2, 2, 3}), of({3, 2})},
                   {of({2, 3}), of({2, 3, 1})},
                   {of({2, 1, 2, 3}), of({3, 3, 2})},
                   {of({2, 0}), of({0, 3})},
                   {of({0, 2}), of({2, 3})},
                   {of({1, 2, 2}), of({0, 2, 3})}},
       .bad = {{{of({2, 3}), of({4, 2})}, "a is [2, 3] but b is [4, 2]"},
               {{of({2, 1, 1}), of({3, 1, 1})}, "do not broadcast"},
               {{of({}), of({1})}, "both need an axis"},
               {{of({2}), indices({2}, 3)}, "convert one with to()"}},
       .large = {{small({33, 70}), small({70, 19})}, {small({3, 1, 9, 20}), small({2, 20, 17})}}},
      {.name = "linear",
       .call =
           [](const Tensors& in) { return linear(in[0], in[1], in.size() > 2 ? in[2] : Tensor()); },
       .reference = affine,
       .samples = {{of({2, 3}), of({4, 3}), of({4})},
                   {of({2, 3}), of({1, 3})},
                   {of({3}), of({2, 3}), of({2})},
                   {of({2, 2, 3}), of({2, 3}), of({2})},
                   {of({0, 3}), of({2, 3}), of({2})},
                   {of({2, 0}), of({2, 0}), of({2})}},
       .bad = {{{of({16, 780}), of({300, 784})},
                "linear: x is [16, 780] but weight is [300, 784]; the last axis of x must be 784"},
               {{of({2, 3}), of({4, 3}), of({3})}, "bias must be [4]"},
               {{of({2, 3}), of({3})}, "must be [out, in]"}},
       .large = {{small({16, 100}), small({37, 100}), small({37})}},
       .optional = {2}},
      softmax_row("softmax", -1, SoftmaxAlgorithm::accurate),
      softmax_row("softmax_first", 0, SoftmaxAlgorithm::accurate),
      softmax_row("softmax_fast", 1, SoftmaxAlgorithm::fast),
      softmax_row("log_softmax", -1, SoftmaxAlgorithm::log),
      softmax_row("log_softmax_middle", -2, SoftmaxAlgorithm::log),
      loss_row("cross_entropy", {}),
      loss_row("cross_entropy_sum", {.reduction = Reduction::sum, .ignore_index = 1}),
      loss_row("cross_entropy_each", {.reduction = Reduction::none}),
      loss_row("cross_entropy_ignoring", {.ignore_index = 2}),
      loss_row("cross_entropy_smoothed", {.label_smoothing = 0.2}),
      loss_row("cross_entropy_smoothed_each",
               {.reduction = Reduction::none, .ignore_index = 1, .label_smoothing = 0.2}),
  };
}

}  // namespace tapewind::test
