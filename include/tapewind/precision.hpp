/// Trading precision for the speed of a GPU's tensor cores.
#pragma once

#include "tapewind/dtype.hpp"

namespace tapewind {

/// While one lives, this thread's matrix products, convolutions and attention take their operands
/// in a 16-bit type and give results in it; sums, softmax, norms and losses take and give float32.
/// Weights and their gradients keep their own type, and float64 is left alone. A backward pass
/// follows its forward pass, wherever it is called.
class Autocast {
 public:
  /// With float16, see optim::LossScaler. float32 suspends an outer Autocast.
  [[nodiscard]] explicit Autocast(DType dtype = DType::bfloat16);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  DType before_;
};

/// While one lives, this thread's float32 products and convolutions on a GPU, forward and backward,
/// may round their operands to TF32's 11 significant bits. No tensor changes its type.
class Tf32 {
 public:
  [[nodiscard]] explicit Tf32(bool allowed = true);
  Tf32(const Tf32&) = delete;
  Tf32& operator=(const Tf32&) = delete;
  ~Tf32();

 private:
  bool before_;
};

}  // namespace tapewind
