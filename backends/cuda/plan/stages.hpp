// A schedule's stages as calls. A small stage is lowered in two ways, which give the same bits.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backends/cuda/lowering/launcher.hpp"
#include "core/instructions/schedule.hpp"

namespace tapewind::detail::cuda_backend {

struct VendorLaunch {
  std::function<void(Vendor&)> work;
  const Instruction* instruction;
};

// The n-th launches of all of a stage's instructions, which are independent of each other.
struct Phase {
  // Whether it is all calls, in blocks of the one shape that an entry can run one after another.
  bool is_plain() const;

  std::vector<Call> calls;
  std::vector<VendorLaunch> vendor_launches;
};

struct LoweredStage {
  std::vector<Phase> spread;  // Over the whole GPU.
  std::optional<std::vector<Phase>> in_block;
};

// Gives scratch memory that lasts as long as the calls; later stages use it again.
using Allocate = std::function<void*(std::size_t)>;

// A stage gets `in_block` if one block would take at most `cycles` for each of its phases: about
// what the caller would pay for waiting on the whole GPU.
std::vector<LoweredStage> lower_stages(const Schedule& schedule, const Target& target,
                                       int64_t cycles, const Allocate& allocate);

bool needs_own_launch(const Instruction& instruction);

}  // namespace tapewind::detail::cuda_backend
