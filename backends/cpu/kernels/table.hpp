// The inner loops, which are compiled once per instruction set. They take raw memory and run on the
// calling thread; the rest of the backend cuts instructions into calls to them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/cpu/kernels/micro_op.hpp"
#include "core/instructions/formula.hpp"
#include "core/instructions/operation.hpp"
#include "core/instructions/small_matrices.hpp"
#include "tapewind/dtype.hpp"

namespace tapewind::detail::cpu_backend {

// Elements in rows and columns. Strides count elements.
template <class T>
struct Matrix {
  T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  operator Matrix<const T>() const requires(!std::is_const_v<T>) {
    return {data, row_stride, column_stride};
  }

  T* data;
  int64_t row_stride;
  int64_t column_stride;
};

// A hint that the element `distance` further on will soon be used. It need not exist.
template <class T>
void prefetch(T* near, int64_t distance) {
  const auto address = reinterpret_cast<std::uintptr_t>(near) + distance * sizeof(T);
  __builtin_prefetch(reinterpret_cast<void*>(address),
                     std::is_const_v<T> ? 0 : 1);  // NOLINT(performance-no-int-to-ptr)
}

// A matrix of whichever type its kernel is for.
using Plane = Matrix<void>;

// Applies one function to as many of a, b and c as it takes. Their column strides are 0 or 1, and
// that of `out` is 1. An element's result does not depend on where it lies.
using MapKernel = void (*)(const Plane& a, const Plane& b, const Plane& c, const Plane& out,
                           int64_t rows, int64_t columns);

inline constexpr std::size_t fn_count = static_cast<std::size_t>(Fn::where) + 1;

struct MapKernels {
  std::array<MapKernel, fn_count> functions;  // Null for `constant` and `commit`.
  MapKernel copy;
  // Pairs of functions that are common enough to save a pass for.
  MapKernel add_product;       // a + b * c
  MapKernel subtract_product;  // a - b * c
  MapKernel relu_of_sum;       // relu(a + b)
  MapKernel zero_if_at_most;   // a <= b ? 0 : c
};

// The two do not overlap, unless they are one.
using ConvertKernel = void (*)(const void* from, void* to, int64_t count);

inline constexpr std::size_t dtype_count = static_cast<std::size_t>(DType::float64) + 1;

// out[i] is made from row i of x, or from column i.
template <class T>
using ReduceKernel = void (*)(const T* x, int64_t row_stride, int64_t rows, int64_t columns,
                              T* out);

template <class T>
struct ReduceKernels {
  ReduceKernel<T> rows;
  ReduceKernel<T> columns;
};

// Softmax's arrays, all laid out alike. `x` is the forward result if there is a gradient.
template <class T>
struct SoftmaxBlock {
  static constexpr int64_t max_columns = 512;  // For the kernel that works down columns.

  const T* x;
  const T* gradient;  // Null in the forward pass.
  T* out;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
  bool log;
  // What will be read and written next, laid out likewise. It is fetched while the exponentials are
  // computed, and need not exist.
  const T* next_x;
  T* next_out;
};

// c = scale * (a b) + addend, where a is [m, k] and b is [k, n].
template <class T>
struct TileGemm {
  int64_t m, n, k;
  Matrix<const T> a;
  // b is read in panels of `panel_width` adjacent columns, which start `b_panel_stride` apart.
  const T* b;
  int64_t b_row_stride;
  int64_t b_panel_stride;
  T* c;
  int64_t c_row_stride;
  T scale;
  const T* addend;  // Null for none. It may be c.
  int64_t addend_row_stride;
};

// c = a b, for a few rows of a. The rows of a and c are dense, and so are b's rows or its columns.
template <class T>
struct ThinGemm {
  static constexpr int most_rows = 4;

  int64_t m, n, k;
  Matrix<const T> a;
  Plane b;  // Of whichever type the kernel is for.
  Matrix<T> c;
};

// Products that are no wider than a vector, with their results end to end.
template <class T>
struct SmallGemms {
  static constexpr int64_t most_terms = 16;

  int64_t count, m, n, k;
  Matrix<const T> a, b;  // The first pair.
  int64_t a_stride, b_stride;
  T* c;
};

// One row of a RowNorm.
template <class T>
struct NormRow {
  int64_t length;
  bool centres;
  T shrink, eps;
};

// The Euclidean distances from each of some points to each of others.
template <class T>
struct DistanceBlock {
  static constexpr int panel_vectors = 2;

