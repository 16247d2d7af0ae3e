#pragma once

#include <map>
#include <string>

#include "tapewind/tensor.hpp"

namespace tapewind {

/// Tensors by name. One taken from a model is a snapshot: it costs nothing, and later training does
/// not change it.
using StateDict = std::map<std::string, Tensor>;

}  // namespace tapewind
