// A recurrent network reads each handwritten digit row by row, and then names it.
#include <filesystem>
#include <tapewind/tapewind.hpp>

#include "common/digit.hpp"
#include "common/program.hpp"
#include "common/progress.hpp"

namespace tw = tapewind;

namespace {

constexpr int64_t side = 28;
constexpr int64_t hidden = 128;

// [batch, 784] as [row, batch, pixel].
tw::Tensor rows_of(const tw::Tensor& images) {
  return tw::transpose(tw::reshape(images, {-1, side, side}), 0, 1);
}

// An ordinary loop: the tape records each step, and backward() walks them in reverse.
tw::Tensor final_state(const tw::nn::RNNCell& cell, const tw::Tensor& rows) {
  tw::Tensor h;
  for (int64_t row = 0; row < side; ++row) h = cell(rows[row], h);
  return h;
}

// The ready-made layer computes the same.
tw::Tensor final_state(const tw::nn::RNN& layer, const tw::Tensor& rows) {
  return layer(rows).state.h[0];
}

template <class Recurrent>
struct Reader : tw::nn::Module {
  Recurrent recurrent{side, hidden};
  tw::nn::Linear out{hidden, 10};

  tw::Tensor operator()(const tw::Tensor& images) const {
    return out(final_state(recurrent, rows_of(images)));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("recurrent", recurrent);
    visitor("out", out);
  }
};

template <class Recurrent>
void train(const tw::io::Mnist& data, const example::Recipe& recipe, tw::Device device) {
  Reader<Recurrent> model;
  model.to(device);
  const std::vector<tw::Tensor> parameters = model.parameters();
  auto optimizer = example::world().wrap(model, tw::optim::Adam(parameters, {.lr = recipe.lr}));
  tw::Batches batches = example::shuffled_batches(data.train, recipe.batch_size, device);
  example::Progress progress(recipe, model, optimizer, batches);

  while (progress.next_epoch()) {
    for (const tw::Batch& batch : batches) {
      tw::fused([&] {
        const tw::Tensor logits = model(batch.inputs);
        const tw::Tensor loss = tw::cross_entropy(logits, batch.targets);
        loss.backward();
        tw::nn::clip_grad_norm(parameters, 1);
        optimizer.step();
        optimizer.zero_grad();
        progress.tally().add(loss, logits, batch.targets);
      });
      progress.end_step();
    }
    progress.end_epoch(example::evaluate(std::cref(model), data.test, device));
  }
  progress.finish("test accuracy", progress.validation().accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  example::Recipe recipe{.epochs = 5, .batch_size = 64, .lr = 0.001};
  std::filesystem::path folder;
  bool use_layer = false;
  const example::Program program{
      .description = "Trains a tanh RNN that reads MNIST's images row by row.",
      .recipe = &recipe,
      .mnist_folder = &folder,
      .resumable = true,
      .distributable = true,
      .flags = {{"--layer", &use_layer, "Use nn::RNN in place of a loop over the cell"}}};
  return example::run(program, argc, argv, [&](tw::Device device) {
    const auto train_it = use_layer ? train<tw::nn::RNN> : train<tw::nn::RNNCell>;
    train_it(tw::io::load_mnist(folder), recipe, device);
  });
}
