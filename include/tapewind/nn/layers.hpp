/// Feed-forward layers. Their parameters start as PyTorch's do, in float32 on the CPU.
#pragma once

#include "tapewind/nn/module.hpp"
#include "tapewind/ops/softmax.hpp"

namespace tapewind::nn {

/// [..., in] to [..., out]. Weight and bias start uniform within ±1 / sqrt(in).
struct Linear : Module {
  Linear(int64_t in, int64_t out, bool bias = true);
  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& visitor) override;

  Tensor weight;  ///< [out, in]
  Tensor bias;    ///< [out], or undefined
};

/// A table of `count` rows, which start standard normal. Integer indices [...] give [..., width];
/// one out of range is an error.
struct Embedding : Module {
  Embedding(int64_t count, int64_t width);
  Tensor operator()(const Tensor& indices) const;
  void visit(Visitor& visitor) override;

  Tensor weight;  ///< [count, width]
};

struct ReLU : Stateless {
  Tensor operator()(const Tensor& x) const;
};

struct Softmax : Stateless {
  explicit Softmax(int64_t axis = -1, SoftmaxAlgorithm algorithm = SoftmaxAlgorithm::accurate)
      : axis(axis), algorithm(algorithm) {}
  Tensor operator()(const Tensor& x) const;

  int64_t axis;
  SoftmaxAlgorithm algorithm;
};

/// Acts in training mode only. `p`, from 0 to 1, is the share of elements that become 0.
struct Dropout : Stateless {
  explicit Dropout(double p = 0.5);
  Tensor operator()(const Tensor& x) const;

  double p;
};

}  // namespace tapewind::nn
