// One function for each kind of instruction, and what they share.
#pragma once

#include <optional>

#include "core/backend.hpp"

namespace tapewind::detail::cpu_backend {

void execute(const Map& map, const Instruction& instruction);
void execute(const Reduce& reduce, const Instruction& instruction);
void execute(const Product& product, const Instruction& instruction);
void execute(const Softmax& softmax, const Instruction& instruction);
void execute(const SoftmaxBackward& backward, const Instruction& instruction);
void execute(const CrossEntropy& loss, const Instruction& instruction);
void execute(const CrossEntropyBackward& backward, const Instruction& instruction);
void execute(const Concat& concat, const Instruction& instruction);
void execute(const Patch& patch, const Instruction& instruction);
void execute(const Gather& gather, const Instruction& instruction);
void execute(const ScatterAdd& scatter, const Instruction& instruction);
void execute(const Random& random, const Instruction& instruction);
void execute(const Recurrent& options, const Instruction& instruction);
void execute(const RecurrentBackward& backward, const Instruction& instruction);
void execute(const Count& count, const Instruction& instruction);
void execute(const Scan& scan, const Instruction& instruction);
void execute(const Sort& sort, const Instruction& instruction);
void execute(const Convolution& convolution, const Instruction& instruction);
void execute(const MaxPool& pool, const Instruction& instruction);

int64_t reserve_size(const Recurrent& layer, const RecurrentSizes& sizes);

// A Map whose outputs may have any strides.
void map(const Formula& formula, DType compute, std::span<const Operand> inputs,
         std::span<const Operand> outputs);

// `from` is a number, or broadcasts to `to`, which may have any strides.
void copy(const Operand& from, const Operand& to);

// x is contiguous, and T is float or double.
template <class T>
void sum_middle_axis(const T* x, AxisSplit split, T* out);

// The first fault that this thread has met and nobody has been told of.
inline constinit thread_local std::optional<Fault> pending_fault;

inline bool may_commit() { return !pending_fault; }

inline void report(const Fault& fault) {
  if (!pending_fault) pending_fault = fault;
}

}  // namespace tapewind::detail::cpu_backend
