// Large convolutions go to cuDNN. Small ones stay with our kernel, and so inside a plan's graph.
#include "backends/cuda/lowering/convolution.hpp"

#include <algorithm>

#include "backends/cuda/lowering/elementwise.hpp"
#include "backends/cuda/lowering/images.hpp"
#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel convolution_kernel{"images.cuh", "Convolution"};

// One group's product and its tiles, as the kernel has them.
struct ImplicitProduct {
  using Tile = ConvolutionTile;

  static ImplicitProduct of(const ConvolutionCase& work) {
    const int64_t windows = work.batch * work.windows.area();
    if (work.result == Convolution::y) return {work.out_channels, windows, work.filter_size};
    if (work.result == Convolution::filters) return {work.out_channels, work.filter_size, windows};
    return {work.in_channels, work.batch * work.image.area(),
            work.out_channels * work.window.area()};
  }

  int64_t m, n, k;
  int64_t rows_each = m > 2 * Tile::side ? 4 : ceil_div(m, Tile::side);
  int64_t tiles = ceil_div(m, Tile::side* rows_each) * ceil_div(n, Tile::block_n);
  int64_t shared_elements = Tile::block_k * (Tile::pitch(Tile::side * static_cast<int>(rows_each)) +
                                             Tile::pitch(Tile::block_n));
};

bool prefers_cudnn(const ConvolutionCase& work, const Target& target) {
  const double multiplications = static_cast<double>(work.array(Convolution::y).layout->numel) *
                                 static_cast<double>(work.filter_size);
  // cuDNN's repeatable algorithm does not cut up the long sums of a few 1 x 1 filters.
  const bool has_few_sums = work.result == Convolution::filters && work.window.area() == 1 &&
                            work.out_channels * work.in_channels <= 128 * 128;
  if (has_few_sums && !suits_tensor_cores(work)) return target.route == Route::vendor;
  // Our tiles are mostly empty where each group has only a few channels.
  const int64_t waste = ceil_div(ConvolutionTile::side, ImplicitProduct::of(work).m);
  return target.leaves_to_vendor(multiplications * static_cast<double>(waste),
                                 suits_tensor_cores(work));
}

// The three arrays, by role, in the compute type.
using Arrays = std::array<Word, 3>;

void convolve_by_own_kernel(const ConvolutionCase& work, const Arrays& arrays, Launcher& launcher) {
  const ImplicitProduct product = ImplicitProduct::of(work);
  const int64_t tiles = work.groups * product.tiles;
  // It takes four blocks on each SM to hide the gathering; with too few tiles, k is cut up.
  const int64_t steps = ceil_div(product.k, ConvolutionTile::block_k);
  const int64_t wanted = std::max<int64_t>(int64_t{launcher.target().sm_count} * 4 / tiles, 1);
  const int64_t chunk_steps = std::max<int64_t>(ceil_div(steps, wanted), 4);
  const int64_t chunks = ceil_div(steps, chunk_steps);

  const Word result = arrays.at(work.result);
  const DType dtype = work.instruction.compute;
  const int64_t count = work.array(work.result).layout->numel;
  const Word partials =
      chunks == 1 ? result
                  : launcher.scratch(static_cast<std::size_t>(chunks * count) * size_of(dtype));
  const auto inputs = work.instruction.inputs;
  const int64_t extent =
      std::max({chunks * count, inputs[0].layout->numel, inputs[1].layout->numel});

  Call call(convolution_kernel, dtype, signed_index_type(extent), work.result, product.rows_each,
            work.channels_last);
  for (const auto role : {Convolution::x, Convolution::filters, Convolution::y}) {
    call.pass(role == work.result ? partials : arrays.at(role));
  }
  call.fix(product.m, product.n, product.k, chunk_steps * ConvolutionTile::block_k, work.groups,
           work.in_channels, work.out_channels);
  fix_image_axis(call, work.image.height, work.window.height, work.windows.height, work.down);
  fix_image_axis(call, work.image.width, work.window.width, work.windows.width, work.across);
  call.blocks = chunks * tiles;
  call.shared_bytes = static_cast<std::size_t>(product.shared_elements) * size_of(dtype);
  launcher.launch(call);
  if (chunks > 1) launcher.launch(sum_middle_call(partials, {1, chunks, count}, result, dtype));
}

void convolve_through_float32(const ConvolutionCase& work, Launcher& launcher) {
  const Target& target = launcher.target();
  Arrays copies;
  for (const auto role : {Convolution::x, Convolution::filters, Convolution::y}) {
    const Layout& layout = *work.array(role).layout;
    copies.at(role) = launcher.scratch(static_cast<std::size_t>(layout.numel) * sizeof(float));
    if (role == work.result) continue;
    launcher.launch_beside(copy_call(work.array(role), copies.at(role), DType::float32,
                                     layout.shape, layout.strides, target));
  }
  convolve_by_own_kernel(work, copies, launcher);
  launcher.launch(
      narrowing_call(copies.at(work.result), DType::float32, work.array(work.result), target));
}

}  // namespace

// Tensor cores read the channels of one pixel together.
bool prefers_channels_last(const ConvolutionCase& work, const Target& target) {
  if (work.is_depthwise() && work.groups < warp_size) return false;
  return suits_tensor_cores(work) && prefers_cudnn(work, target);
}

void lower(Convolution kind, const Instruction& instruction, Launcher& launcher) {
  const ConvolutionCase work(kind, instruction);
  if (work.is_depthwise() && launcher.target().route != Route::vendor)
    return convolve_depthwise(work, launcher);
  if (prefers_cudnn(work, launcher.target()) && convolve_by_cudnn(work, launcher)) return;
  if (is_half(work.array(work.result).dtype)) return convolve_through_float32(work, launcher);
  convolve_by_own_kernel(
      work,
      {work.array(Convolution::x), work.array(Convolution::filters), work.array(Convolution::y)},
      launcher);
}

}  // namespace tapewind::detail::cuda_backend
