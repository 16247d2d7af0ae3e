#include <algorithm>

#include "backends/cuda/lowering/lines.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "backends/cuda/lowering/reduce.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel row_norm_kernel{"row_norm.cuh", "RowNorm"};
constexpr Kernel row_norm_backward_kernel{"row_norm.cuh", "RowNormBackward"};

// How kernels/row_norm.cuh shares out the rows.
struct NormLayout {
  // A thread is to hold about so many elements.
  NormLayout(const Instruction& instruction, int elements) : instruction(instruction) {
    const auto own = instruction.inputs.first(traits_of(instruction.operation).own_inputs);
    const bool is_aligned = std::all_of(own.begin(), own.end(), [](const Operand& input) {
      return !input.is_array() || Word(input).is_aligned();
    });
    if (is_aligned && length % widest_pack(instruction.compute) == 0)
      width = widest_pack(instruction.compute);
    const int64_t packs = length / width;
    members = power_of_two_for(std::max(ceil_div(length, elements), std::min<int64_t>(packs, 8)),
                               default_threads);
    depth = depth_for(packs, members);
    turns = ceil_div(rows * members, default_threads);
  }

  void start(Call& call, RowNorm norm) const {
    call.specialise(
        index_type(std::max(epilogue.extent(), turns * default_threads / members * length)));
    call.specialise(norm.centres);
    for (const int size : {width, depth, members}) call.specialise(size);
    const auto inputs = instruction.inputs;
    call.pass(inputs[RowNorm::x], inputs[RowNorm::shrink], inputs[RowNorm::eps]).fix(rows, length);
    call.shared_bytes =
        std::size_t{3} * 2 * default_threads / warp_size * size_of(instruction.compute);
  }

  const Instruction& instruction;
  Elementwise epilogue{instruction};
  int64_t rows = epilogue.shape()[0];
  int64_t length = epilogue.shape()[1];
  int width = 1, depth = 1, members = 1;
  int64_t turns = 1;  // Of a block's worth of rows.
};

}  // namespace

void lower(RowNorm kind, const Instruction& instruction, Launcher& launcher) {
  const NormLayout layout(instruction, 32);
  Call call(row_norm_kernel, instruction.inputs[RowNorm::x].dtype);
  layout.start(call, kind);
  layout.epilogue.append_to(call, layout.width, launcher.target());
  call.blocks = layout.turns;
  launcher.launch(call);
}

void lower(RowNormBackward kind, const Instruction& instruction, Launcher& launcher) {
  constexpr int blocks_per_sm = 2;
  constexpr int64_t most_turns = 512;  // So that sums stay short.
  const NormLayout layout(instruction, 16);
  const DType dtype = instruction.compute;
  const Operand& gradient = instruction.inputs[RowNormBackward::gradient];
  const Operand& weight = instruction.inputs[RowNormBackward::weight];
  const int64_t blocks =
      std::min(layout.turns, std::max(int64_t{launcher.target().sm_count} * blocks_per_sm,
                                      ceil_div(layout.turns, most_turns)));
  void* const partials =
      launcher.scratch(static_cast<std::size_t>(2 * blocks * layout.length) * size_of(dtype));

  Call call(row_norm_backward_kernel, instruction.inputs[RowNorm::x].dtype, gradient.dtype,
            weight.is_array() ? weight.dtype : dtype, weight.is_array());
  layout.start(call, kind.forward);
  call.pass(gradient, weight, partials).fix(blocks);
  layout.epilogue.append_to(call, layout.width, launcher.target());
  call.blocks = blocks;
  if (dtype == DType::float32) call.body.block.min_blocks_per_sm = blocks_per_sm;
  call.shared_bytes =
      static_cast<std::size_t>(default_threads * layout.depth * layout.width) * size_of(dtype);
  launcher.launch(call);
  reduce_partials(Reduce::Kind::sum, dtype, partials, blocks,
                  stores_to(instruction.outputs.last(2)), launcher);
}

}  // namespace tapewind::detail::cuda_backend
