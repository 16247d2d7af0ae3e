// The reverse walk over the tape. It keeps all its state to itself, so rules may start walks of
// their own and threads may walk tapes that share leaves.
#pragma once

#include <span>
#include <vector>

#include "core/tape/record.hpp"

namespace tapewind::detail {

// Where a walk starts: a tensor on the tape, and the gradient that flows into it.
struct Root {
  Tensor output;
  Tensor upstream;
};

// How many hooks and custom ops this thread has put on tapes. They may do anything.
inline constinit thread_local std::uint64_t user_rule_count = 0;

// Undoes the broadcasting and the conversions that an input went through on its way into an op.
Tensor conformed(Tensor gradient, const ArrayType& type);

// Adds to the gradient of every leaf that the roots depend on.
void walk_to_leaves(std::span<const Root> roots, BackwardOptions options);

// What to do, before anything is freed, about a target that the roots do not depend on.
enum class Unreached { allow, refuse };

// The gradient of each target, undefined for those that nothing flows into.
std::vector<Tensor> walk_to(std::span<const Tensor> targets, std::span<const Root> roots,
                            BackwardOptions options, Unreached unreached = Unreached::allow);

// The same for a piece of tape that ends at `boundary`, where the targets lie. Nothing behind that
// is walked, even if it leads from one target to another.
std::vector<Tensor> walk_inside(std::span<const Tensor> boundary, std::span<const Tensor> targets,
                                std::span<const Root> roots, BackwardOptions options);

// A tensor on the tape that comes from nothing. Unlike a leaf it has a place in the tape's order,
// so a walk that ends there meets nothing older.
Tensor source_of(ValueRef value);

// The same value under an entry of its own. Its gradient comes only from what is computed from the
// alias, even if other targets are `x` itself or depend on it.
Tensor alias(const Tensor& x);

}  // namespace tapewind::detail
