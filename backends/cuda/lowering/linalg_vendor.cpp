// Large matrices, by cuSOLVER and cuBLAS. Those work in place and are column-major, so each
// instruction is a copy, their calls, and a kernel or two that finish the results.
#include "backends/cuda/lowering/cusolver.hpp"
#include "backends/cuda/lowering/matmul.hpp"
#include "core/instructions/small_matrices.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr const char* large_file = "large_matrices.cuh";
constexpr Kernel rearrange_kernel{large_file, "Rearrange"};
constexpr Kernel check_pivots_kernel{large_file, "CheckPivots"};
constexpr Kernel order_of_swaps_kernel{large_file, "OrderOfSwaps"};
constexpr Kernel balance_columns_kernel{large_file, "BalanceColumns"};
constexpr Kernel orient_kernel{large_file, "Orient"};

class LargeMatrices : public MatrixSizes {
 public:
  using Routine = CusolverWork::Routine;

  LargeMatrices(const Instruction& instruction, Launcher& launcher)
      : MatrixSizes(instruction),
        input_(instruction.inputs[0]),
        dtype_(instruction.compute),
        launcher_(launcher) {}

  // The same matrices, copied to float64.
  LargeMatrices widened(const Operand& input) const {
    LargeMatrices wide = *this;
    wide.dtype_ = DType::float64;
    wide.input_ = {wide.scratch(m * n), {m * n, n, 1}};
    launcher_.launch(copy_call(input, wide.input_.first, wide.dtype_, input.shape(),
                               Layout(input.shape()).strides, launcher_.target()));
    return wide;
  }

  // With room for so many elements of each item, or ints.
  Word scratch(int64_t count) const { return launcher_.scratch(items * count * size_of(dtype_)); }

  // A launch of so many threads for each item, whose arguments end in the sizes.
  template <class... Sizes>
  void launch(Call& call, int64_t threads, Sizes... sizes) const {
    call.blocks = ceil_div(items * threads, default_threads);
    launcher_.launch(call.fix(items, sizes...));
  }

  struct Changes {
    Rearrangement how = Rearrangement::whole;
    MatrixStack order{{}, {}};
    Word scales{};
  };
  void rearrange(const MatrixStack& from, const Word& to, int64_t rows, int64_t columns,
                 const Changes& changes) const {
    Call call(rearrange_kernel, dtype_);
    from.append_to(call).pass(to, changes.scales, changes.order.first);
    call.fix(changes.order.strides[0], static_cast<int>(changes.how));
    launch(call, rows * columns, rows, columns);
  }

  MatrixStack column_major(const Word& first) const { return {first, {m * n, 1, m}}; }

  MatrixStack column_major_copy() const {
    const Word copy = scratch(m * n);
    rearrange(input_.transposed(), copy, n, m, {});
    return column_major(copy);
  }

  // Column-major too. Returns what each was multiplied by.
  Word copy_balanced(const Word& to, bool is_symmetric, const Word& shifts) const {
    const Word magnitudes = scratch(n);
    const Word scales = scratch(1);
    for (const bool copies : {false, true}) {
      Call call(balance_columns_kernel, dtype_, copies);
      input_.append_to(call).pass(magnitudes, to, scales, shifts).fix(is_symmetric);
      launch(call, n * warp_size, m, n);
    }
    return scales;
  }

  // Returns cuSOLVER's failures.
  Word run(Routine routine, const Word& matrices, const Word& list = {}, const Word& left = {},
           const Word& right = {}) const {
    const Word failures = scratch(1);
    launcher_.call_vendor(
        CusolverWork{routine, dtype_, *this, matrices, failures, list, left, right});
    return failures;
  }

  void check_pivots(const MatrixStack& matrices, FaultKind fault, const Word& failures = {}) const {
    Call call(check_pivots_kernel, dtype_);
    matrices.append_to(call).pass(failures, launcher_.target().faults).fix(static_cast<int>(fault));
    launch(call, n, n);
  }

  void find_spectrum(Routine routine, const Word& work, const Word& values, const Word& right,
                     const Word& left = {}) const {
    const Word shifts = scratch(1);
    const Word scales = copy_balanced(work, routine == Routine::syevd, shifts);
    const Word found = scratch(n);
    run(routine, work, found, left, right);
    Call call(orient_kernel, dtype_);
    launch(call.pass(values, right, left, found, scales, shifts), n * warp_size, m, n);
  }

