// ResNet-18, with the names that torchvision and timm give its weights.
#pragma once

#include <optional>
#include <tapewind/tapewind.hpp>
#include <vector>

namespace example {

namespace tw = tapewind;

// It keeps an image's size, but for the stride. The batch norm that follows has the bias.
inline tw::nn::Conv2d padded_convolution(int64_t in, int64_t out, int64_t window, int64_t stride) {
  return {in, out, window, {.stride = stride, .padding = window / 2}, false};
}

struct ResidualBlock : tw::nn::Module {
  tw::nn::Conv2d conv1, conv2;
  tw::nn::BatchNorm2d bn1, bn2;
  std::optional<tw::nn::Sequential> downsample;

  // One that adds channels also halves the image.
  ResidualBlock(int64_t in, int64_t out)
      : conv1(padded_convolution(in, out, 3, in == out ? 1 : 2)),
        conv2(padded_convolution(out, out, 3, 1)),
        bn1(out),
        bn2(out) {
    if (in != out) downsample.emplace(padded_convolution(in, out, 1, 2), tw::nn::BatchNorm2d(out));
  }

  tw::Tensor operator()(const tw::Tensor& x) const {
    return tw::relu(bn2(conv2(tw::relu(bn1(conv1(x))))) + (downsample ? (*downsample)(x) : x));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("conv1", conv1);
    visitor("bn1", bn1);
    visitor("conv2", conv2);
    visitor("bn2", bn2);
    visitor("downsample", downsample);
  }
};

// All but the classifier: images [n, 3, height, width] give features [n, 512].
struct ResNet18Trunk : tw::nn::Module {
  static constexpr int64_t features = 512;

  tw::nn::Conv2d conv1 = padded_convolution(3, 64, 7, 2);
  tw::nn::BatchNorm2d bn1{64};
  std::vector<tw::nn::Sequential> stages;

  ResNet18Trunk() {
    for (int64_t in = 64, out = 64; out <= features; in = out, out *= 2) {
      stages.emplace_back(ResidualBlock(in, out), ResidualBlock(out, out));
    }
  }

  tw::Tensor operator()(const tw::Tensor& images) const {
    tw::Tensor x = tw::max_pool2d(tw::relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
    for (const tw::nn::Sequential& stage : stages) x = stage(x);
    return tw::mean(x, {2, 3});
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("conv1", conv1);
    visitor("bn1", bn1);
    for (std::size_t i = 0; i < stages.size(); ++i)
      visitor("layer" + std::to_string(i + 1), stages[i]);
  }
};

struct ResNet18 : tw::nn::Module {
  ResNet18Trunk trunk;
  tw::nn::Linear fc;

  explicit ResNet18(int64_t classes) : fc(ResNet18Trunk::features, classes) {}

  tw::Tensor operator()(const tw::Tensor& images) const { return fc(trunk(images)); }

  void visit(tw::nn::Visitor& visitor) override {
    trunk.visit(visitor);  // Its names have no prefix.
    visitor("fc", fc);
  }
};

}  // namespace example
