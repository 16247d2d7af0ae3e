// Running an instruction, and what the kinds share.
#pragma once

#include <optional>

#include "core/instructions/backend.hpp"

namespace tapewind::detail::cpu_backend {

// Calls the `execute` that the kind's own file defines. The linker names any that is missing.
template <class Kind>
void execute_kind(const Kind& kind, const Instruction& instruction) {
  void execute(const Kind&, const Instruction&);
  execute(kind, instruction);
}

inline void execute(const Instruction& instruction) {
  std::visit([&](const auto& kind) { execute_kind(kind, instruction); }, instruction.operation);
}

int64_t reserve_size(const Recurrent& layer, const RecurrentSizes& sizes);

bool prefers_channels_last(const ConvolutionCase& work);

// Some of the float32 elements of a uniform Random.
void draw_uniform(std::uint64_t seed, std::uint64_t stream, int64_t first, int64_t count,
                  float* out);

// In the units of parallel_for.
int64_t work_per_element(const Formula& formula);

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