 private:
  MatrixStack input_;
  DType dtype_;
  Launcher& launcher_;
};

}  // namespace

void lower_to_vendor(Cholesky /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const LargeMatrices all(instruction, launcher);
  const MatrixStack work = all.column_major_copy();
  all.check_pivots(work, FaultKind::cholesky, all.run(CusolverWork::Routine::potrf, work.first));
  all.rearrange(work, instruction.outputs[0], all.n, all.n, {Rearrangement::lower});
}

void lower_to_vendor(Lu /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const LargeMatrices all(instruction, launcher);
  const MatrixStack work = all.column_major_copy();
  const Word swaps = all.scratch(all.n);
  all.run(CusolverWork::Routine::getrf, work.first, swaps);
  all.rearrange(work, instruction.outputs[0], all.n, all.n, {});
  Call call(order_of_swaps_kernel, instruction.compute);
  all.launch(call.pass(swaps, instruction.outputs[1], instruction.outputs[2]), all.n, all.n);
}

void lower_to_vendor(Solve kind, const Instruction& instruction, Launcher& launcher) {
  const LargeMatrices all(instruction, launcher);
  const Operand& result = instruction.outputs[0];
  const MatrixStack order(instruction.inputs[2]);
  const int64_t n = all.n;
  const int64_t columns = result.shape()[2];
  MatrixStack a(instruction.inputs[0]);
  if (kind.fault != FaultKind::none) all.check_pivots(a, kind.fault);
  if (std::min(a.strides[1], a.strides[2]) != 1 || std::max(a.strides[1], a.strides[2]) < n) {
    a = all.column_major_copy();
  }

  const bool scatters = kind.factored == Factored::lu_transposed;
  const Word x = scatters ? all.scratch(n * columns) : Word(result);
  all.rearrange(
      instruction.inputs[1], x, n, columns,
      {kind.factored == Factored::lu ? Rearrangement::gather_rows : Rearrangement::whole, order});
  for (int step = 0; step < small_matrices::Substitution::count(kind.factored); ++step) {
    const small_matrices::Substitution how(kind.factored, step);
    const MatrixStack triangles = how.is_transposed ? a.transposed() : a;
    launcher.call_vendor(TriangularSystems{triangles.first, triangles.strides, how.is_upper,
                                           how.has_unit_diagonal, x, instruction.compute, all.items,
                                           n, columns});
  }
  if (!scatters) return;
  all.rearrange({x, {n * columns, columns, 1}}, result, n, columns,
                {Rearrangement::scatter_rows, order});
}

void lower_to_vendor(Qr /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const LargeMatrices all(instruction, launcher);
  const int64_t k = std::min(all.m, all.n);
  const MatrixStack work = all.column_major(all.scratch(all.m * all.n));
  const Word scales = all.copy_balanced(work.first, false, all.scratch(1));
  const Word taus = all.scratch(k);
  all.run(CusolverWork::Routine::geqrf, work.first, taus);
  all.rearrange(work, instruction.outputs[1], k, all.n,
                {.how = Rearrangement::upper, .scales = scales});
  all.run(CusolverWork::Routine::orgqr, work.first, taus);
  all.rearrange(work, instruction.outputs[0], all.m, k, {});
}

void lower_to_vendor(Eigh /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const auto outputs = instruction.outputs;
  const LargeMatrices all(instruction, launcher);
  constexpr auto routine = CusolverWork::Routine::syevd;
  if (instruction.compute == DType::float64)
    return all.find_spectrum(routine, outputs[1], outputs[0], outputs[1]);

  // In float32 it goes wrong on matrices of low rank with few distinct elements, even when shifted.
  const LargeMatrices wide = all.widened(instruction.inputs[0]);
  const std::array found{wide.scratch(all.n), wide.scratch(all.n * all.n)};
  wide.find_spectrum(routine, found[1], found[0], found[1]);
  for (std::size_t i = 0; i < found.size(); ++i)
    launcher.launch(narrowing_call(found[i], DType::float64, outputs[i], launcher.target()));
}

void lower_to_vendor(Svd /*kind*/, const Instruction& instruction, Launcher& launcher) {
  const LargeMatrices all(instruction, launcher);
  const auto outputs = instruction.outputs;
  all.find_spectrum(CusolverWork::Routine::gesvdj, all.scratch(all.m * all.n), outputs[0],
                    outputs[1], outputs[2]);
}

}  // namespace tapewind::detail::cuda_backend