  int64_t m, n, width;
  const T* a;       // [m, width]
  const T* b;       // [n, width]
  const T* panels;  // b again, as [panels, width, the lanes of `panel_vectors`], padded with NaN.
  T* out;
  int64_t out_row_stride;
};

// Complex numbers, as [line, position]. One of the strides is 1.
template <class T>
struct ComplexMatrix {
  ComplexMatrix from(int64_t line) const {
    return {real + line * line_stride, imag + line * line_stride, line_stride, position_stride};
  }
  operator ComplexMatrix<const T>() const requires(!std::is_const_v<T>) {
    return {real, imag, line_stride, position_stride};
  }

  T* real;
  T* imag;
  int64_t line_stride;
  int64_t position_stride = 1;
};

// Forward Fourier transforms of as many lines as a vector has lanes, or fewer. A *point* is one
// position of them all: a vector of real parts, then one of imaginary parts.
template <class T>
struct FourierBlock {
  static constexpr int greatest_factor = 61;  // Of the length's primes.

  int64_t lines, length;
  const T* roots;  // exp(-2 pi i k / length) for each k below the length, as pairs.
  ComplexMatrix<const T> in;
  ComplexMatrix<T> out;  // It may be `in`.
  const T* twiddles;     // Points that the results are multiplied by. If null, `scale` is.
  T scale;
  T* room;  // For twice `length` points.
};

template <class T>
struct SparseKernels {
  static constexpr int fewest_vectors = 8;
  static constexpr int most_vectors = 12;
  static constexpr int most_terms = 64;
  static constexpr int most_rows = 384;

  // Copies x into a panel of `width` columns, which it may be already, and pads that with zeros.
  // Says whether every element is finite.
  bool (*pack)(const T* x, int64_t row_stride, int64_t rows, int64_t columns, T* panel,
               int64_t width);
  // b is one panel, whose width in vectors grows from the fewest to the most along this array. a
  // has column stride 1.
  std::array<void (*)(TileGemm<T> product), most_vectors - fewest_vectors + 1> multiply;
};

// What factorisations need besides products. Rows are dense, and may run backwards.
template <class T>
struct FactorKernels {
  static constexpr int64_t most_rows = 16;

  // Replaces x, of at most `most_rows` rows, by the solution with a's lower triangle.
  void (*substitute)(Matrix<const T> a, bool has_unit_diagonal, Matrix<T> x, int64_t rows,
                     int64_t columns);
  // out += scale * the sum of weights[i] * row i.
  void (*add_rows)(Matrix<const T> x, int64_t rows, int64_t columns, const T* weights, T scale,
                   T* out);
  // Row i -= weights[i] * vector.
  void (*subtract_outer)(Matrix<T> x, int64_t rows, int64_t columns, const T* weights,
                         const T* vector);
  T (*greatest_magnitude)(const T* x, int64_t count);  // NaN unless all are finite.
  // The sum of weights[i] / (poles[i] - x), and its derivative.
  std::array<T, 2> (*sum_poles)(const T* weights, const T* poles, int64_t count, T x);
};

// The algorithms of small_matrices.hpp, to the same bits, with an item in each lane.
template <class T>
struct InterleavedKernels {
  static constexpr int64_t longest_side = 16;

  using Kernel = void (*)(const small_matrices::Operands<T>& operands, int64_t first_item,
                          int64_t end_item, int64_t n);
  Kernel cholesky, lu, solve;
};

// The entries from `micro_maps` on are for floating point only.
template <class T>
struct KernelsOf {
  MapKernels maps;
  std::array<T (*)(T, T, T), fn_count> scalars;  // The same bits as `maps`, for one element.
  ReduceKernels<T> sum;
  ReduceKernels<T> max;
  ReduceKernels<T> min;
  const ReduceKernels<T>& reduction(ReduceKind kind) const {
    if (kind == ReduceKind::sum) return sum;
    return kind == ReduceKind::max ? max : min;
  }

  std::array<MicroMaps, fn_count> micro_maps;   // The same bits as `maps`.
  void (*softmax_rows)(SoftmaxBlock<T> block);  // The rows follow each other with no gaps.
  void (*softmax_columns)(const SoftmaxBlock<T>& block);
  // Writes each row's maximum, then its log(sum(exp(x - maximum))).
  void (*log_sum_exp)(const T* x, int64_t rows, int64_t length, T* statistics);
  // out = scale * softmax(x), given what `log_sum_exp` wrote.
  void (*scaled_softmax)(const T* x, int64_t length, const T* statistics, T scale, T* out);

