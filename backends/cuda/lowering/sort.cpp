// Blocks sort tiles of each line. If few positions are wanted, the best of each tile are sorted
// again; else the tiles are merged in pairs.
#include <algorithm>

#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel sort_spans_kernel{"sort.cuh", "SortSpans", "Sort"};
constexpr Kernel merge_kernel{"sort.cuh", "MergeRuns"};

}  // namespace

void lower(Sort kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& x = instruction.inputs[0];
  const Operand& order = instruction.outputs[0];
  int64_t length = x.shape().back();
  const int64_t lines = x.layout->numel / length;
  const int64_t wanted = order.shape().back();
  const bool is_wide = size_of(x.dtype) == 8 || length >= UINT32_MAX;
  const std::size_t entry_bytes = is_wide ? 16 : 8;
  const auto entries = [&](int64_t pitch) {
    return launcher.scratch(static_cast<std::size_t>(lines * pitch) * entry_bytes);
  };
  const auto launch = [&](Call& call, int64_t blocks, const Word& to, int64_t pitch,
                          bool is_final) {
    call.pass(order, to).fix(is_final, wanted, pitch);
    call.blocks = blocks;
    call.shared_bytes = (sort_tile + default_threads + 2) * entry_bytes;
    launcher.launch(call);
  };

  Word source = x;
  const int64_t few = wanted <= sort_tile / 4
                          ? power_of_two_for(std::max<int64_t>(wanted, sort_depth), sort_tile)
                          : sort_tile;
  for (bool is_first = true; is_first || few < sort_tile; is_first = false) {
    const int64_t span = power_of_two_for(std::max<int64_t>(length, sort_depth), sort_tile);
    const int64_t spans = ceil_div(length, span);
    const int64_t kept = std::min(few, span);
    Call call(sort_spans_kernel, x.dtype, is_wide, kind.descending, is_first);
    call.pass(source).fix(lines, length, span, kept);
    if (spans == 1) return launch(call, ceil_div(lines * span, sort_tile), {}, 0, true);
    length = spans * kept;
    void* const sorted = entries(length);
    launch(call, lines * spans, sorted, length, false);
    source = sorted;
  }
  Word spare = length > 2 * sort_tile ? entries(length) : nullptr;
  for (int64_t run = sort_tile; run < length; run *= 2) {
    // The run is passed, so that one kernel serves all rounds of a plan.
    Call call(merge_kernel, is_wide);
    call.pass(source, Word::constant(run));
    launch(call, lines * length / sort_tile, spare, length, 2 * run >= length);
    std::swap(source, spare);
  }
}

}  // namespace tapewind::detail::cuda_backend
