#pragma once

#include "backends/cuda/lowering/launcher.hpp"

namespace tapewind::detail::cuda_backend {

void lower(const Instruction& instruction, Launcher& launcher);

void lower(Map kind, const Instruction& instruction, Launcher& launcher);
void lower(Reduce kind, const Instruction& instruction, Launcher& launcher);
void lower(Product kind, const Instruction& instruction, Launcher& launcher);
void lower(Softmax kind, const Instruction& instruction, Launcher& launcher);
void lower(SoftmaxBackward kind, const Instruction& instruction, Launcher& launcher);
void lower(CrossEntropy kind, const Instruction& instruction, Launcher& launcher);
void lower(CrossEntropyBackward kind, const Instruction& instruction, Launcher& launcher);
void lower(Concat kind, const Instruction& instruction, Launcher& launcher);
void lower(Patch kind, const Instruction& instruction, Launcher& launcher);
void lower(Gather kind, const Instruction& instruction, Launcher& launcher);
void lower(ScatterAdd kind, const Instruction& instruction, Launcher& launcher);
void lower(Random kind, const Instruction& instruction, Launcher& launcher);
void lower(Recurrent kind, const Instruction& instruction, Launcher& launcher);
void lower(RecurrentBackward kind, const Instruction& instruction, Launcher& launcher);
void lower(Count kind, const Instruction& instruction, Launcher& launcher);
void lower(Scan kind, const Instruction& instruction, Launcher& launcher);
void lower(Sort kind, const Instruction& instruction, Launcher& launcher);
void lower(Convolution kind, const Instruction& instruction, Launcher& launcher);
void lower(MaxPool kind, const Instruction& instruction, Launcher& launcher);

// Sums a contiguous [outer, length, inner] array over its short middle axis.
Call sum_middle_call(const Word& from, const AxisSplit& split, const Word& to, DType dtype);

}  // namespace tapewind::detail::cuda_backend
