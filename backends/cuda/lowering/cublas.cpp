// Products through cuBLAS. Factors that it cannot address are copied first, and an epilogue is a
// map of its own, unless it only adds a 16-bit bias.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <algorithm>
#include <optional>

#include "backends/cuda/lowering/matmul.hpp"
#include "backends/cuda/runtime/handles.hpp"
#include "backends/cuda/runtime/vendor.hpp"
#include "core/instructions/term.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

TAPEWIND_IMPORT(cublas_library, cublasCreate);
TAPEWIND_IMPORT(cublas_library, cublasDestroy);
TAPEWIND_IMPORT(cublas_library, cublasDtrsm_64);
TAPEWIND_IMPORT(cublas_library, cublasGemmEx_64);
TAPEWIND_IMPORT(cublas_library, cublasGemmStridedBatchedEx_64);
TAPEWIND_IMPORT(cublas_library, cublasGetStatusString);
TAPEWIND_IMPORT(cublas_library, cublasSetMathMode);
TAPEWIND_IMPORT(cublas_library, cublasSetStream);
TAPEWIND_IMPORT(cublas_library, cublasSetWorkspace);
TAPEWIND_IMPORT(cublas_library, cublasStrsm_64);
TAPEWIND_IMPORT(cublas_lt_library, cublasLtMatmul);
TAPEWIND_IMPORT(cublas_lt_library, cublasLtMatmulAlgoGetHeuristic);
TAPEWIND_IMPORT(cublas_lt_library, cublasLtMatmulDescSetAttribute);
TAPEWIND_IMPORT(cublas_lt_library, cublasLtMatmulPreferenceSetAttribute);
// The header's inline functions of the shorter names are calls of these.
TAPEWIND_IMPORT(cublas_lt_library, cublasLtMatmulDescInit_internal);
TAPEWIND_IMPORT(cublas_lt_library, cublasLtMatmulPreferenceInit_internal);
TAPEWIND_IMPORT(cublas_lt_library, cublasLtMatrixLayoutInit_internal);

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuda: cuBLAS failed: {}", cublasGetStatusString(status));
}

class Cublas {
 public:
  explicit Cublas(Vendor& vendor) : workspace_(vendor.allocator().block(workspace_bytes)) {
    cublasHandle_t handle = nullptr;
    check_cublas(cublasCreate(&handle));
    handle_.reset(handle);
    check_cublas(cublasSetStream(handle, vendor.stream()));
    // After the stream, which resets it. Without one of ours, cuBLAS allocates during a capture.
    check_cublas(cublasSetWorkspace(handle, workspace_.get(), workspace_bytes));
    // Or partial sums of 16-bit factors are rounded to 16 bits.
    check_cublas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }
  cublasHandle_t handle() const { return handle_.get(); }
  void* workspace() const { return workspace_.get(); }

  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;

 private:
  Allocator::Block workspace_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

// Evenly spaced matrices. cuBLAS is column-major, so it sees each one transposed.
struct Matrices {
  Word first;
  cublasOperation_t operation;
  int64_t pitch;
  int64_t stride;
};

std::optional<Matrices> as_matrices(const Word& first, const Layout& layout, Shape batch) {
  const std::size_t last = layout.rank() - 1;
  Strides strides = layout.strides;
  coalesce(batch, {&strides, 1});
  if (batch.size() > 1) return std::nullopt;

  for (const auto& [dense, spaced] : {std::pair{last, last - 1}, {last - 1, last}}) {
    const int64_t length = layout.shape[dense];
    const int64_t pitch = layout.shape[spaced] == 1 ? length : layout.strides[spaced];
    if ((length == 1 || layout.strides[dense] == 1) && pitch >= length) {
      return Matrices{first, dense == last ? CUBLAS_OP_N : CUBLAS_OP_T, pitch, strides[0]};
    }
  }
  return std::nullopt;
}

Matrices prepare(const Operand& factor, const Shape& batch, Launcher& launcher) {
  if (const auto matrices = as_matrices(factor, *factor.layout, batch)) return *matrices;

  // Batch axes that the factor only repeats along are written out only if they must be.
  Layout dense(factor.shape());
  if (!as_matrices({}, dense, batch)) {
    Shape repeated = factor.shape();
    std::copy(batch.begin(), batch.end(), repeated.begin());
    dense = Layout(repeated);
  }
  void* copy = launcher.scratch(static_cast<std::size_t>(dense.numel) * size_of(factor.dtype));
  launcher.launch_beside(
      copy_call(factor, copy, factor.dtype, dense.shape, dense.strides, launcher.target()));
  return as_matrices(copy, dense, batch).value();
}

cudaDataType cublas_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_16F;
  return dtype == DType::float32 ? CUDA_R_32F : CUDA_R_64F;
}

