#include "metrics.hpp"

#include "ranks.hpp"

namespace example {

namespace tw = tapewind;

Tally::Tally(tw::Device device)
    : loss_(tw::scalar(0, {.device = device})),
      correct_(tw::scalar(0, {.dtype = tw::DType::int64, .device = device})) {}

void Tally::add(const tw::Tensor& loss, const tw::Tensor& logits, const tw::Tensor& labels) {
  if (labels.numel() == 0) return;  // The mean loss of nothing is NaN.
  loss_ += loss.detach() * labels.numel();
  correct_ += tw::sum(tw::eq(tw::argmax(logits, 1), labels));
  examples_ += labels.numel();
}

Scores Tally::scores() const {
  const double count = world().sum(static_cast<double>(examples_));
  return {world().sum(loss_.item<double>()) / count, world().sum(correct_.item<double>()) / count};
}

Scores Tally::take() { return std::exchange(*this, Tally(loss_.device())).scores(); }

void Tally::pool() {
  loss_ = world().sum(loss_);
  correct_ = world().sum(correct_);
  examples_ = static_cast<int64_t>(world().sum(static_cast<double>(examples_)));
  if (!world().is_first()) *this = Tally(loss_.device());
}

tw::StateDict Tally::state_dict() const {
  return {{"loss", loss_.detach()},
          {"correct", correct_.detach()},
          {"examples", tw::scalar(examples_, {tw::DType::int64})}};
}

void Tally::load_state_dict(const tw::StateDict& state) {
  if (!world().is_first()) return;
  loss_.assign(state.at("loss"));
  correct_.assign(state.at("correct"));
  examples_ = state.at("examples").item<int64_t>();
}

Scores evaluate(const tw::Function& model, const tw::io::Examples& examples, tw::Device device) {
  const tw::NoGrad no_grad;
  Tally tally(device);
  for (const auto& [images, labels] :
       tw::Batches(examples.images, examples.labels,
                   {.size = 1000, .device = device, .shard = world().shard()})) {
    const tw::Tensor logits = model(images);
    tally.add(tw::cross_entropy(logits, labels), logits, labels);
  }
  return tally.scores();
}

}  // namespace example
