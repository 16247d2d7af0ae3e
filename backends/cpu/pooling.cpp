#include <algorithm>
#include <cmath>

#include "backends/cpu/convert.hpp"
#include "backends/cpu/instructions.hpp"
#include "backends/cpu/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// The part of a window that is inside the image.
Range covered(Sliding sliding, int64_t window, int64_t size, int64_t limit) {
  const int64_t first = sliding.position(window, 0);
  return {std::max<int64_t>(first, 0), std::min(first + size, limit)};
}

// Which element wins cannot be predicted, so it is chosen by arithmetic and not by a branch.
template <class T>
int64_t position_of_greatest(const T* image, int64_t width, Range rows, Range columns) {
  int64_t best = rows.begin * width + columns.begin;
  T greatest = image[best];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t at = row * width + columns.begin; at < row * width + columns.end; ++at) {
      if (std::isnan(image[at])) [[unlikely]] {
        return at;
      }
      best += (at - best) * (image[at] > greatest);
      greatest = std::max(greatest, image[at]);
    }
  }
  return best;
}

template <class T>
void pool_images(MaxPool pool, const Instruction& instruction, Range images) {
  const Operand& x = instruction.inputs[0];
  const int64_t height = x.shape()[2];
  const int64_t width = x.shape()[3];
  const int64_t windows_down = instruction.outputs[0].shape()[2];
  const int64_t windows_across = instruction.outputs[0].shape()[3];
  const int64_t first = images.begin * windows_down * windows_across;
  T* maxima = instruction.outputs[0].data<T>() + first;
  int64_t* positions = instruction.outputs[1].data<int64_t>() + first;
  for (int64_t number = images.begin; number < images.end; ++number) {
    const T* image = x.data<const T>() + number * height * width;
    for (int64_t down = 0; down < windows_down; ++down) {
      const Range rows = covered(pool.down, down, pool.height, height);
      for (int64_t across = 0; across < windows_across; ++across) {
        const Range columns = covered(pool.across, across, pool.width, width);
        *positions = position_of_greatest(image, width, rows, columns);
        *maxima++ = image[*positions++];
      }
    }
  }
}

}  // namespace

void execute(const MaxPool& pool, const Instruction& instruction) {
  const Layout& result = *instruction.outputs[0].layout;
  const int64_t work = 16 * result.numel * pool.height * pool.width;
  with_compute_type(instruction.compute, [&]<class T>(T) {
    parallel_for(result.shape[0] * result.shape[1], 1, work,
                 [&](Range images) { pool_images<T>(pool, instruction, images); });
  });
}

}  // namespace tapewind::detail::cpu_backend
