#include "backends/cuda/lowering/linalg.hpp"

#include "core/instructions/small_matrices.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

template <class Algorithm>
struct SmallKernel : Kernel {};

constexpr const char* small_file = "small_matrices.cuh";
constexpr SmallKernel<small_matrices::Cholesky> cholesky_kernel{
    {small_file, "SmallCholesky", "Cholesky"}};
constexpr SmallKernel<small_matrices::Lu> lu_kernel{{small_file, "SmallLu", "Lu"}};
constexpr SmallKernel<small_matrices::Solve> solve_kernel{{small_file, "SmallSolve", "Solve"}};
constexpr SmallKernel<small_matrices::Qr> qr_kernel{{small_file, "SmallQr", "Qr"}};
constexpr SmallKernel<small_matrices::Eigh> eigh_kernel{{small_file, "SmallEigh", "Eigh"}};
constexpr SmallKernel<small_matrices::Svd> svd_kernel{{small_file, "SmallSvd", "Svd"}};
constexpr SmallKernel<small_matrices::Squarings> squarings_kernel{
    {small_file, "SmallSquarings", "Squarings"}};
constexpr Kernel square_once_kernel{"large_matrices.cuh", "SquareOnce", "Squarings"};

constexpr int64_t widest_for_thread = 4;

// NVIDIA's libraries take the items one by one, and a block beats them on one matrix up to about
// `side`. With more items, our blocks work side by side.
bool is_for_vendor(const Instruction& instruction, const Launcher& launcher, int64_t side) {
  if (const Route route = launcher.target().route; route != Route::automatic)
    return route == Route::vendor;
  const MatrixSizes sizes(instruction);
  return sizes.m * sizes.n > side * side * std::min<int64_t>(sizes.items, 8);
}

// The algorithm takes m by n matrices, or for a Solve n of the result's columns at a time.
template <class Algorithm>
void launch_small(const SmallKernel<Algorithm>& kernel, const Instruction& instruction,
                  Launcher& launcher, FaultKind fault = FaultKind::none) {
  const Target& target = launcher.target();
  auto [items, m, n] = MatrixSizes(instruction);
  const auto* const solve = std::get_if<Solve>(&instruction.operation);
  const int64_t columns = solve != nullptr ? instruction.outputs[0].shape()[2] : n;
  const bool is_for_thread = std::max(m, n) <= widest_for_thread;
  if (solve != nullptr) n = is_for_thread ? 1 : std::min<int64_t>(columns, 16);
  const int64_t parts = ceil_div(columns, n);

  constexpr std::size_t shared_for_warps = 64 * 1024;
  const std::size_t bytes =
      Algorithm::space(static_cast<int>(m), static_cast<int>(n)) * size_of(instruction.compute);
  const bool fills_gpu = items * parts >= 4 * target.sm_count;
  const bool is_for_warp =
      (m * n <= 100 || fills_gpu) && bytes * (default_threads / warp_size) <= shared_for_warps;
  const int members = is_for_thread ? 1 : is_for_warp ? warp_size : default_threads;
  const int teams = default_threads / members;
  const int width = power_of_two_for(solve != nullptr ? n : std::max(m, n), is_for_warp ? 8 : 16);
  // A loop's kernel needs a little more.
  const bool is_in_shared = !is_for_thread && teams * bytes + 4096 <= target.shared_bytes;

  Call call = is_for_thread ? Call(kernel, instruction.compute, 1, 1, m, n, false)
                            : Call(kernel, instruction.compute, members, width, 0, 0, is_in_shared);
  call.blocks = ceil_div(items * parts, teams);
  if (is_for_thread) call.set_threads(items * parts);
  if (is_in_shared) call.shared_bytes = teams * bytes;

  Word order;
  int64_t order_stride = 0;
  if (solve != nullptr && instruction.inputs[2].is_array()) {
    order = instruction.inputs[2];
    order_stride = instruction.inputs[2].layout->strides[0];
  }
  std::array<Word, 3> outputs;
  for (std::size_t next = 0; const Operand& output : instruction.outputs) {
    (output.dtype == DType::int32 ? order : outputs.at(next++)) = output;
  }
  MatrixStack(instruction.inputs[0]).append_to(call);
  (instruction.inputs.size() > 1 ? MatrixStack(instruction.inputs[1]) : MatrixStack({}, {}))
      .append_to(call);
  call.pass(order).fix(order_stride).pass(outputs[0], outputs[1], outputs[2]);
  call.fix(columns, solve != nullptr ? static_cast<int>(solve->factored) : 0);
  const void* scratch =
      is_for_thread || is_in_shared ? nullptr : launcher.scratch(items * parts * bytes);
  launcher.launch(
      call.pass(scratch, target.faults).fix(static_cast<int>(fault), items, parts, m, n));
}

}  // namespace

void lower(Cholesky kind, const Instruction& instruction, Launcher& launcher) {
  if (is_for_vendor(instruction, launcher, 96)) return lower_to_vendor(kind, instruction, launcher);
  launch_small(cholesky_kernel, instruction, launcher, FaultKind::cholesky);
}

void lower(Lu kind, const Instruction& instruction, Launcher& launcher) {
  if (is_for_vendor(instruction, launcher, 96)) return lower_to_vendor(kind, instruction, launcher);
  launch_small(lu_kernel, instruction, launcher);
}

void lower(Solve kind, const Instruction& instruction, Launcher& launcher) {
  if (is_for_vendor(instruction, launcher, 96)) return lower_to_vendor(kind, instruction, launcher);
  launch_small(solve_kernel, instruction, launcher, kind.fault);
}

void lower(Qr kind, const Instruction& instruction, Launcher& launcher) {
  if (is_for_vendor(instruction, launcher, 64)) return lower_to_vendor(kind, instruction, launcher);
  launch_small(qr_kernel, instruction, launcher);
}

void lower(Eigh kind, const Instruction& instruction, Launcher& launcher) {
  if (is_for_vendor(instruction, launcher, 48)) return lower_to_vendor(kind, instruction, launcher);
  launch_small(eigh_kernel, instruction, launcher);
}

void lower(Svd kind, const Instruction& instruction, Launcher& launcher) {
  if (is_for_vendor(instruction, launcher, 48)) return lower_to_vendor(kind, instruction, launcher);
  launch_small(svd_kernel, instruction, launcher);
}

void lower(Squarings /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const auto [items, m, n] = MatrixSizes(instruction);
  if (n <= SquareTile::side) return launch_small(squarings_kernel, instruction, launcher);
  const std::size_t element = size_of(instruction.compute);
  const void* spare = launcher.scratch(items * n * n * element);
  const int64_t tiles = ceil_div(n, SquareTile::side);
  for (int step = 0; step < Squarings::most; ++step) {
    Call call(square_once_kernel, instruction.compute);
    MatrixStack(instruction.inputs[0]).append_to(call);
    MatrixStack(instruction.inputs[1]).append_to(call);
    call.pass(instruction.outputs[0], spare, Word::constant(step)).fix(n);
    call.blocks = items * tiles * tiles;
    call.shared_bytes = 2 * SquareTile::depth * SquareTile::pitch * element;
    launcher.launch(call);
  }
}

}  // namespace tapewind::detail::cuda_backend
