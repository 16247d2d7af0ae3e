// Iota, Cumsum, LinearScan and Nonzero. A line that is too long for one block's threads is read
// twice: for the totals of its chunks, and then for its sums. Those are thereby the same on every
// run.
#include <algorithm>

#include "backends/cuda/lowering/elementwise.hpp"
#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel iota_kernel{"scan.cuh", "Iota", "Count"};
constexpr Kernel scan_kernel{"scan.cuh", "Scan"};
constexpr Kernel linear_scan_kernel{"linear_scan.cuh", "LinearScan"};

void scan(ScanResult result, AxisSplit split, bool reverse, const Instruction& instruction,
          Launcher& launcher) {
  constexpr int64_t depth = 8;
  const Operand& x = instruction.inputs[0];
  const Operand& out = instruction.outputs[0];
  const int64_t lines = split.outer * split.inner;
  const int64_t filling = int64_t{launcher.target().sm_count} * 2048;
  // Neighbouring threads take neighbouring lines if those lie side by side. A warp needs no
  // barriers.
  const int64_t most_lanes = lines * warp_size >= filling / 2 ? warp_size : default_threads;
  const int64_t lanes =
      split.inner >= warp_size ? 1 : power_of_two_for(ceil_div(split.length, depth), most_lanes);
  const int64_t rounds = ceil_div(split.length, depth * lanes);
  const int64_t wanted =
      std::clamp<int64_t>(filling / (lines * lanes), 1, std::max<int64_t>(4 * lanes, 64));
  const int64_t chunk_length =
      (wanted < 4 || rounds <= 4 ? rounds : ceil_div(rounds, wanted)) * depth * lanes;
  const int64_t chunks = ceil_div(split.length, chunk_length);

  const bool counts = result == ScanResult::places;
  const DType sum = is_floating(x.dtype) && !counts ? DType::float64 : DType::int64;
  const bool packs = split.inner == 1 && split.length % pack_width == 0 && Word(x).is_aligned() &&
                     Word(out).is_aligned();
  void* const totals =
      chunks > 1 ? launcher.scratch(static_cast<std::size_t>(chunks * lines) * size_of(sum))
                 : nullptr;
  const auto launch = [&](ScanResult pass) {
    Call call(scan_kernel, pass, x.dtype, sum, out.dtype, reverse, packs ? pack_width : 1,
              counts ? x.shape().size() : 0);
    call.pass(x, totals, out).fix(lines, split.length, split.inner, lanes, chunks, chunk_length);
    counts ? call.fix_each(x.shape()) : call.fix(0);
    call.blocks = ceil_div(lines * chunks * lanes, default_threads);
    call.shared_bytes = default_threads / warp_size * size_of(sum);
    launcher.launch(call);
  };
  if (chunks > 1) launch(ScanResult::totals);
  launch(result);
}

}  // namespace

void lower(Iota /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const Operand& result = instruction.outputs[0];
  Call call(iota_kernel);
  call.pass(result).fix(result.layout->numel);
  call.blocks = ceil_div(result.layout->numel, default_threads);
  launcher.launch(call);
}

void lower(Cumsum kind, const Instruction& instruction, Launcher& launcher) {
  scan(ScanResult::sums, split_at(instruction.inputs[0].shape(), kind.axis), kind.reverse,
       instruction, launcher);
}

void lower(LinearScan kind, const Instruction& instruction, Launcher& launcher) {
  constexpr int64_t depth = 4;
  const Operand& factors = instruction.inputs[0];
  const Operand& terms = instruction.inputs[1];
  const AxisSplit split = split_at(factors.shape(), 1);
  const int64_t lines = split.outer * split.inner;
  const int64_t lanes =
      split.inner >= warp_size ? 1 : power_of_two_for(ceil_div(split.length, depth), warp_size);
  const int64_t rounds = ceil_div(split.length, depth * lanes);
  const int64_t wanted =
      std::min<int64_t>(launcher.target().sm_count * 1024 / (lines * lanes), 512);
  const int64_t chunk_length =
      (wanted < 4 || rounds <= 8 ? rounds : std::max<int64_t>(ceil_div(rounds, wanted), 4)) *
      depth * lanes;
  const int64_t chunks = ceil_div(split.length, chunk_length);

  // Unsigned, so that integers wrap.
  const TemplateArgument state =
      is_floating(factors.dtype) ? DType::float64 : index_type(INT64_MAX);
  void* const totals =
      chunks > 1 ? launcher.scratch(static_cast<std::size_t>(chunks * lines) * 2 * sizeof(double))
                 : nullptr;
  const auto launch = [&](bool finds_totals) {
    Call call(linear_scan_kernel, finds_totals, factors.dtype, state, terms.is_array(),
              kind.reverse);
    call.pass(factors, terms, totals, instruction.outputs[0]);
    call.fix(lines, split.length, split.inner, lanes, chunks, chunk_length);
    call.blocks = ceil_div(lines * chunks * lanes, default_threads);
    launcher.launch(call);
  };
  if (chunks > 1) launch(true);
  launch(false);
}

void lower(Nonzero /*kind*/, const Instruction& instruction, Launcher& launcher) {
  scan(ScanResult::places, {.length = instruction.inputs[0].layout->numel}, false, instruction,
       launcher);
}

}  // namespace tapewind::detail::cuda_backend
