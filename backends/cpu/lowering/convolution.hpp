// The three ways to run a Convolution, and the geometry that those for channels-last images share.
#pragma once

#include <algorithm>

#include "backends/cpu/kernels/table.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/instructions/convolution.hpp"

namespace tapewind::detail::cpu_backend {

// Whether the responses are the filters times the image's planes, with nothing to unfold.
inline bool is_plain_product(const ConvolutionCase& work) {
  return work.result == Convolution::y && work.window.area() == 1 && !work.is_depthwise() &&
         work.down == Sliding{} && work.across == Sliding{} &&
         work.image.area() == work.windows.area();
}

void convolve_planes(const ConvolutionCase& work);
void convolve_pixels(const ConvolutionCase& work);
void convolve_depthwise(const ConvolutionCase& work);

// What one weight of a filter meets in one row of windows.
template <class T>
struct Met {
  // The rows of windows are counted through all images. A weight's number is its place in a window.
  Met(const ConvolutionCase& work, int64_t row, int64_t weight, Range candidates) {
    const int64_t down = work.down.position(row % work.windows.height, weight / work.window.width);
    const int64_t first = work.across.position(0, weight % work.window.width);
    const int64_t stride = work.across.stride;
    windows.begin = std::max(candidates.begin, first < 0 ? ceil_div(-first, stride) : 0);
    windows.end = std::min(candidates.end, ceil_div(work.image.width - first, stride));
    if (down < 0 || down >= work.image.height || windows.size() <= 0) {
      windows = {candidates.end, candidates.end};
      return;
    }
    const int64_t channels = work.groups * work.in_channels;
    const int64_t line = row / work.windows.height * work.image.height + down;
    const int64_t pixel = line * work.image.width + first + windows.begin * stride;
    pixels = {work.array(Convolution::x).data<T>() + pixel * channels, stride * channels, 1};
  }

  Range windows{};     // Those of the candidates in which it is not over the padding.
  Matrix<T> pixels{};  // A row of channels for each of them.
};

}  // namespace tapewind::detail::cpu_backend
