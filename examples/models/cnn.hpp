#pragma once

#include <tapewind/tapewind.hpp>

namespace example {

namespace tw = tapewind;

// Halves an image's sides. The convolution has no bias, which the norm would only take away.
struct ConvolutionBlock : tw::nn::Module {
  tw::nn::Conv2d conv;
  tw::nn::BatchNorm2d norm;

  ConvolutionBlock(int64_t in, int64_t out) : conv(in, out, 5, {.padding = 2}, false), norm(out) {}

  tw::Tensor operator()(const tw::Tensor& images) const {
    return tw::relu(tw::max_pool2d(norm(conv(images)), 2));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("conv", conv);
    visitor("norm", norm);
  }
};

struct Cnn : tw::nn::Module {
  ConvolutionBlock first{1, 16}, second{16, 32};
  tw::nn::Linear out{32 * 7 * 7, 10};

  tw::Tensor operator()(const tw::Tensor& pixels) const {
    return out(tw::flatten(second(first(tw::reshape(pixels, {-1, 1, 28, 28}))), 1));
  }

  void visit(tw::nn::Visitor& visitor) override {
    visitor("first", first);
    visitor("second", second);
    visitor("out", out);
  }
};

}  // namespace example
