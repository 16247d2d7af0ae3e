// Large convolutions go to cuDNN. Small ones stay with our kernel, and so inside a plan's graph.
#include <algorithm>

#include "backends/cuda/lowering/cudnn_convolution.hpp"
#include "backends/cuda/lowering/images.hpp"
#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel convolution_kernel{"images.cuh", "Convolution"};
constexpr Kernel sum_chunks_kernel{"sequences.cuh", "SumMiddle"};

// One group's product and its tiles, as the kernel has them.
struct ImplicitProduct {
  static constexpr int64_t side = 16;
  static constexpr int64_t block_n = 64;
  static constexpr int64_t block_k = 32;

  static ImplicitProduct of(const ConvolutionCase& work) {
    const int64_t windows = work.batch * work.windows.area();
    if (work.result == Convolution::y) return {work.out_channels, windows, work.filter_size};
    if (work.result == Convolution::filters) return {work.out_channels, work.filter_size, windows};
    return {work.in_channels, work.batch * work.image.area(),
            work.out_channels * work.window.area()};
  }

  int64_t m, n, k;
  int64_t rows_each = m > 2 * side ? 4 : ceil_div(m, side);
  int64_t tiles = ceil_div(m, side* rows_each) * ceil_div(n, block_n);
  int64_t shared_elements = block_k * (side * rows_each + 4 + block_n + 4);
};

bool prefers_cudnn(const ConvolutionCase& work, const Target& target) {
  if (target.route != Route::automatic) return target.route == Route::vendor;
  const double multiplications = static_cast<double>(work.array(Convolution::y).layout->numel) *
                                 static_cast<double>(work.filter_size);
  // Our tiles are mostly empty where each group has only a few channels.
  const int64_t waste = ceil_div(ImplicitProduct::side, ImplicitProduct::of(work).m);
  return multiplications * static_cast<double>(waste) > 2e6 * target.processors;
}

void convolve_by_own_kernel(const ConvolutionCase& work, Launcher& launcher) {
  const ImplicitProduct product = ImplicitProduct::of(work);
  const int64_t tiles = work.groups * product.tiles;
  // With too few tiles to fill the GPU, k is cut into chunks.
  const int64_t steps = ceil_div(product.k, ImplicitProduct::block_k);
  const int64_t wanted = std::max<int64_t>(int64_t{launcher.target().processors} * 2 / tiles, 1);
  const int64_t chunk_steps = std::max<int64_t>(ceil_div(steps, wanted), 4);
  const int64_t chunks = ceil_div(steps, chunk_steps);

  const Operand& result = work.array(work.result);
  const int64_t count = result.layout->numel;
  const Word partials =
      chunks == 1
          ? Word(result)
          : launcher.scratch(static_cast<std::size_t>(chunks * count) * size_of(result.dtype));
  const auto inputs = work.instruction.inputs;
  const int64_t extent =
      std::max({chunks * count, inputs[0].layout->numel, inputs[1].layout->numel});

  Call call(convolution_kernel, result.dtype, signed_index_type(extent), work.result,
            product.rows_each);
  for (const auto role : {Convolution::x, Convolution::filters, Convolution::y}) {
    call.pass(role == work.result ? partials : Word(work.array(role)));
  }
  call.fix(product.m, product.n, product.k, chunk_steps * ImplicitProduct::block_k, work.groups,
           work.in_channels, work.out_channels);
  fix_image_axis(call, work.image.height, work.window.height, work.windows.height, work.down);
  fix_image_axis(call, work.image.width, work.window.width, work.windows.width, work.across);
  call.blocks = chunks * tiles;
  call.shared_bytes = static_cast<std::size_t>(product.shared_elements) * size_of(result.dtype);
  launcher.launch(call);
  if (chunks == 1) return;

  Call sum(sum_chunks_kernel, result.dtype, index_type(chunks * count));
  sum.pass(partials, result).fix(1, chunks, count);
  sum.blocks = ceil_div(count, usual_threads);
  launcher.launch(sum);
}

}  // namespace

void lower(Convolution kind, const Instruction& instruction, Launcher& launcher) {
  const ConvolutionCase work(kind, instruction);
  if (prefers_cudnn(work, launcher.target()) && convolve_by_cudnn(work, launcher)) return;
  convolve_by_own_kernel(work, launcher);
}

}  // namespace tapewind::detail::cuda_backend
