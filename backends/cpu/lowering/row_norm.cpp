// RowNorm and its gradient: a few rows at a time, which reach the epilogue from the cache.
#include <algorithm>

#include "backends/cpu/lowering/epilogue.hpp"
#include "backends/cpu/lowering/execute.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// Calls make_visitor() on each thread, and what that returns with (row, its scale, the standardised
// row), which it may change. Threads start at multiples of `granule`.
template <class T, class MakeVisitor>
void standardise_rows(const NormRow<T>& row, const Instruction& instruction, int64_t granule,
                      MakeVisitor make_visitor) {
  const Operand& x = instruction.inputs[RowNorm::x];
  const LoopNest nest = Epilogue<T>::nest_of(instruction);
  const bool commits = may_commit();
  const int64_t length = row.length;
  const int64_t height = std::min(rows_to_stage(length), x.shape()[0]);
  parallel_for(x.shape()[0], granule, 8 * x.layout->numel, [&](Range part) {
    Epilogue<T> epilogue(*instruction.formula, nest, commits);
    const Staged<T> given(x, length);
    const Scratch<T> block(height * length);
    const auto visit = make_visitor();
    for (int64_t first = part.begin; first < part.end; first += height) {
      const Range rows{first, std::min(first + height, part.end)};
      for (int64_t at = rows.begin; at < rows.end; ++at) {
        T* const z = block.data() + (at - first) * length;
        visit(at, kernels<T>().standardise(row, given.read(at * length, length), z), z);
      }
      epilogue.consume(rows, {0, length}, {block.data(), length, 1});
    }
  });
}

template <class T>
NormRow<T> row_of(RowNorm norm, const Instruction& instruction) {
  return {instruction.inputs[RowNorm::x].shape()[1], norm.centres,
          instruction.inputs[RowNorm::shrink].as<T>(), instruction.inputs[RowNorm::eps].as<T>()};
}

// Bands of rows have sums of their own for the weight and the bias, which keeps those short.
template <class T>
void find_gradients(const NormRow<T>& row, const Instruction& instruction) {
  constexpr int64_t band = 32;
  const int64_t length = row.length;
  const int64_t bands = ceil_div(instruction.inputs[RowNorm::x].shape()[0], band);
  const Scratch<T> sums((2 * bands + 1) * length);
  T* const for_weight = sums.data();
  T* const for_bias = for_weight + bands * length;
  T* const weights = for_bias + bands * length;
  if (const Operand& weight = instruction.inputs[RowNormBackward::weight]; weight.is_array()) {
    convert_run(weight.dtype, dtype_of<T>())(weight.data(), weights, length);
  } else {
    std::fill_n(weights, length, T{1});
  }

  struct Visitor {
    void operator()(int64_t at, T scale, T* z) const {
      const int64_t own = at / band * row.length;
      if (at % band == 0) {
        for (T* const totals : {for_weight, for_bias}) std::fill_n(totals + own, row.length, T{0});
      }
      kernels<T>().standardise_backward(row, scale, gradient.read(at * row.length, row.length),
                                        weights, z, for_weight + own, for_bias + own);
    }
    const NormRow<T>& row;
    Staged<T> gradient;
    const T* weights;
    T *for_weight, *for_bias;
  };
  standardise_rows(row, instruction, band, [&] {
    return Visitor{row,
                   {instruction.inputs[RowNormBackward::gradient], length},
                   weights,
                   for_weight,
                   for_bias};
  });
  const std::span<const Operand> own = instruction.outputs.last(2);
  sum_middle_axis(for_weight, {1, bands, length}, own[0].data<T>());
  sum_middle_axis(for_bias, {1, bands, length}, own[1].data<T>());
}

}  // namespace

void execute(const RowNorm& norm, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    standardise_rows(row_of<T>(norm, instruction), instruction, 1,
                     [] { return [](int64_t, T, T*) {}; });
  });
}

void execute(const RowNormBackward& backward, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    find_gradients(row_of<T>(backward.forward, instruction), instruction);
  });
}

}  // namespace tapewind::detail::cpu_backend
