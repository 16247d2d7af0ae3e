#include <algorithm>

#include "backends/cuda/lowering/convolution.hpp"
#include "backends/cuda/lowering/images.hpp"
#include "backends/cuda/lowering/reduce.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel depthwise_kernel{"depthwise.cuh", "Depthwise"};
constexpr Kernel depthwise_filters_kernel{"depthwise.cuh", "DepthwiseFilters"};

template <class... Own>
Call depthwise_call(const Kernel& kernel, const ConvolutionCase& work, Own... own) {
  const Operand& x = work.array(Convolution::x);
  const Operand& y = work.array(Convolution::y);
  const int64_t extent =
      std::max({x.layout->numel, y.layout->numel, work.groups * work.filter_size});
  Call call(kernel, x.dtype, work.instruction.compute, signed_index_type(extent), own...,
            work.channels_last, work.window.height, work.window.width, work.down.stride,
            work.across.stride);
  call.pass(x, work.array(Convolution::filters), y).fix(work.batch, work.groups);
  fix_image_axis(call, work.image.height, work.window.height, work.windows.height, work.down);
  fix_image_axis(call, work.image.width, work.window.width, work.windows.width, work.across);
  return call;
}

void find_depthwise_filters(const ConvolutionCase& work, Launcher& launcher) {
  const Operand& filters = work.array(Convolution::filters);
  const DType dtype = work.instruction.compute;
  const int64_t shares = ceil_div(work.filter_size, 9);
  const int64_t lanes = work.channels_last ? 1 : warp_size;
  const int64_t windows = work.batch * work.windows.area();
  const int64_t threads_per_chunk = work.groups * shares * lanes;
  const int64_t wanted = ceil_div(int64_t{launcher.target().sm_count} * 2048, threads_per_chunk);
  const int64_t chunk_length =
      std::clamp<int64_t>(ceil_div(windows, wanted * lanes), 16, 512) * lanes;
  const int64_t chunks = ceil_div(windows, chunk_length);
  void* const partials =
      launcher.scratch(static_cast<std::size_t>(chunks * filters.layout->numel) * size_of(dtype));

  Call call = depthwise_call(depthwise_filters_kernel, work, ceil_div(work.filter_size, shares));
  call.pass(partials).fix(chunks, chunk_length);
  call.blocks = ceil_div(chunks * threads_per_chunk, default_threads);
  launcher.launch(call);
  const Elementwise results = Elementwise::store(filters, filters.dtype, filters.shape());
  reduce_partials(Reduce::Kind::sum, dtype, partials, chunks, {&results, 1}, launcher);
}

}  // namespace

void convolve_depthwise(const ConvolutionCase& work, Launcher& launcher) {
  if (work.result == Convolution::filters) return find_depthwise_filters(work, launcher);
  const auto [height, width] = work.extent_of(work.result);
  const int rows = power_of_two_for(height, 4);
  Call call = depthwise_call(depthwise_kernel, work, work.result == Convolution::x, rows);
  call.blocks =
      ceil_div(work.batch * work.groups * ceil_div(height, rows) * width, default_threads);
  launcher.launch(call);
}

}  // namespace tapewind::detail::cuda_backend
