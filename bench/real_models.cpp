// Models of the sizes that people publish. A GPU trains them in bfloat16, on 16 times the batch.
#include <memory>

#include "examples/models/gpt.hpp"
#include "examples/models/resnet.hpp"
#include "harness.hpp"

namespace bench {
namespace {

template <class Model, class Optimizer>
Step training_step(std::shared_ptr<Model> model, Optimizer optimizer, const tw::Tensor& x,
                   const tw::Tensor& labels) {
  return [=]() mutable {
    const tw::Autocast autocast(x.device() == tw::cpu() ? tw::DType::float32 : tw::DType::bfloat16);
    const tw::Tensor loss = tw::cross_entropy((*model)(x), labels);
    optimizer.minimize(loss);
    return loss.detach();
  };
}

Setup transformer(int64_t alphabet, example::GptOptions options, int64_t gpu_batch) {
  return [=](tw::Device device) {
    const auto model = std::make_shared<example::Gpt>(alphabet, options);
    model->to(device);
    const int64_t batch = device == tw::cpu() ? gpu_batch / 16 : gpu_batch;
    return training_step(model, tw::optim::AdamW(model->parameters(), {.lr = 1e-4}),
                         tw::randint(0, alphabet, {batch, options.context}, {.device = device}),
                         tw::randint(0, alphabet, {batch * options.context}, {.device = device}));
  };
}

// For images of 32 pixels, which the first layer does not shrink.
Step small_image_resnet(tw::Device device) {
  const auto model = std::make_shared<tw::nn::Sequential>(example::padded_convolution(3, 64, 3, 1),
                                                          tw::nn::BatchNorm2d(64), tw::nn::ReLU());
  example::ResNet18Trunk trunk;
  for (tw::nn::Sequential& stage : trunk.stages) model->push_back(std::move(stage));
  model->push_back(tw::nn::AdaptiveAvgPool2d(1));
  model->push_back(tw::nn::Flatten());
  model->push_back(tw::nn::Linear(example::ResNet18Trunk::features, 10));
  model->to(device);
  const int64_t batch = device == tw::cpu() ? 16 : 256;
  return training_step(model, tw::optim::SGD(model->parameters(), {.lr = 0.01, .momentum = 0.9}),
                       tw::randn({batch, 3, 32, 32}, {.device = device}),
                       tw::randint(0, 10, {batch}, {.device = device}));
}

}  // namespace

void add_real_model_workloads() {
  add_throughput("gpt_11m", On::both, transformer(65, {6, 384, 6, 256}, 64));
  add_throughput("gpt2_124m", On::gpu, transformer(50304, {12, 768, 12, 1024}, 8));
  add_throughput("resnet18", On::both, small_image_resnet);
}

}  // namespace bench
