// Slices clamp their bounds, so a size such as min(batch, 3) lies on one line up to some batch size
// and on another from there on. The model is traced once for each range between such corners.
#pragma once

#include <memory>

#include "io/onnx/run.hpp"

namespace tapewind::detail::onnx {

// Each free axis's least and greatest size.
struct Bounds {
  Extents first, last;
};

struct Range {
  bool is_refused() const { return !runs[0]; }
  PerRun<const Run*> each() const {
    return each_run(runs, [](const auto& run) { return run.get(); });
  }

  Bounds bounds;
  FreeSizes sizes{};
  PerRun<std::shared_ptr<const Run>> runs{};  // Null where the file must refuse such sizes.
};

// They cover all sizes from 1 up. They come from cutting in two again and again, the lesser sizes
// first. There is one if no axis is free.
std::vector<Range> trace(const io::Forward& forward, const std::vector<io::OnnxInput>& inputs,
                         const FreeAxes& axes);

}  // namespace tapewind::detail::onnx
