#pragma once

#include <filesystem>

#include "tapewind/tensor.hpp"

namespace tapewind::detail {

// Reads an IDX file of unsigned bytes, MNIST's format, as a uint8 tensor.
Tensor read_idx(const std::filesystem::path& path);

}  // namespace tapewind::detail
