#include <algorithm>
#include <limits>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/support/scratch.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

template <class T>
void find_distances(const Operand& a, const Operand& b, const Operand& out) {
  constexpr int64_t cached_bytes = 128 << 10;
  const int64_t m = a.shape()[1];
  const int64_t n = b.shape()[1];
  const int64_t width = a.shape()[2];
  const int64_t panel = DistanceBlock<T>::panel_vectors * kernels<T>().lanes;
  const int64_t columns = even_piece(n, ceil_div(cached_bytes / sizeof(T), width), panel);
  const int64_t strips = ceil_div(n, columns);

  // Threads share out the rows of every strip of every item.
  const int64_t work = out.layout->numel * (2 + width / 2);
  parallel_for(a.shape()[0] * strips * m, 4, work, [&](Range own) {
    const Scratch<T> panels(round_up(columns, panel) * width);
    for (int64_t at = own.begin, rows = 0; at < own.end; at += rows) {
      const int64_t item = at / m / strips;
      const int64_t left = at / m % strips * columns;
      const int64_t count = std::min(columns, n - left);
      const T* const others = b.data<const T>() + (item * n + left) * width;
      std::fill(panels.data() + count / panel * panel * width,
                panels.data() + round_up(count, panel) * width,
                std::numeric_limits<T>::quiet_NaN());
      for_each_piece(count, panel, [&](Range part) {
        kernels<T>().transpose(others + part.begin * width, width, part.size(), width,
                               panels.data() + part.begin * width, panel);
      });
      const int64_t row = item * m + at % m;
      rows = std::min(m - at % m, own.end - at);
      kernels<T>().distances({rows, count, width, a.data<const T>() + row * width, others,
                              panels.data(), out.data<T>() + row * n + left, n});
    }
  });
}

}  // namespace

void execute(const Distances& /*distances*/, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    find_distances<T>(instruction.inputs[0], instruction.inputs[1], instruction.outputs[0]);
  });
}

}  // namespace tapewind::detail::cpu_backend
