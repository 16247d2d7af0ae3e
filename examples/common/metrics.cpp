#include "metrics.hpp"

namespace example {

namespace tw = tapewind;

Tally::Tally(tw::Device device)
    : loss_(tw::scalar(0, {.device = device})),
      correct_(tw::scalar(0, {.dtype = tw::DType::int64, .device = device})) {}

void Tally::add(const tw::Tensor& loss, const tw::Tensor& logits, const tw::Tensor& labels) {
  loss_ += loss.detach() * labels.numel();
  correct_ += tw::sum(tw::eq(tw::argmax(logits, 1), labels));
  examples_ += labels.numel();
}

Scores Tally::scores() const {
  const auto count = static_cast<double>(examples_);
  return {loss_.item<double>() / count, correct_.item<double>() / count};
}

Scores Tally::take() { return std::exchange(*this, Tally(loss_.device())).scores(); }

tw::StateDict Tally::state_dict() const {
  return {{"loss", loss_.detach()},
          {"correct", correct_.detach()},
          {"examples", tw::scalar(examples_, {tw::DType::int64})}};
}

void Tally::load_state_dict(const tw::StateDict& state) {
  loss_.assign(state.at("loss"));
  correct_.assign(state.at("correct"));
  examples_ = state.at("examples").item<int64_t>();
}

Scores evaluate(const tw::Function& model, const tw::io::Examples& examples, tw::Device device) {
  const tw::NoGrad no_grad;
  Tally tally(device);
  for (const auto& [images, labels] :
       tw::Batches(examples.images, examples.labels, {.size = 1000, .device = device})) {
    const tw::Tensor logits = model(images);
    tally.add(tw::cross_entropy(logits, labels), logits, labels);
  }
  return tally.scores();
}

}  // namespace example
