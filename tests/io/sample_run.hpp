#pragma once

#include "tapewind/tapewind.hpp"

namespace tapewind::test {

// A small training run with every kind of state. samples/version1.checkpoint is this run after
// four steps, so its parts must not change.
struct SampleRun {
  explicit SampleRun(Device device)
      : batches(tensor({0.0, 1.0, 2.0, 3.0, 4.0}, {5, 1}), tensor({0, 1, 1, 0, 1}, {5}),
                {.size = 2, .shuffle = true, .device = device}),
        total_loss(scalar(0, {.device = device})) {
    model.to(device);
    checkpoint.track("model", model).track("optimizer", optimizer).track("batches", batches);
    checkpoint.track("schedule", schedule).track("epoch", epoch).track("total_loss", total_loss);
  }

  // Stops in the middle of a pass if need be.
  void train(int steps) {
    for (; steps > 0; ++epoch) {
      for (const Batch& batch : batches) {
        fused([&] {
          const Tensor loss = cross_entropy(model(batch.inputs), batch.targets);
          optimizer.minimize(loss);
          total_loss += loss.detach();
        });
        schedule.step();
        if (--steps == 0) return;
      }
    }
  }

  nn::Sequential model{nn::Linear(1, 3), nn::Dropout(0.25), nn::Linear(3, 2, false)};
  optim::Adam optimizer{model.parameters(), {.lr = 0.1}};
  optim::Schedule schedule{optimizer, optim::cosine(100)};
  Batches batches;
  int64_t epoch = 0;
  Tensor total_loss;
  io::Checkpoint checkpoint;
};

}  // namespace tapewind::test
