// A reduction is one launch, unless it is so long that chunks of it are first reduced by
// themselves: that keeps the GPU busy when there are few results, and every running sum short.
#include "backends/cuda/lowering/reduce.hpp"

#include <algorithm>

#include "backends/cuda/lowering/lower.hpp"
#include "core/instructions/term.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel reduce_kernel{"reduce.cuh", "Reduce"};
constexpr Kernel sum_middle_kernel{"sequences.cuh", "SumMiddle"};

constexpr int64_t most_per_thread = 512;
constexpr std::size_t most_partial_bytes = 16;

// The elements that are still to be reduced.
struct Source {
  Word first;
  DType dtype;
  int64_t extent;
  Shape reduced_shape;
  Strides reduced_strides{};
  Strides kept_strides{};
  int64_t length = 1;
  const void* candidates =
      nullptr;  // For argmax and argmin, the only positions that can still win.
};

struct ReduceTiling {
  int64_t lanes;
  bool lanes_adjacent;
  int64_t chunk_length;  // Where it is less than the length, a multiple of reduce_unroll * lanes.
};

ReduceTiling choose_tiling(const Source& x, const Elementwise& results, const Target& target) {
  const int64_t count = results.numel();
  const int64_t resident_threads = int64_t{target.sm_count} * 2048;
  const int64_t fair_share = ceil_div(count * x.length, resident_threads);
  const bool is_large = fair_share > reduce_unroll;

  // Neighbouring threads should read neighbouring elements.
  const bool adjacent = count == 1 || x.reduced_strides[x.reduced_shape.size() - 1] <
                                          x.kept_strides[results.shape().size() - 1];
  const int64_t side_by_side = adjacent ? 1 : power_of_two_for(count, is_large ? 32 : 8);
  const int64_t wanted =
      ceil_div(x.length, is_large && x.length > 256 ? 4 * reduce_unroll : reduce_unroll);
  const int64_t lanes = power_of_two_for(wanted, default_threads / side_by_side);

  const int64_t per_thread = std::clamp<int64_t>(
      ceil_div(fair_share, reduce_unroll) * reduce_unroll, 2 * reduce_unroll, most_per_thread);
  const bool is_short = ceil_div(x.length, lanes) <= std::min(4 * per_thread, most_per_thread);
  return {lanes, adjacent, is_short ? x.length : per_thread * lanes};
}

Call reduce_call(Reduce::Kind kind, DType compute, const Source& x, const ReduceTiling& tiling,
                 int64_t count, const Elementwise& results, const Target& target) {
  const bool is_chunked = tiling.chunk_length < x.length;
  Strides kept_strides{};
  std::copy_n(x.kept_strides.begin(), max_rank - 1 + (is_chunked ? 0 : 1),
              kept_strides.begin() + (is_chunked ? 1 : 0));

  Call call(reduce_kernel, kind, compute, x.dtype, index_type(std::max(x.extent, results.extent())),
            x.reduced_shape.size(), tiling.lanes_adjacent, x.candidates != nullptr);
  call.pass(x.first, x.candidates);
  call.fix(results.numel(), x.length, tiling.chunk_length, tiling.lanes, count, is_chunked);
  call.fix_each(results.shape()).fix_each(on_axes(kept_strides, results.shape()));
  call.fix_each(x.reduced_shape).fix_each(on_axes(x.reduced_strides, x.reduced_shape));
  results.append_to(call, 1, target);
  call.set_threads(results.numel() * tiling.lanes);
  if (tiling.lanes > warp_size) call.warps = 0;
  call.shared_bytes = default_threads * most_partial_bytes;
  return call;
}

Source source_of(const Operand& x, std::uint8_t axes) {
  Source source{x, x.dtype, extent_of(x), {}};
  for (std::size_t axis = 0, kept = 0; axis < x.shape().size(); ++axis) {
    if ((axes >> axis & 1U) == 0) {
      source.kept_strides[kept++] = x.layout->strides[axis];
      continue;
    }
    source.reduced_strides[source.reduced_shape.size()] = x.layout->strides[axis];
    source.reduced_shape.push_back(x.shape()[axis]);
    source.length *= x.shape()[axis];
  }
  coalesce_for_kernel(source.reduced_shape, {&source.reduced_strides, 1});
  return source;
}

// Launches all but the last call, which it returns.
Call last_call(Reduce::Kind kind, DType compute, Source x, Elementwise results,
               Launcher& launcher) {
  const Target& target = launcher.target();
  const DType result_type = finds_position(kind) ? DType::int64 : compute;
  results.coalesce({&x.kept_strides, 1});
  const int64_t count = results.numel();

  ReduceTiling tiling = choose_tiling(x, results, target);
  for (; tiling.chunk_length < x.length; tiling = choose_tiling(x, results, target)) {
    const int64_t chunks = ceil_div(x.length, tiling.chunk_length);
    Shape shape = results.shape();
    shape.insert(0, chunks);
    void* partials =
        launcher.scratch(static_cast<std::size_t>(chunks * count) * size_of(result_type));
    launcher.launch(reduce_call(kind, compute, x, tiling, count,
                                Elementwise::store(partials, result_type, shape), target));
    if (finds_position(kind)) {
      x.candidates = partials;
    } else {
      x = {partials, compute, chunks * count, {chunks}, {count}, Layout(results.shape()).strides};
    }
    x.length = chunks;
  }
  results.pad_rank();
  return reduce_call(kind, compute, x, tiling, count, results, target);
}

}  // namespace

void reduce_partials(Reduce::Kind kind, DType dtype, const Word& partials, int64_t chunks,
                     std::span<const Elementwise> results, Launcher& launcher) {
  PooledVector<Call> calls;
  for (const Elementwise& each : results) {
    const int64_t count = each.numel();
    const int64_t before =
        std::ssize(calls) * chunks * count * static_cast<int64_t>(size_of(dtype));
    const Source x{partials.plus(before),        dtype, chunks * count, {chunks}, {count},
                   Layout(each.shape()).strides, chunks};
    calls.push_back(last_call(kind, dtype, x, each, launcher));
  }
  for (const Call& call : calls)
    &call == calls.data() ? launcher.launch(call) : launcher.launch_beside(call);
}

Call sum_middle_call(const Word& from, const AxisSplit& split, const Word& to, DType dtype) {
  Call call(sum_middle_kernel, dtype, index_type(split.outer * split.length * split.inner));
  call.pass(from, to).fix(split.outer, split.length, split.inner);
  call.blocks = ceil_div(split.outer * split.inner, default_threads);
  return call;
}

void lower(Reduce kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& x = instruction.inputs[0];
  const Operand& output = instruction.outputs[0];
  const Source source = source_of(x, kind.axes);
  if (finds_position(kind.kind)) {
    return launcher.launch(last_call(kind.kind, compute_type(x.dtype), source,
                                     Elementwise::store(output, DType::int64, output.shape()),
                                     launcher));
  }
  const Elementwise results(instruction);
  // Narrow elements that are loaded one by one do not keep the memory busy.
  if (size_of(x.dtype) < 4 && x.layout->numel >= (1 << 20) && source.length >= 64 &&
      x.layout->rank() < max_rank) {
    return reduce_terms(kind, identity_formula(), instruction.compute, {&x, 1}, {&results, 1}, {},
                        launcher);
  }
  launcher.launch(last_call(kind.kind, instruction.compute, source, results, launcher));
}

}  // namespace tapewind::detail::cuda_backend
