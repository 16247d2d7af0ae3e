#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// The part of a window that is inside the image.
Range covered(Sliding sliding, int64_t window, int64_t size, int64_t limit) {
  const int64_t first = sliding.position(window, 0);
  return {std::max<int64_t>(first, 0), std::min(first + size, limit)};
}

template <class T>
struct Greatest {
  T value;
  int64_t offset;
};

// Which element wins cannot be predicted, so it is chosen by arithmetic and not by a branch.
template <class T>
[[gnu::always_inline]] inline Greatest<T> greatest_in(const T* corner, int64_t stride, int64_t rows,
                                                      int64_t columns) {
  Greatest<T> greatest{*corner, 0};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t at = row * stride + column;
      if (std::isnan(corner[at])) [[unlikely]] {
        return {corner[at], at};
      }
      // Later elements have greater offsets.
      greatest.offset = std::max(greatest.offset, at & -int64_t{corner[at] > greatest.value});
      greatest.value = std::max(greatest.value, corner[at]);
    }
  }
  return greatest;
}

// The usual overlapping window. It finds the value and then its place, with one test for NaN.
template <class T>
[[gnu::always_inline]] inline Greatest<T> greatest_of_nine(const T* corner, int64_t stride) {
  const auto place = [stride](int64_t i) { return i / 3 * stride + i % 3; };
  T greatest = *corner, total = *corner;
#pragma GCC unroll 8
  for (int64_t i = 1; i < 9; ++i) {
    greatest = std::max(greatest, corner[place(i)]);
    total += corner[place(i)];
  }
  if (std::isnan(total)) [[unlikely]] {
    return greatest_in(corner, stride, 3, 3);
  }
  unsigned ties = 0;
#pragma GCC unroll 9
  for (int64_t i = 8; i >= 0; --i) ties = 2 * ties + (corner[place(i)] >= greatest ? 1 : 0);
  return {greatest, place(std::countr_zero(ties))};
}

// A `side` other than 0 promises square windows of that size inside the image: their loops unroll.
template <class T, int64_t side>
void pool_images(MaxPool pool, const Instruction& instruction, Range images) {
  const Operand& x = instruction.inputs[0];
  const int64_t height = x.shape()[2];
  const int64_t width = x.shape()[3];
  const int64_t windows_down = instruction.outputs[0].shape()[2];
  const int64_t windows_across = instruction.outputs[0].shape()[3];
  const int64_t windows = windows_down * windows_across;
  const Staged<T> given(x, height * width);
  const Staged<T> results(instruction.outputs[0], windows);
  int64_t* positions = instruction.outputs[1].data<int64_t>() + images.begin * windows;
  for (int64_t number = images.begin; number < images.end; ++number) {
    const T* const image = given.read(number * height * width, height * width);
    T* maxima = results.place_for(number * windows);
    for (int64_t down = 0; down < windows_down; ++down) {
      const Range rows = covered(pool.down, down, pool.height, height);
      for (int64_t across = 0; across < windows_across; ++across) {
        const Range columns = side != 0 ? Range{across * pool.across.stride, 0}
                                        : covered(pool.across, across, pool.width, width);
        const int64_t corner = rows.begin * width + columns.begin;
        const bool has_nine = rows.size() == 3 && columns.size() == 3;
        const Greatest<T> greatest =
            side != 0  ? greatest_in(image + corner, width, side, side)
            : has_nine ? greatest_of_nine(image + corner, width)
                       : greatest_in(image + corner, width, rows.size(), columns.size());
        *positions++ = corner + greatest.offset;
        *maxima++ = greatest.value;
      }
    }
    results.write(number * windows, windows);
  }
}

}  // namespace

void execute(const MaxPool& pool, const Instruction& instruction) {
  const Layout& result = *instruction.outputs[0].layout;
  const int64_t work = 16 * result.numel * pool.height * pool.width;
  const auto has_whole_pairs = [&](Sliding sliding, int64_t size, std::size_t axis) {
    return size == 2 && sliding.padding == 0 &&
           sliding.position(result.shape[axis] - 1, 1) < instruction.inputs[0].shape()[axis];
  };
  const bool is_two_by_two =
      has_whole_pairs(pool.down, pool.height, 2) && has_whole_pairs(pool.across, pool.width, 3);
  with_floating_type(instruction.compute, [&]<class T>(T) {
    const auto run = is_two_by_two ? pool_images<T, 2> : pool_images<T, 0>;
    parallel_for(result.shape[0] * result.shape[1], 1, work,
                 [&](Range images) { run(pool, instruction, images); });
  });
}

}  // namespace tapewind::detail::cpu_backend
