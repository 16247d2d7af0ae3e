// The program of docs/tutorial.md. It fails unless it gets the results that the page tells of.
#include <cmath>
#include <iostream>
#include <stdexcept>
#include <tapewind/tapewind.hpp>
namespace tw = tapewind;

namespace {

void expect(bool holds, const char* claim) {
  if (!holds) throw std::runtime_error(std::string("it is not true that ") + claim);
}

void take_a_gradient() {
  const tw::Tensor x = tw::tensor({1.0, 2.0, 3.0}, {3}, {.requires_grad = true});
  const tw::Tensor y = tw::sum(x * x);
  y.backward();
  std::cout << y.item<float>() << '\n' << x.grad() << '\n';

  expect(y.item<float>() == 14, "y is 14");
  expect(x.grad().to_vector<float>() == std::vector<float>{2, 4, 6}, "the gradient is 2x");
}

void fit_a_slope() {
  const tw::Tensor x = tw::linspace(-1, 1, 50);
  const tw::Tensor y = 3 * x;
  tw::Tensor slope = tw::scalar(0, {.requires_grad = true});
  for (int step = 0; step < 100; ++step) {
    tw::mse_loss(slope * x, y).backward();
    const tw::NoGrad no_grad;  // Until the end of this block, nothing is recorded.
    slope -= 0.5 * slope.grad();
    slope.zero_grad();
  }
  std::cout << "slope " << slope.item<float>() << '\n';

  expect(std::abs(slope.item<float>() - 3) < 1e-5, "the slope is 3");
}

tw::Batch make_points(int64_t count) {
  const tw::Tensor points = 2 * tw::rand({count, 2}) - 1;
  const tw::Tensor is_inside = tw::norm(points, 1) < 0.8;  // Along axis 1, so one for each point.
  return {points, is_inside.to(tw::DType::int64)};
}

struct Classifier : tw::nn::Module {
  tw::nn::Linear hidden{2, 32}, out{32, 2};

  tw::Tensor operator()(const tw::Tensor& points) const { return out(tw::relu(hidden(points))); }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("hidden", hidden);
    visitor("out", out);
  }
};

void train(Classifier& model, tw::Device device) {
  const auto [points, labels] = make_points(2000);
  const tw::Batches batches(points, labels, {.size = 50, .shuffle = true, .device = device});
  tw::optim::Adam optimizer(model.parameters(), {.lr = 0.01});

  for (int epoch = 1; epoch <= 10; ++epoch) {
    tw::Tensor total = tw::scalar(0, {.device = device});
    for (const tw::Batch& batch : batches) {
      tw::fused([&] {
        const tw::Tensor loss = tw::cross_entropy(model(batch.inputs), batch.targets);
        optimizer.minimize(loss);
        total += loss.detach();
      });
    }
    std::cout << "epoch " << epoch << ", loss " << (total / batches.size()).item<float>() << '\n';
  }
}

double accuracy(const Classifier& model, const tw::Batch& test, tw::Device device) {
  const tw::NoGrad no_grad;
  const tw::Tensor answers = tw::argmax(model(test.inputs.to(device)), 1);
  return tw::mean(tw::eq(answers, test.targets.to(device)).to(tw::DType::float32)).item<double>();
}

void train_save_and_load() {
  const tw::Device device = tw::device("auto");
  Classifier model;
  model.to(device);
  train(model, device);

  model.eval();
  const tw::Batch test = make_points(1000);
  std::cout << "accuracy " << accuracy(model, test, device) << '\n';

  tw::io::save_safetensors("circle.safetensors", model.state_dict());

  Classifier loaded;
  loaded.load_state_dict(tw::io::load_safetensors("circle.safetensors"));
  loaded.eval();
  const tw::Tensor centre_and_corner = tw::tensor({0.0, 0.0, 0.9, 0.9}, {2, 2});
  std::cout << tw::argmax(loaded(centre_and_corner), 1) << '\n';

  expect(accuracy(model, test, device) > 0.95, "the accuracy is above 95%");
  expect(tw::argmax(loaded(centre_and_corner), 1).to_vector<int>() == std::vector{1, 0},
         "the centre is inside and the corner outside");
  expect(tw::nn::parameters_to_vector(loaded.parameters()).to_vector<float>() ==
             tw::nn::parameters_to_vector(model.parameters()).to_vector<float>(),
         "the loaded weights are the saved ones");
}

}  // namespace

int main() try {
  take_a_gradient();
  fit_a_slope();
  train_save_and_load();
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