  // Writes the standardised x, and returns what its deviations were multiplied by.
  T (*standardise)(const NormRow<T>& row, const T* x, T* z);
  // Turns z into the gradient of x, and adds to those of the weight and of the bias.
  void (*standardise_backward)(const NormRow<T>& row, T scale, const T* gradient, const T* weight,
                               T* z, T* for_weight, T* for_bias);

  int64_t lanes;
  int64_t panel_width;
  void (*multiply_tiles)(const TileGemm<T>& product);
  std::array<void (*)(const ThinGemm<T>& product), dtype_count> multiply_thin;  // By b's type.
  void (*multiply_small)(const SmallGemms<T>& products);
  // out[i] = the dot product of row i with `vector`.
  void (*dot_rows)(const T* x, int64_t row_stride, int64_t rows, int64_t columns, const T* vector,
                   T* out);
  // `rows` and `columns` are those of x.
  void (*transpose)(const T* x, int64_t row_stride, int64_t rows, int64_t columns, T* out,
                    int64_t out_row_stride);
  // Copies x into panels of [rows, panel_width], one after another.
  void (*pack_panels)(const T* x, int64_t row_stride, int64_t rows, int64_t columns, T* out);
  SparseKernels<T> sparse;
  void (*distances)(const DistanceBlock<T>& block);
  void (*fourier)(const FourierBlock<T>& block);
  // Between the spectrum of 2 * half real samples and that of their pairs, for k from 1 to half
  // - 1. It reads `in` up to k = half, and may spoil `out` at 0. The two ways differ in `sign`
  // alone. `roots` has the real parts of exp(-pi i k / half), then the imaginary ones.
  void (*untangle)(const ComplexMatrix<const T>& in, int64_t half, const T* roots, T sign, T scale,
                   const ComplexMatrix<T>& out);
  FactorKernels<T> factors;
  InterleavedKernels<T> interleaved;

  // Between short lines that lie apart, and the same lines end to end. They go in whole vectors, so
  // both arrays need 64 bytes to spare; `join_lines` leaves any value in those of `joined`.
  void (*join_lines)(const T* lines, int64_t stride, int64_t count, int64_t length, T* joined);
  void (*add_lines)(const T* joined, int64_t count, int64_t length, T* lines, int64_t stride);
};

enum class Level : std::uint8_t { baseline, avx2, avx512 };

struct Kernels {
  Level level;
  KernelsOf<float> float32;
  KernelsOf<double> float64;
  KernelsOf<int64_t> int64;
  std::array<std::array<ConvertKernel, dtype_count>, dtype_count> conversions;  // From, then to.

  static constexpr int64_t uniform_run = 256;
  // The float32 elements of a uniform Random, for the run with this number.
  void (*uniform)(std::uint64_t seed, std::uint64_t stream, int64_t run, float* out);
  // Turns uniform draws into normal ones. It goes on to the next multiple of 32.
  void (*make_normal)(float* draws, int64_t count);

  // By the type of x: the sums of x - origin and of its square. Null unless it is a narrower real.
  using Moments = std::array<double, 2> (*)(const void* x, int64_t length, double origin);
  std::array<Moments, dtype_count> moments;
};

// Each file in kernels/ defines one of these, for the level that it is being compiled for.
template <Level>
void install_conversions(Kernels& kernels);
template <Level>
void install_distances(Kernels& kernels);
template <Level>
void install_fourier(Kernels& kernels);
template <Level>
void install_factors(Kernels& kernels);
template <Level>
void install_interleaved(Kernels& kernels);
template <Level>
void install_norms(Kernels& kernels);
template <Level>
void install_random(Kernels& kernels);
template <Level>
void install_thin(Kernels& kernels);
template <Level>
void install_maps(Kernels& kernels);
template <Level>
void install_products(Kernels& kernels);
template <Level>
void install_reductions(Kernels& kernels);
template <Level>
void install_softmax(Kernels& kernels);
template <Level>
void install_sparse(Kernels& kernels);

// Those of the best level that the processor has and TAPEWIND_CPU_LEVEL allows.
Kernels choose_kernels();

inline const Kernels& chosen_kernels() {
  static const Kernels chosen = choose_kernels();
  return chosen;
}

inline ConvertKernel convert_run(DType from, DType to) {
  return chosen_kernels().conversions[static_cast<std::size_t>(from)][static_cast<std::size_t>(to)];
}

template <class T>
const KernelsOf<T>& kernels() {
  if constexpr (std::is_same_v<T, float>) {
    return chosen_kernels().float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return chosen_kernels().float64;
  } else {
    return chosen_kernels().int64;
  }
}

}  // namespace tapewind::detail::cpu_backend
