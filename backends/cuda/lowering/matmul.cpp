#include "backends/cuda/lowering/matmul.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel matmul_kernel{"matmul.cuh", "Matmul", "Product"};
constexpr Kernel small_matmul_kernel{"small_matmul.cuh", "SmallMatmul", "Product"};
constexpr Kernel matmul_stand_in{"matmul_stand_in.cuh", "MatmulStandIn", "Product"};

// Whether the factor can be loaded `width` at a time along its last axis, or the one before.
bool packs(const Factors& factors, bool is_left, Packing axis, int width) {
  Shape shape = factors.epilogue.shape();
  const std::size_t inner = shape.size() - 1;
  shape[inner - 1] = is_left ? factors.m : factors.n;
  shape[inner] = factors.k;
  return width > 1 && is_packed(is_left ? factors.a : factors.b, shape,
                                is_left ? factors.a_strides : factors.b_strides,
                                axis == Packing::inner ? inner : inner - 1, width);
}

Packing packing_of(const Factors& factors, bool is_left, int outer, int inner) {
  if (packs(factors, is_left, Packing::inner, inner)) return Packing::inner;
  const bool packs_outer = packs(factors, is_left, Packing::outer, std::min(outer, pack_width));
  return packs_outer ? Packing::outer : Packing::unpacked;
}

// Each would leave most of a block's tile empty, in our kernel or in cuBLAS's.
bool are_many_and_tiny(const Factors& factors) {
  return factors.batch >= 512 && factors.m * factors.n <= 128 && factors.k <= 64 &&
         factors.epilogue.numel() < (1 << 26);
}

bool prefers_cublas(const Factors& factors, const Target& target) {
  if (are_many_and_tiny(factors)) return target.route == Route::vendor;
  if (factors.k > 16384) return target.route != Route::own;
  return target.leaves_to_vendor(
      static_cast<double>(factors.epilogue.numel()) * static_cast<double>(factors.k),
      is_half(factors.dtype) || factors.allows_tf32);
}

void append_factors(Call& call, const Factors& factors) {
  const Shape& shape = factors.epilogue.shape();
  call.fix_each(shape).fix(factors.k);
  call.pass(factors.a).fix_each(on_axes(factors.a_strides, shape));
  call.pass(factors.b).fix_each(on_axes(factors.b_strides, shape));
}

Call stand_in_call(const Factors& factors, const Tiling& tiling, const Target& target) {
  const int64_t count = factors.epilogue.numel();
  Call call(matmul_stand_in, factors.dtype, index_type(factors.extent));
  call.fix(count, tiling.slices(), tiling.tile_k);
  append_factors(call, factors);
  factors.epilogue.append_to(call, 1, target);
  call.blocks = ceil_div(count * tiling.slices(), default_threads);
  call.shared_bytes = default_threads * size_of(compute_type(factors.dtype));
  return call;
}

}  // namespace

Factors::Factors(const Instruction& instruction)
    : epilogue(instruction),
      a(instruction.inputs[0]),
      b(instruction.inputs[1]),
      dtype(instruction.inputs[0].dtype),
      allows_tf32(std::get<Matmul>(instruction.operation).allows_tf32),
      k(instruction.inputs[0].shape().back()) {
  std::array strides{instruction.inputs[0].layout->strides, instruction.inputs[1].layout->strides};
  epilogue.coalesce(strides, 2);
  const std::size_t last = epilogue.shape().size() - 1;
  std::swap(strides[1][last - 1], strides[1][last]);
  a_strides = strides[0];
  b_strides = strides[1];
  m = epilogue.shape()[last - 1];
  n = epilogue.shape()[last];
  batch = epilogue.numel() / (m * n);
  extent = std::max(
      {epilogue.extent(), extent_of(instruction.inputs[0]), extent_of(instruction.inputs[1])});
}

