#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"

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

template <class T>
void normalise(const Softmax& operation, AxisSplit split, const T* x, const T* gradient, T* out) {
  const KernelsOf<T>& table = kernels<T>();
  const int64_t work = split.outer * split.length * split.inner * softmax_work;
  const SoftmaxBlock<T> whole{.x = x,
                              .gradient = gradient,
                              .out = out,
                              .row_stride = split.inner == 1 ? split.length : split.inner,
                              .rows = 0,
                              .columns = 0,
                              .log = operation.kind == Softmax::Kind::log,
                              .next_x = nullptr,
                              .next_out = nullptr};
  if (split.inner == 1) {
    return parallel_for(split.outer, 1, work, [&](Range rows) {
      table.softmax_rows(block_at(whole, rows.begin * split.length, rows.size(), split.length));
    });
  }
  constexpr int64_t width = SoftmaxBlock<T>::max_columns;
  const int64_t strips = ceil_div(split.inner, width);
  parallel_for(split.outer * strips, 1, work, [&](Range part) {
    const auto start = [&](int64_t i) {
      return i / strips * split.length * split.inner + i % strips * width;
    };
    for (int64_t i = part.begin; i < part.end; ++i) {
      auto block = block_at(whole, start(i), split.length,
                            std::min(width, split.inner - i % strips * width));
      // The next block's input, and this block's output a few rows further down.
      block.next_x = whole.x + start(i + 1);
      block.next_out = block.out + std::min<int64_t>(8, split.length) * split.inner;
      table.softmax_columns(block);
    }
  });
}

// Either pass. The second input, if there is one, is the gradient.
template <class T>
void normalise(const Softmax& operation, const Instruction& instruction) {
  const Operand& x = instruction.inputs[0];
  const Operand& out = instruction.outputs[0];
  const Operand& last = instruction.inputs.back();
  const bool is_backward = instruction.inputs.size() == 2;
  const AxisSplit split = split_at(x.shape(), operation.axis);
  if (last.dtype == dtype_of<T>() && out.dtype == dtype_of<T>()) {
    return normalise<T>(operation, split, x.data<T>(), is_backward ? last.data<T>() : nullptr,
                        out.data<T>());
  }
  const int64_t size = split.length * split.inner;
  const int64_t block = rows_to_stage(size);
  parallel_for(split.outer, 1, x.layout->numel * softmax_work, [&](Range part) {
    const Staged<T> given(last, block * size);
    const Staged<T> results(out, block * size);
    for (int64_t at = part.begin; at < part.end; at += block) {
      const AxisSplit some{std::min(block, part.end - at), split.length, split.inner};
      const T* const read = given.read(at * size, some.outer * size);
      normalise<T>(operation, some, is_backward ? x.data<T>() + at * size : read,
                   is_backward ? read : nullptr, results.place_for(at * size));
      results.write(at * size, some.outer * size);
    }
  });
}

}  // namespace

void execute(const Softmax& softmax, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) { normalise<T>(softmax, instruction); });
}

void execute(const SoftmaxBackward& backward, const Instruction& instruction) {
  with_floating_type(instruction.compute,
                     [&]<class T>(T) { normalise<T>(backward.forward, instruction); });
}

}  // namespace tapewind::detail::cpu_backend
