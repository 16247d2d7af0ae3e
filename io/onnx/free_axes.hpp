// The axes of a model's inputs that may have any size in the file.
#pragma once

#include <string>
#include <vector>

#include "io/onnx/size.hpp"
#include "tapewind/onnx.hpp"

namespace tapewind::detail::onnx {

inline constexpr const char* remedy = "fix the batch axis, or whichever free axis it follows";

struct FreeAxes {
  // An axis of an input, and its position among the names.
  struct Use {
    std::size_t input, axis, free;
  };

  explicit FreeAxes(const std::vector<io::OnnxInput>& inputs);

  // As "a batch of 4 and a time of 7".
  std::string describe(const Extents& extents) const;

  std::vector<std::string> names;
  std::vector<Use> uses;
  Extents of_examples{};
};

}  // namespace tapewind::detail::onnx
