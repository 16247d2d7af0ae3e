// The parts of reductions that other instructions end with.
#pragma once

#include "backends/cuda/lowering/elementwise.hpp"

namespace tapewind::detail::cuda_backend {

// Gives each epilogue the reduction of its own `chunks` arrays of partial results, which follow
// each other in memory.
void reduce_partials(Reduce::Kind kind, DType dtype, const Word& partials, int64_t chunks,
                     std::span<const Elementwise> results, Launcher& launcher);

// Likewise of each result of a formula. `plain` has the outputs if the epilogues only store.
void reduce_terms(Reduce reduce, const Formula& formula, DType compute,
                  std::span<const Operand> inputs, std::span<const Elementwise> results,
                  std::span<const Operand> plain, Launcher& launcher);

// The epilogues that only store.
inline PooledVector<Elementwise> stores_to(std::span<const Operand> outputs) {
  PooledVector<Elementwise> stores;
  for (const Operand& output : outputs) {
    stores.push_back(Elementwise::store(output, output.dtype, output.shape()));
  }
  return stores;
}

}  // namespace tapewind::detail::cuda_backend
