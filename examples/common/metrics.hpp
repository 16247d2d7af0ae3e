#pragma once

#include <tapewind/tapewind.hpp>

namespace example {

struct Scores {
  double loss;
  double accuracy;
};

// Averages a classifier's loss and accuracy over batches. The sums stay on the device, so adding
// to them never waits for it.
class Tally {
 public:
  explicit Tally(tapewind::Device device);
  // `logits` are [n, classes], and `loss` is their mean loss.
  void add(const tapewind::Tensor& loss, const tapewind::Tensor& logits,
           const tapewind::Tensor& labels);
  // Over all ranks, each of which must ask.
  Scores scores() const;
  // The same, and it starts again.
  Scores take();

  // Moves every rank's sums to the first, which is the one that saves and loads them.
  void pool();
  tapewind::StateDict state_dict() const;
  void load_state_dict(const tapewind::StateDict& state);

 private:
  tapewind::Tensor loss_;
  tapewind::Tensor correct_;
  int64_t examples_ = 0;
};

// Scores a model on examples that it is not being trained on. The ranks share the work.
Scores evaluate(const tapewind::Function& model, const tapewind::io::Examples& examples,
                tapewind::Device device);

}  // namespace example