Factors::Factors(const Matrix& left, const Matrix& right, const Word& result, DType compute)
    : epilogue(Elementwise::store(result, compute, {left.layout.shape[0], right.layout.shape[1]})),
      a(left.first),
      b(right.first),
      a_strides(left.layout.strides),
      b_strides{right.layout.strides[1], right.layout.strides[0]},
      dtype(compute),
      batch(1),
      m(left.layout.shape[0]),
      n(right.layout.shape[1]),
      k(left.layout.shape[1]),
      extent(std::max({m * n, extent_of({m, k}, a_strides), extent_of({n, k}, b_strides)})) {}

Tiling choose_tiling(const Factors& factors, const Target& target) {
  const auto [m, n, k] = std::array{factors.m, factors.n, factors.k};
  const std::size_t inner = factors.epilogue.shape().size() - 1;
  const bool b_runs_along_k = factors.b_strides[inner] == 1;
  const bool packs_k = packs(factors, true, Packing::inner, pack_width) ||
                       packs(factors, false, Packing::inner, pack_width);
  const int64_t threads = int64_t{target.sm_count} * default_threads;
  const int64_t per_thread =
      factors.epilogue.numel() / threads * k + factors.epilogue.numel() % threads * k / threads;

  // Large tiles save loads, as long as there are enough of them to fill the GPU.
  const int most_slices = b_runs_along_k ? 64 : 32;
  const bool fills_with_large = factors.epilogue.numel() / 16 * most_slices >= threads * 3 / 4;
  const int side = per_thread >= 96 && fills_with_large ? 4 : per_thread >= 12 ? 2 : 1;
  Tiling t{};
  t.tile_m = power_of_two_for(m, side);
  const bool has_tiles_to_spare = side == 4 && b_runs_along_k && factors.dtype != DType::float64 &&
                                  factors.epilogue.numel() >= 6 * threads;
  t.tile_n = power_of_two_for(n, has_tiles_to_spare ? 2 * side : side);
  t.tile_k = packs_k ? pack_width : 1;
  const int64_t tiles_m = ceil_div(m, t.tile_m);
  const int64_t tiles_n = ceil_div(n, t.tile_n);
  const int64_t steps = k / t.tile_k;
  // Long sums need a second block on each SM to hide their loads, and a factor that runs
  // along k needs neighbouring threads to cover a cache line of it.
  const int64_t busy_threads = per_thread >= 192 ? threads * 3 / 2 : threads;
  const int64_t wanted =
      std::max<int64_t>(busy_threads / (factors.batch * tiles_m * tiles_n), b_runs_along_k ? 8 : 1);
  const int slices = power_of_two_for(std::min(steps, wanted), most_slices);

  const int tiles = default_threads / slices;
  t.lanes_k = b_runs_along_k ? std::min(slices, 16) : 1;
  const int root = 1 << (std::bit_width(static_cast<unsigned>(tiles)) / 2);
  const int wide = b_runs_along_k ? root : std::max(root, 8);
  t.threads_n = power_of_two_for(tiles_n, std::min(tiles, wide));
  t.threads_m = power_of_two_for(tiles_m, tiles / t.threads_n);
  t.threads_n = tiles / t.threads_m;

  const int words = static_cast<int>(size_of(compute_type(factors.dtype))) / 4;
  const int64_t most_depth = std::clamp(96 / ((t.tile_m + t.tile_n) * t.tile_k * words), 1, 8);
  const int64_t own_steps = ceil_div(steps, slices);
  t.depth = static_cast<int>(ceil_div(own_steps, ceil_div(own_steps, most_depth)));
  return t;
}

