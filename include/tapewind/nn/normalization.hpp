/// Layers for the ops of ops/normalization.hpp. Weights start at 1, and biases at 0.
#pragma once

#include <optional>

#include "tapewind/nn/module.hpp"

namespace tapewind::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;               ///< Whether it has a weight and a bias.
  bool track_running_stats = true;  ///< If not, it uses the batch's statistics in either mode.
};

/// For inputs [n, channels, ...] of any rank. In training mode each call updates its buffers.
struct BatchNorm : Module {
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& visitor) override;

  Tensor weight, bias;
  Tensor running_mean, running_var, num_batches_tracked;
  BatchNormOptions options;
};
using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;

/// The size of the last axis, or those of the last few: `64` or `{8, 64}`.
struct Sizes : Shape {
  using Shape::Shape;
  Sizes(int64_t size) : Shape{size} {}
  Sizes(const Shape& sizes) : Shape(sizes) {}
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;  ///< Whether it has a weight, and perhaps a bias.
  bool bias = true;
};

struct LayerNorm : Module {
  explicit LayerNorm(const Sizes& normalized, const LayerNormOptions& options = {});
  explicit LayerNorm(std::initializer_list<Integer> normalized) : LayerNorm(Sizes(normalized)) {}
  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& visitor) override;

  Tensor weight, bias;
  Shape normalized;
  double eps;
};

struct RmsNormOptions {
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

struct RMSNorm : Module {
  explicit RMSNorm(const Sizes& normalized, const RmsNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<Integer> normalized) : RMSNorm(Sizes(normalized)) {}
  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& visitor) override;

  Tensor weight;
  Shape normalized;
  std::optional<double> eps;
};

}  // namespace tapewind::nn
