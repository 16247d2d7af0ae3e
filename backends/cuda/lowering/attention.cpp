#include "backends/cuda/lowering/attention.hpp"

#include <algorithm>

#include "backends/cuda/lowering/elementwise.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel attention_kernel{"attention.cuh", "Attention"};
constexpr Kernel of_queries_kernel{"attention.cuh", "AttentionOfQueries"};
constexpr Kernel of_keys_kernel{"attention.cuh", "AttentionOfKeys"};

// How one of the three kernels is cut up: kernels/attention.cuh explains the parameters.
struct AttentionTiling : AttentionTile {
  AttentionTiling(const Kernel& kernel, DType dtype, int64_t widest, const Target& target)
      : dtype(dtype), kept_tiles(&kernel == &attention_kernel ? 1 : 2) {
    if (is_half(dtype) && target.architecture >= 80) {
      multiplier = target.architecture == 90 ? Multiplier::warp_groups : Multiplier::warps;
    }
    const int granule = multiplier == Multiplier::threads ? 32 : 64;
    width = static_cast<int>(ceil_div(widest, granule)) * granule;
    // Results are held in registers.
    const int results = &kernel == &of_keys_kernel && multiplier == Multiplier::threads ? 2 : 1;
    const int most = (dtype == DType::float64 ? 64 : 128) / results;
    for (part = std::min(width, most); width % part != 0;) part -= granule;

    // Tensor cores outrun the loads, unless those start a turn ahead and serve two groups.
    if (multiplier == Multiplier::threads) return;
    stages = 2;
    groups = kept_tiles == 1 ? 2 : 1;
    if (width == 64) blocks_per_sm = kept_tiles == 1 ? 2 : 3;
    if (shared_bytes() > target.shared_bytes) groups = 1;
    if (shared_bytes() > target.shared_bytes) stages = 1;
  }

  std::size_t shared_bytes() const {
    const auto bytes = static_cast<int>(size_of(dtype));
    const int tiles =
        (kept_tiles * groups + 2 * stages) * rows * pitch(multiplier, width, bytes) * bytes;
    return alignment + tiles +
           stages * (statistics * size_of(compute_type(dtype)) +
                     groups * sizeof(unsigned) * group_threads);
  }

  DType dtype;
  int kept_tiles;
  Multiplier multiplier = Multiplier::threads;
  int width, part;
  int groups = 1, stages = 1, blocks_per_sm = 0;
};

void pass_heads(Call& call, const Operand& array) {
  const Layout& layout = *array.layout;
  call.pass(array)
      .fix_each(std::span(layout.strides).first(3))
      .fix(layout.shape[2], layout.shape[3]);
}

// Up to its own arguments. Its blocks share out the rows of `kept`.
Call attention_call(const Kernel& kernel, Attention kind, const Instruction& instruction,
                    const Operand& kept, const Target& target) {
  constexpr int64_t cached_bytes = 32 << 20;
  const auto inputs = instruction.inputs;
  const Operand& query = inputs[Attention::query];
  const Operand& key = inputs[Attention::key];
  const Operand& mask = inputs[Attention::mask];
  const Operand& statistics = &kernel == &attention_kernel
                                  ? instruction.outputs[Attention::statistics]
                                  : inputs[AttentionBackward::statistics];
  const int64_t longest = std::max(query.shape()[2], key.shape()[2]);
  if (longest > (1 << 30))
    fail("cuda: attention takes at most {} queries and keys, not {}", 1 << 30, longest);
  const auto bytes = static_cast<int>(size_of(query.dtype));
  const auto packs = [&](const Operand& array) {
    const bool is_heads = array.is_array() && &array != &mask && &array != &statistics;
    return !is_heads || is_packed(array, array.shape(), array.layout->strides, 3, 16 / bytes);
  };
  const AttentionTiling tiling(
      kernel, query.dtype, std::max(key.shape()[3], inputs[Attention::value].shape()[3]), target);

  Call call(kernel, query.dtype, instruction.compute, mask.dtype, mask.is_array(), kind.causal,
            kind.drops,
            std::all_of(inputs.begin(), inputs.end(), packs) &&
                std::all_of(instruction.outputs.begin(), instruction.outputs.end(), packs),
            tiling.multiplier, tiling.width, tiling.part, tiling.groups, tiling.stages);
  for (const Operand& array : inputs.first(Attention::mask)) pass_heads(call, array);
  const Strides mask_strides = mask.is_array() ? mask.layout->strides : Strides{};
  call.pass(mask).fix_each(std::span(mask_strides).first(4));
  for (const Operand& number : inputs.first(Attention::input_count).subspan(Attention::scale))
    call.pass(number);
  const int64_t heads = kept.shape()[0] * kept.shape()[1];
  call.fix(query.shape()[0], query.shape()[1], query.shape()[1] / key.shape()[1],
           std::clamp<int64_t>(cached_bytes / (2 * longest * tiling.width * bytes), 1, heads));
  call.body.block = {.threads = tiling.groups * AttentionTile::group_threads,
                     .min_blocks_per_sm = tiling.blocks_per_sm};
  call.blocks = heads * ceil_div(kept.shape()[2], int64_t{tiling.groups} * AttentionTile::rows) *
                (tiling.width / tiling.part);
  call.shared_bytes = tiling.shared_bytes();
  return call;
}

}  // namespace

bool fits_attention_kernels(DType dtype, int64_t width, const Target& target) {
  return width <= 512 && AttentionTiling(of_keys_kernel, dtype, width, target).shared_bytes() <=
                             target.shared_bytes;
}

void lower(Attention kind, const Instruction& instruction, Launcher& launcher) {
  Call call = attention_call(attention_kernel, kind, instruction,
                             instruction.inputs[Attention::query], launcher.target());
  pass_heads(call, instruction.outputs[Attention::result]);
  launcher.launch(call.pass(instruction.outputs[Attention::statistics]));
}

void lower(AttentionBackward kind, const Instruction& instruction, Launcher& launcher) {
  const auto inputs = instruction.inputs;
  const auto outputs = instruction.outputs;
  const Shape& queries = inputs[Attention::query].shape();
  const int64_t tiles = queries[0] * queries[1] * ceil_div(queries[2], AttentionTile::rows);
  void* const by_tile = launcher.scratch(static_cast<std::size_t>(tiles) *
                                         AttentionTile::statistics * size_of(instruction.compute));

  Call first = attention_call(of_queries_kernel, kind.forward, instruction,
                              inputs[Attention::query], launcher.target());
  pass_heads(first, inputs[AttentionBackward::result]);
  pass_heads(first, inputs[AttentionBackward::gradient]);
  first.pass(inputs[AttentionBackward::statistics], by_tile);
  pass_heads(first, outputs[Attention::query]);
  launcher.launch(first);

  Call second = attention_call(of_keys_kernel, kind.forward, instruction, inputs[Attention::key],
                               launcher.target());
  pass_heads(second, inputs[AttentionBackward::gradient]);
  second.pass(by_tile);
  pass_heads(second, outputs[Attention::key]);
  pass_heads(second, outputs[Attention::value]);
  launcher.launch(second);
}

}  // namespace tapewind::detail::cuda_backend
