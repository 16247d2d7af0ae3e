#include <algorithm>
#include <numeric>

#include "backends/cuda/lowering/lower.hpp"
#include "backends/cuda/lowering/reduce.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel map_reduce_kernel{"map_reduce.cuh", "MapReduce"};

// The terms' axes, in the order of the first input's memory, and merged where they can be.
struct TermAxes {
  TermAxes(std::uint8_t reduced, std::span<const Operand> inputs) {
    const Layout& first = *inputs[0].layout;
    const auto order = order_in_memory(first);
    const auto reordered = [&](const Strides& steps) {
      return permuted({first.shape, steps}, std::span(order).first(first.rank()));
    };
    for (const Operand& input : inputs) {
      strides.push_back(input.is_array()
                            ? reordered(broadcast_strides(*input.layout, first.rank())).strides
                            : Strides{});
    }
    Shape kept = first.shape;
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      if ((reduced >> axis & 1U) != 0) length *= std::exchange(kept[axis], 1);
    }
    const Layout results(kept);
    count = results.numel;
    strides.push_back(reordered(results.strides).strides);
    shape = reordered(first.strides).shape;
    coalesce_for_kernel(shape, strides);
  }

  bool is_reduced(std::size_t axis) const { return strides.back()[axis] == 0; }

  Shape shape;
  PooledVector<Strides> strides;  // Of each input, and then of the results.
  int64_t count = 1, length = 1;
};

Strides after_chunks(Strides strides, int64_t chunk_stride) {
  std::shift_right(strides.begin(), strides.end(), 1);
  strides[0] = chunk_stride;
  return strides;
}

}  // namespace

void reduce_terms(Reduce reduce, const Formula& formula, DType compute,
                  std::span<const Operand> inputs, std::span<const Elementwise> results,
                  std::span<const Operand> plain, Launcher& launcher) {
  const Target& target = launcher.target();
  const TermAxes axes(reduce.axes, inputs);
  const bool is_along_rows = axes.is_reduced(axes.shape.size() - 1);
  int width = size_of(inputs[0].dtype) < 4 && inputs.size() <= 2 ? 2 * pack_width : pack_width;
  while (axes.shape.back() % width != 0) width /= 2;
  const int64_t count = is_along_rows ? axes.count : axes.count / width;
  const int64_t length = is_along_rows ? axes.length / width : axes.length;

  // Enough threads to fill the GPU, unless they would have under `fewest` terms each.
  constexpr int64_t fewest = 8;
  constexpr int64_t most = 512;
  const int64_t side_by_side = is_along_rows ? 1 : power_of_two_for(count, warp_size);
  const int64_t lanes = power_of_two_for(ceil_div(length, fewest), default_threads / side_by_side);
  const int64_t blocks_per_chunk = ceil_div(count * lanes, default_threads);
  const int64_t wanted = std::max<int64_t>(int64_t{target.sm_count} * 4 / blocks_per_chunk, 1);
  const int64_t chunk_length = std::clamp(ceil_div(length, wanted * lanes), fewest, most) * lanes;
  const int64_t chunks = ceil_div(length, chunk_length);

  const bool is_final = chunks == 1 && !plain.empty();
  const int64_t bytes_each = chunks * axes.count * static_cast<int64_t>(size_of(compute));
  const Word partials =
      is_final ? nullptr : launcher.scratch(static_cast<std::size_t>(bytes_each) * results.size());
  Shape shape = axes.shape;
  shape.insert(0, chunks);
  Elementwise terms(formula, compute, shape);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i].is_array()
        ? terms.add_array(inputs[i], inputs[i].dtype, after_chunks(axes.strides[i], 0))
        : terms.add(inputs[i]);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    terms.add_array(is_final ? Word(plain[i]) : partials.plus(static_cast<int64_t>(i) * bytes_each),
                    compute, after_chunks(axes.strides.back(), chunks > 1 ? axes.count : 0));
  }
  int reduced = 0;
  int64_t extent = std::max(axes.count * axes.length, chunks * axes.count);
  for (std::size_t axis = 0; axis < axes.shape.size(); ++axis)
    reduced |= axes.is_reduced(axis) ? 2 << axis : 0;
  for (const Operand& input : inputs)
    extent = std::max(extent, input.is_array() ? extent_of(input) : 0);

  Call call(map_reduce_kernel, reduce.kind, index_type(extent), reduced, width);
  call.fix(count, length, chunk_length, lanes).fix_each(shape);
  terms.append_to(call, width, target);
  call.blocks = blocks_per_chunk * chunks;
  call.shared_bytes =
      default_threads * results.size() * (is_along_rows ? 1 : width) * size_of(compute);
  launcher.launch(call);
  if (!is_final) reduce_partials(reduce.kind, compute, partials, chunks, results, launcher);
}

void lower(MapReduce kind, const Instruction& instruction, Launcher& launcher) {
  reduce_terms(kind.reduce, *instruction.formula, instruction.compute, instruction.inputs,
               stores_to(instruction.outputs), instruction.outputs, launcher);
}

}  // namespace tapewind::detail::cuda_backend
