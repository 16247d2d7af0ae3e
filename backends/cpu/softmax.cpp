#include "backends/cpu/convert.hpp"
#include "backends/cpu/instructions.hpp"
#include "backends/cpu/scratch.hpp"
#include "backends/cpu/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

constexpr int64_t softmax_work = 8;

template <class T>
SoftmaxBlock<T> block_at(SoftmaxBlock<T> block, int64_t offset, int64_t rows, int64_t columns) {
  block.x += offset;
  if (block.gradient != nullptr) block.gradient += offset;
  block.out += offset;
  block.rows = rows;
  block.columns = columns;
  return block;
}

// Short rows would leave lanes idle and spend their time on sums across lanes, so they are turned
// into columns, a few dozen at a time.
template <class T>
void softmax_of_short_rows(const SoftmaxBlock<T>& block) {
  constexpr int64_t batch = 64;
  const KernelsOf<T>& table = kernels<T>();
  const int64_t length = block.columns;
  const Scratch<T> scratch(3 * length * batch);
  T* const x = scratch.data();
  T* const gradient = block.gradient != nullptr ? x + length * batch : nullptr;
  T* const out = x + 2 * length * batch;
  for (int64_t row = 0; row < block.rows; row += batch) {
    const int64_t count = std::min(batch, block.rows - row);
    const int64_t offset = row * length;
    table.transpose(block.x + offset, length, count, length, x, batch);
    if (gradient != nullptr) {
      table.transpose(block.gradient + offset, length, count, length, gradient, batch);
    }
    for (int64_t at = 0; at < batch * length; at += pool::alignment / sizeof(T)) {
      prefetch(block.x + offset, batch * length + at);
      prefetch(block.out + offset, at);
    }
    table.softmax_columns({x, gradient, out, batch, length, count, block.log});
    table.transpose(out, batch, length, count, block.out + offset, length);
  }
}

template <class T>
void normalise(const Softmax& operation, const Operand& x, const T* gradient, T* out) {
  const KernelsOf<T>& table = kernels<T>();
  const AxisSplit split = split_at(x.shape(), operation.axis);
  const int64_t work = x.layout->numel * softmax_work;
  const SoftmaxBlock<T> whole{.x = x.data<const T>(),
                              .gradient = gradient,
                              .out = out,
                              .row_stride = split.inner == 1 ? split.length : split.inner,
                              .rows = 0,
                              .columns = 0,
                              .log = operation.kind == Softmax::Kind::log};
  if (split.inner == 1) {
    const bool rows_are_short = split.length < 4 * table.lanes && split.outer >= table.lanes;
    return parallel_for(split.outer, rows_are_short ? table.lanes : 1, work, [&](Range rows) {
      const auto block = block_at(whole, rows.begin * split.length, rows.size(), split.length);
      if (rows_are_short) return softmax_of_short_rows(block);
      table.softmax_rows(block);
    });
  }
  constexpr int64_t width = SoftmaxBlock<T>::max_columns;
  const int64_t strips = divide_up(split.inner, width);
  parallel_for(split.outer * strips, 1, work, [&](Range part) {
    for (int64_t i = part.begin; i < part.end; ++i) {
      const int64_t column = i % strips * width;
      table.softmax_columns(block_at(whole, i / strips * split.length * split.inner + column,
                                     split.length, std::min(width, split.inner - column)));
    }
  });
}

}  // namespace

void execute(const Softmax& softmax, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    normalise<T>(softmax, instruction.inputs[0], nullptr, instruction.outputs[0].data<T>());
  });
}

void execute(const SoftmaxBackward& backward, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    normalise<T>(backward.forward, instruction.inputs[0], instruction.inputs[1].data<const T>(),
                 instruction.outputs[0].data<T>());
  });
}

}  // namespace tapewind::detail::cpu_backend
