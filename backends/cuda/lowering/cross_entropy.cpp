#include <algorithm>
#include <optional>

#include "backends/cuda/lowering/lines.hpp"
#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel rows_kernel{"cross_entropy.cuh", "CrossEntropy"};
constexpr Kernel rows_stand_in{"row_stand_ins.cuh", "CrossEntropyStandIn", "CrossEntropy"};
constexpr Kernel total_kernel{"cross_entropy.cuh", "CrossEntropyTotal"};
constexpr Kernel backward_kernel{"cross_entropy.cuh", "CrossEntropyBackward"};

constexpr int64_t fewest_packed_logits = 1 << 15;

// One block needs no second launch for the total, which repays a little crowding.
std::optional<LineLayout> single_block_layout(int64_t rows, int64_t classes) {
  for (const auto& [threads, deepest] : {std::pair(default_threads, 4), std::pair(1024, 8)}) {
    int members = 1;
    while (members < classes && 2 * members * rows <= threads) members *= 2;
    if (rows <= threads && classes <= members * deepest) {
      return LineLayout{
          .depth = depth_for(classes, members), .members = members, .threads = threads};
    }
  }
  return std::nullopt;
}

}  // namespace

void lower(CrossEntropy kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& logits = instruction.inputs[0];
  const Operand& loss = instruction.outputs[0];
  const Operand& statistics = instruction.outputs[1];
  const DType dtype = instruction.compute;
  const int64_t rows = logits.shape()[0];
  const AxisSplit split{rows, logits.shape()[1], 1};

  const LineWork work{
      .split = split, .dtype = dtype, .is_aligned = Word(logits).is_aligned(), .rereads = false};
  const LineLayout layout =
      single_block_layout(rows, split.length).value_or(choose_layout(work, launcher.target()));
  const int64_t blocks = layout.blocks(split);
  const std::size_t partial_bytes = 2 * size_of(dtype);
  const bool stands_in = launcher.target().wants_stand_ins && layout.has_stand_in();
  const bool is_alone = blocks == 1 && !stands_in;
  const void* partials =
      is_alone ? nullptr : launcher.scratch(static_cast<std::size_t>(blocks) * partial_bytes);

  Call call = stands_in ? Call(rows_stand_in, dtype, logits.dtype, kind.total)
                        : Call(rows_kernel, dtype, logits.dtype, index_type(logits.layout->numel),
                               kind.total, is_alone);
  stands_in ? layout.apply_to_stand_in(call, split, dtype) : layout.apply(call, split, dtype);
  call.shared_bytes += partial_bytes * static_cast<std::size_t>(layout.threads / warp_size);
  call.pass(logits, instruction.inputs[1], instruction.inputs[2], loss, statistics, partials,
            launcher.target().faults);
  launcher.launch(call.fix(rows, split.length));
  if (is_alone) return;

  Call total(total_kernel, dtype, kind.total);
  total.shared_bytes = 2 * sizeof(double) * default_threads / warp_size;
  launcher.launch(total.pass(partials, loss, statistics).fix(rows, blocks));
}

void lower(CrossEntropyBackward kind, const Instruction& instruction, Launcher& launcher) {
  const auto inputs = instruction.inputs;
  const Operand& logits = inputs[0];
  const Operand& upstream = inputs[4];
  const Operand& gradient = instruction.outputs[0];
  const int64_t numel = logits.layout->numel;
  const bool packs = !launcher.target().wants_stand_ins && numel >= fewest_packed_logits &&
                     Word(logits).is_aligned() && Word(gradient).is_aligned();
  const int width = !packs ? 1 : is_half(logits.dtype) ? 8 : 4;

  Call call(backward_kernel, instruction.compute, logits.dtype, index_type(numel),
            kind.forward.total, width, upstream.is_number());
  call.pass(logits, inputs[1], inputs[2], inputs[3], upstream, gradient);
  call.fix(logits.shape()[0], logits.shape()[1],
           upstream.is_array() ? upstream.layout->strides[0] : 0, upstream.dtype == DType::int64);
  call.blocks = ceil_div(numel, width * default_threads);
  launcher.launch(call);
}

}  // namespace tapewind::detail::cuda_backend