struct Gemm {
  Matrices a, b;
  Word c;
  DType dtype;  // Of all three.
  int64_t batch, m, n, k;
  bool allows_tf32 = false;

  void operator()(Vendor& vendor) const {
    cublasHandle_t handle = vendor.get<Cublas>().handle();
    if (dtype == DType::float64) return run<double>(handle, CUBLAS_COMPUTE_64F);
    run<float>(handle, allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
  }

  template <class Sum>
  void run(cublasHandle_t handle, cublasComputeType_t compute) const {
    const Sum one = 1;
    const Sum zero = 0;
    const cudaDataType type = cublas_type(dtype);
    check_cublas(batch == 1
                     ? cublasGemmEx_64(handle, b.operation, a.operation, n, m, k, &one,
                                       b.first.data(), type, b.pitch, a.first.data(), type, a.pitch,
                                       &zero, c.data(), type, n, compute, CUBLAS_GEMM_DEFAULT)
                     : cublasGemmStridedBatchedEx_64(
                           handle, b.operation, a.operation, n, m, k, &one, b.first.data(), type,
                           b.pitch, b.stride, a.first.data(), type, a.pitch, a.stride, &zero,
                           c.data(), type, n, m * n, batch, compute, CUBLAS_GEMM_DEFAULT));
  }
};

// One product of 16-bit factors, plus a row. cuBLASLt sees it transposed too.
struct BiasedGemm {
  Gemm gemm;
  Word bias;

  void operator()(Vendor& vendor) const {
    const Cublas& cublas = vendor.get<Cublas>();
    auto* const handle = reinterpret_cast<cublasLtHandle_t>(cublas.handle());  // Which wraps one.
    cublasLtMatmulDescOpaque_t product;
    check_cublas(
        cublasLtMatmulDescInit_internal(&product, sizeof product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const auto describe = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check_cublas(cublasLtMatmulDescSetAttribute(&product, attribute, &value, sizeof value));
    };
    describe(CUBLASLT_MATMUL_DESC_TRANSA, gemm.b.operation);
    describe(CUBLASLT_MATMUL_DESC_TRANSB, gemm.a.operation);
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data());
    auto first = layout_of(gemm.b, gemm.n, gemm.k);
    auto second = layout_of(gemm.a, gemm.k, gemm.m);
    auto result = layout_of({gemm.c, CUBLAS_OP_N, gemm.n, 0}, gemm.n, gemm.m);

    cublasLtMatmulPreferenceOpaque_t wishes;
    check_cublas(cublasLtMatmulPreferenceInit_internal(&wishes, sizeof wishes));
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check_cublas(cublasLtMatmulPreferenceSetAttribute(&wishes, attribute, &value, sizeof value));
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{Cublas::workspace_bytes});
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto alignment :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      wish(alignment, std::uint32_t{Schedule::vector_alignment});
    }
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    check_cublas(cublasLtMatmulAlgoGetHeuristic(handle, &product, &first, &second, &result, &result,
                                                &wishes, 1, &best, &found));
    if (found == 0) check_cublas(CUBLAS_STATUS_NOT_SUPPORTED);
    const float one = 1;
    const float zero = 0;
    check_cublas(cublasLtMatmul(handle, &product, &one, gemm.b.first.data(), &first,
                                gemm.a.first.data(), &second, &zero, gemm.c.data(), &result,
                                gemm.c.data(), &result, &best.algo, cublas.workspace(),
                                Cublas::workspace_bytes, vendor.stream()));
  }

  cublasLtMatrixLayoutOpaque_t layout_of(const Matrices& matrix, int64_t rows,
                                         int64_t columns) const {
    if (matrix.operation == CUBLAS_OP_T) std::swap(rows, columns);
    cublasLtMatrixLayoutOpaque_t layout;
    check_cublas(cublasLtMatrixLayoutInit_internal(&layout, sizeof layout, cublas_type(gemm.dtype),
                                                   rows, columns, matrix.pitch));
    return layout;
  }
};

