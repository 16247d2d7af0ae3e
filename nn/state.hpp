// What modules and optimizers share in keeping lists of tensors.
#pragma once

#include <vector>

#include "tapewind/nn/module.hpp"

namespace tapewind::detail {

// Each variable once, in the order of first mention.
std::vector<Tensor> distinct(const std::vector<Tensor>& tensors);

// Throws an Error that lists every name and shape in which `given` differs from `expected`.
void require_matching(const StateDict& expected, const StateDict& given);

}  // namespace tapewind::detail
