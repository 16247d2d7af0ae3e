#pragma once

#include <optional>
#include <string_view>

#include "io/file.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

// Nothing, for an array of strings.
std::optional<Tensor> read_npy_unless_text(SizedInput& file);

}  // namespace tapewind::detail
