#include <bit>

#include "backends/cuda/lowering/elementwise.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "core/instructions/term.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel map_kernel{"map.cuh", "Map"};
constexpr Kernel map_rows_kernel{"map.cuh", "MapRows", "Map"};

// Below this, latency is all that counts, and an element to a thread has the least.
constexpr int64_t least_packed_elements = 1 << 15;

}  // namespace

Call map_call(Elementwise work, const Target& target) {
  work.coalesce();
  const auto packs = [&](int width) {
    return !target.wants_stand_ins && work.numel() >= least_packed_elements &&
           work.shape().back() % width == 0;
  };
  constexpr int depth = 4;
  if (const int shared = work.shared_rows(); std::popcount(static_cast<unsigned>(shared)) >= 2 &&
                                             work.numel() >= 1 << 20 && packs(pack_width) &&
                                             work.shape()[0] % depth == 0) {
    Call call(map_rows_kernel, index_type(work.extent()), pack_width, depth, shared);
    call.fix(work.numel()).fix_each(work.shape());
    work.append_to(call, pack_width, target);
    call.blocks = ceil_div(work.numel() / (depth * pack_width), default_threads);
    return call;
  }
  const int widest = work.has_halves() && packs(2 * pack_width) ? 2 * pack_width : pack_width;
  const int width = packs(widest) ? widest : 1;
  if (width == 1) work.pad_rank();

  Call call(map_kernel, index_type(work.extent()), width);
  call.fix(work.numel()).fix_each(work.shape());
  work.append_to(call, width, target);
  call.set_threads(work.numel() / width);
  return call;
}

Call copy_call(const Operand& from, const Word& to, DType dtype, const Shape& shape,
               const Strides& strides, const Target& target) {
  Elementwise copy(identity_formula(), compute_type(dtype), shape);
  copy.add(from);
  copy.add_array(to, dtype, strides);
  return map_call(std::move(copy), target);
}

Call narrowing_call(const Word& from, DType dtype, const Operand& result, const Target& target) {
  Elementwise narrowing(identity_formula(), dtype, result.shape());
  narrowing.add_array(from, dtype, result.layout->strides);
  narrowing.add(result);
  return map_call(std::move(narrowing), target);
}

void lower(Map /*kind*/, const Instruction& instruction, Launcher& launcher) {
  launcher.launch(map_call(Elementwise(instruction), launcher.target()));
}

}  // namespace tapewind::detail::cuda_backend