bool only_adds_bias(const Instruction& instruction, const Gemm& gemm) {
  if (!is_half(gemm.dtype) || instruction.formula == nullptr ||
      *instruction.formula != addition_formula())
    return false;
  const Operand& bias = instruction.inputs[2];
  const auto is_aligned = [](const Word& first, int64_t pitch) {
    return first.is_aligned() && pitch % 8 == 0;
  };
  return gemm.batch == 1 && gemm.c.follows_operand() && bias.is_array() &&
         bias.dtype == gemm.dtype && *bias.layout == Layout({gemm.n}) && is_aligned(bias, 0) &&
         is_aligned(gemm.c, gemm.n) && is_aligned(gemm.a.first, gemm.a.pitch) &&
         is_aligned(gemm.b.first, gemm.b.pitch) && std::max({gemm.m, gemm.n, gemm.k}) < (1 << 30);
}

// Where the product goes before its epilogue: into the output itself, if that loses nothing.
Word place_for_product(const Instruction& instruction, DType dtype, Launcher& launcher) {
  const Operand& output = instruction.outputs[0];
  const bool is_read = std::any_of(
      instruction.inputs.begin(), instruction.inputs.end(),
      [&](const Operand& input) { return input.is_array() && input.word == output.word; });
  if (output.dtype == dtype && !is_read) return output;
  return launcher.scratch(static_cast<std::size_t>(output.layout->numel) * size_of(dtype));
}

}  // namespace

// cuBLAS sees x transposed, and so solves from the right, unless x is a vector.
void TriangularSystems::operator()(Vendor& vendor) const {
  const bool is_row_major = a_strides[2] == 1 && a_strides[1] >= n;
  const bool is_vector = columns == 1;
  const auto solve = [&]<class T>(T one, auto trsm) {
    for (int64_t item = 0; item < items; ++item) {
      check_cublas(trsm(vendor.get<Cublas>().handle(),
                        is_vector ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT,
                        is_upper != is_row_major ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
                        is_vector == is_row_major ? CUBLAS_OP_T : CUBLAS_OP_N,
                        has_unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT,
                        is_vector ? n : columns, is_vector ? 1 : n, &one,
                        a.data<const T>() + item * a_strides[0], a_strides[is_row_major ? 1 : 2],
                        x.data<T>() + item * n * columns, is_vector ? n : columns));
    }
  };
  dtype == DType::float32 ? solve(1.0F, cublasStrsm_64) : solve(1.0, cublasDtrsm_64);
}

void multiply_by_cublas(const Matrix& a, const Matrix& b, const Word& result, DType dtype,
                        Launcher& launcher) {
  launcher.call_vendor(Gemm{as_matrices(a.first, a.layout, {}).value(),
                            as_matrices(b.first, b.layout, {}).value(), result, dtype, 1,
                            a.layout.shape[0], b.layout.shape[1], a.layout.shape[1]});
}

void lower_to_cublas(const Instruction& instruction, Launcher& launcher) {
  const Operand& output = instruction.outputs[0];
  Shape batch = output.shape();
  const int64_t n = batch.back();
  batch.erase(batch.size() - 1);
  const int64_t m = batch.back();
  batch.erase(batch.size() - 1);

  const DType dtype = instruction.inputs[0].dtype;
  const Gemm gemm{prepare(instruction.inputs[0], batch, launcher),
                  prepare(instruction.inputs[1], batch, launcher),
                  place_for_product(instruction, dtype, launcher),
                  dtype,
                  output.layout->numel / (m * n),
                  m,
                  n,
                  instruction.inputs[0].shape().back(),
                  std::get<Matmul>(instruction.operation).allows_tf32};
  if (only_adds_bias(instruction, gemm))
    return launcher.call_vendor(BiasedGemm{gemm, instruction.inputs[2]});
  launcher.call_vendor(gemm);

  if (instruction.formula == nullptr && gemm.c.follows_operand()) return;
  Elementwise epilogue(instruction);
  epilogue.read_result_from(gemm.c, dtype);
  launcher.launch(map_call(std::move(epilogue), launcher.target()));
}

}  // namespace tapewind::detail::cuda_backend