Call matmul_call(const Factors& factors, const Tiling& tiling, const Target& target) {
  if (target.wants_stand_ins) return stand_in_call(factors, tiling, target);
  const int block_m = tiling.tile_m * tiling.threads_m;
  const int block_n = tiling.tile_n * tiling.threads_n;
  const bool packs_results = block_m * block_n >= pack_width * default_threads &&
                             block_n % pack_width == 0 && factors.n % pack_width == 0;
  const int width = packs_results ? pack_width : 1;

  Call call(matmul_kernel, factors.dtype, index_type(factors.extent), tiling.tile_m, tiling.tile_n,
            tiling.tile_k, tiling.depth, tiling.threads_m, tiling.threads_n, tiling.lanes_k,
            packing_of(factors, true, tiling.tile_m, tiling.tile_k),
            packing_of(factors, false, tiling.tile_n, tiling.tile_k), width);
  append_factors(call, factors);
  factors.epilogue.append_to(call, width, target);

  // Or the assembler saves registers by putting loads off, and they wait for each other.
  call.body.block.min_blocks_per_sm = factors.dtype == DType::float64 ? 1 : 2;
  call.blocks = factors.batch * ceil_div(factors.m, block_m) * ceil_div(factors.n, block_n);
  const int64_t slice_pitch = matmul_slice_pitch(block_m, block_n);
  call.shared_bytes = static_cast<std::size_t>(tiling.slices() * slice_pitch) *
                      size_of(compute_type(factors.dtype));
  return call;
}

std::optional<Call> small_matmul_call(const Factors& factors, const Target& target) {
  constexpr int64_t most_terms = 64;  // For a column of one thread. They are unrolled.
  const Tiling tiling = choose_tiling(factors, target);
  const int most_lanes = std::min(tiling.slices(), warp_size);
  if (prefers_cublas(factors, target) || factors.k > most_terms * most_lanes) return std::nullopt;

  // Lanes shorten the sums while there are threads to spare. They also read a long row together,
  // where each thread would otherwise have a cache line to itself.
  Shape tiles = factors.epilogue.shape();
  const std::size_t inner = tiles.size() - 1;
  const bool packs_results =
      factors.epilogue.numel() >= 2 * default_threads && factors.n % pack_width == 0;
  const int width = packs_results ? pack_width : 1;
  const int64_t results = factors.epilogue.numel() / width;
  const bool has_long_rows =
      factors.k >= 16 && (factors.n > 1 ? factors.b_strides : factors.a_strides)[inner] == 1;
  const int64_t spare_lanes = std::min(default_threads / results, ceil_div(factors.k, 8));
  const int lanes = power_of_two_for(
      std::max({spare_lanes, int64_t{has_long_rows ? 8 : 1}, ceil_div(factors.k, most_terms)}),
      most_lanes);
  const int rows = power_of_two_for(
      std::min({factors.m, results * lanes / default_threads, most_terms * lanes / factors.k}),
      std::min(lanes, 8));
  tiles[inner - 1] = ceil_div(factors.m, rows);
  tiles[inner] = factors.n / width;
  const int64_t tile_count = factors.batch * tiles[inner - 1] * tiles[inner];

  Call call(small_matmul_kernel, factors.dtype, index_type(factors.extent), factors.k,
            tiling.tile_k, tiling.slices(), lanes, rows, width,
            packing_of(factors, true, 1, tiling.tile_k),
            packing_of(factors, false, width, tiling.tile_k));
  call.fix(tile_count).fix_each(tiles).fix(factors.m);
  call.pass(factors.a).fix_each(on_axes(factors.a_strides, tiles));
  call.pass(factors.b).fix_each(on_axes(factors.b_strides, tiles));
  factors.epilogue.append_to(call, width, target);
  call.set_threads(tile_count * lanes);
  return call;
}

std::optional<Call> multiply(const Matrix& a, const Matrix& b, const Word& result, DType dtype,
                             Launcher& launcher) {
  const Factors factors(a, b, result, dtype);
  const Target& target = launcher.target();
  if (!prefers_cublas(factors, target))
    return matmul_call(factors, choose_tiling(factors, target), target);
  multiply_by_cublas(a, b, result, dtype, launcher);
  return std::nullopt;
}

void lower(Matmul /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const Factors factors(instruction);
  const Target& target = launcher.target();
  if (prefers_cublas(factors, target)) return lower_to_cublas(instruction, launcher);
  if (are_many_and_tiny(factors) && !target.wants_stand_ins) {
    if (const auto call = small_matmul_call(factors, target)) return launcher.launch(*call);
  }
  launcher.launch(matmul_call(factors, choose_tiling(factors, target), target));
}

}  // namespace tapewind::detail::cuda_backend
