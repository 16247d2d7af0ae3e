// What the instructions of linear algebra are lowered with. linalg.cpp has our own kernels for
// small matrices, and linalg_vendor.cpp the way to NVIDIA's libraries.
#pragma once

#include "backends/cuda/lowering/launcher.hpp"

namespace tapewind::detail::cuda_backend {

// What a kernel takes as a small_matrices::Stack.
struct MatrixStack {
  MatrixStack(const Operand& array) : first(array) {
    if (array.is_array()) std::copy_n(array.layout->strides.begin(), 3, strides.begin());
  }
  MatrixStack(const Word& first, const std::array<int64_t, 3>& strides)
      : first(first), strides(strides) {}

  MatrixStack transposed() const { return {first, {strides[0], strides[2], strides[1]}}; }
  Call& append_to(Call& call) const { return call.pass(first).fix_each(strides); }

  Word first;
  std::array<int64_t, 3> strides{};
};

// Those of an instruction's first input.
struct MatrixSizes {
  explicit MatrixSizes(const Instruction& instruction)
      : items(instruction.inputs[0].shape()[0]),
        m(instruction.inputs[0].shape()[1]),
        n(instruction.inputs[0].shape()[2]) {}

  int64_t items, m, n;
};

void lower_to_vendor(Cholesky kind, const Instruction& instruction, Launcher& launcher);
void lower_to_vendor(Lu kind, const Instruction& instruction, Launcher& launcher);
void lower_to_vendor(Solve kind, const Instruction& instruction, Launcher& launcher);
void lower_to_vendor(Qr kind, const Instruction& instruction, Launcher& launcher);
void lower_to_vendor(Eigh kind, const Instruction& instruction, Launcher& launcher);
void lower_to_vendor(Svd kind, const Instruction& instruction, Launcher& launcher);

}  // namespace tapewind::detail::cuda_backend
