// The kinds of instruction, each with the operands that a backend may count on.
//
// Unless a kind says otherwise:
// - inputs have any strides, and the instruction's compute type;
// - outputs are contiguous, are written whole, and overlap nothing;
// - a 16-bit array reaches only the kinds whose traits say so;
// - no array is empty, and ops have checked every shape and type.
//
// An index out of range is a *fault*: the kernel reports it (see Backend::wait), touches no memory
// that it should not, and finishes with the stand-in values given here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "core/instructions/enums.hpp"

namespace tapewind::detail {

// What a kind does with 16-bit arrays.
enum class Halves : std::uint8_t {
  widened,     // It runs on float32 copies.
  taken,       // Its kernels convert as they go.
  as_factors,  // Taken if Backend::has_tensor_cores, else widened.
};

// All that code outside the backends needs to know of a kind.
struct Traits {
  const char* name;  // In traces, profiles and printed plans.
  Halves halves = Halves::widened;
  bool can_fault = false;
  std::size_t own_inputs = 0;   // Of a kind with an epilogue: those before the formula's.
  std::size_t own_outputs = 0;  // Likewise, those after the formula's.
  // Bit i says that input i may have any floating-point type, whatever the others have.
  std::uint32_t converted_inputs = 0;
  // Axis 0 of every array numbers items that have nothing to do with each other. `vmap` then needs
  // no rule for the kind.
  bool has_items = false;
};

// outputs[i] = the formula's i-th result, element by element.
//
// Inputs are numbers, or arrays of any type that broadcast to the outputs' one shape. They are
// converted to the compute type, and results to their output's type, as `Tensor::to` would. An
// output may be the very memory of an input that has its type and layout: all of an element's
// inputs are read before any of its results is written.
//
// A kind with `own_inputs` may have a formula too, its *epilogue*. Its input 0 is the operation's
// own result, its other inputs follow the operation's own, and all of the above holds for it.
struct Map {
  static constexpr Traits traits{.name = "map", .halves = Halves::taken};
  bool operator==(const Map&) const = default;
};

// Input: x, of any type. The result is x without the reduced axes, which may be none.
// Sums are pairwise or blocked, so that their error does not grow with the length.
struct Reduce {
  static constexpr Traits traits{
      .name = "reduce", .halves = Halves::taken, .own_inputs = 1, .converted_inputs = 1};
  // NaN is both the greatest and the least. argmax and argmin reduce one axis to the first position
  // of that element, as int64, and have no epilogue.
  using Kind = ReduceKind;
  Kind kind = Kind::sum;
  std::uint8_t axes = 0;  // Bit i stands for axis i.
  bool operator==(const Reduce&) const = default;
};

// A Map whose results are never stored: outputs[i], of the compute type, is the reduction of the
// formula's i-th result. The other inputs broadcast to the first, which has an axis to spare. It
// computes in floating point, and finds no positions.
struct MapReduce {
  static constexpr Traits traits{
      .name = "map-reduce", .halves = Halves::taken, .converted_inputs = ~0U};
  Reduce reduce;
  bool operator==(const MapReduce&) const = default;
};

// Inputs: a [..., m, k] and b [..., k, n], of the result's rank; their leading axes broadcast.
// The result is [..., m, n]. Floating point only. Both may have one 16-bit type, to which the sums
// may then be rounded before the epilogue.
struct Matmul {
  static constexpr Traits traits{.name = "product", .halves = Halves::taken, .own_inputs = 2};
  bool allows_tf32 = false;
  bool operator==(const Matmul&) const = default;
};

// Input: x, contiguous, with at least one axis. It and the result have any floating-point types.
struct Softmax {
  static constexpr Traits traits{.name = "softmax", .halves = Halves::taken, .converted_inputs = 1};
  // `fast` may skip subtracting the maximum; `log` is (x - max) - log(sum(exp(x - max))).
  enum class Kind : std::uint8_t { accurate, fast, log } kind = Kind::accurate;
  std::uint8_t axis = 0;
  bool operator==(const Softmax&) const = default;
};

// Inputs: Softmax's result y and its gradient g, both contiguous.
// The result is y * (g - sum(g * y)), or g - exp(y) * sum(g) for `log`. It and g have any
// floating-point types.
struct SoftmaxBackward {
  static constexpr Traits traits{
      .name = "softmax backward", .halves = Halves::taken, .converted_inputs = 2};
  Softmax forward;
  bool operator==(const SoftmaxBackward&) const = default;
};

// Inputs: logits [n, classes] and int64 labels [n], both contiguous; the label to ignore, a number.
// The logits may be 16-bit, and then so is their gradient.
// Outputs: the loss, which is [n] for `none` and else has no axes; and statistics [2n + 1] for the
// backward pass: each row's maximum and log(sum(exp(x - max))) in turn, then the number of rows not
// ignored. An ignored row's loss is 0. A label out of range is a fault, and its loss NaN.
struct CrossEntropy {
  static constexpr Traits traits{
      .name = "cross-entropy", .halves = Halves::taken, .can_fault = true};
  using Total = LossReduction;
  Total total = Total::mean;
  bool operator==(const CrossEntropy&) const = default;
};

// Inputs: CrossEntropy's three; its statistics; the loss's gradient, shaped like the loss, or a
// number. The result is the logits' gradient: 0 in rows whose label is ignored or out of range. It
// may be the very memory of the logits.
struct CrossEntropyBackward {
  static constexpr Traits traits{.name = "cross-entropy backward", .halves = Halves::taken};
  CrossEntropy forward;
  bool operator==(const CrossEntropyBackward&) const = default;
};

// Brings each row to variance 1, and if it `centres` to mean 0, and hands that to its epilogue.
// Squares that overflow give NaN.
struct RowNorm {
  enum Input : std::size_t {
    x,       // [rows, at most `longest_row`], contiguous, of any floating-point type
    shrink,  // A number: the power of two by which deviations are scaled before they are squared.
    eps,     // A number, which is added to the variance that is so scaled.
    input_count
  };
  static constexpr Traits traits{.name = "row norm",
                                 .halves = Halves::taken,
                                 .own_inputs = input_count,
                                 .converted_inputs = 1U << x};
  static constexpr std::int64_t longest_row = 4096;
  bool centres = true;
  bool operator==(const RowNorm&) const = default;
};

// The gradients of RowNorm's result times a weight, plus a bias. That of x goes to the epilogue.
// The own outputs, [length] in the compute type, are those of the weight and of the bias.
struct RowNormBackward {
  enum Input : std::size_t {
    gradient = RowNorm::input_count,  // Like x, in any floating-point type.
    weight,                           // [length], contiguous, likewise; absent is ones
    input_count
  };
  static constexpr Traits traits{.name = "row norm backward",
                                 .halves = Halves::taken,
                                 .own_inputs = input_count,
                                 .own_outputs = 2,
                                 .converted_inputs = 1U << RowNorm::x | 1U << gradient};
  RowNorm forward;
  bool operator==(const RowNormBackward&) const = default;
};

// softmax(scale * query key^T + mask) value, in memory that is linear in the lengths. A query that
// sees no key gives zeros. Queries, keys, values, the result and their gradients have one type,
// which may be 16-bit. Outputs too may have any strides, but all are dense along their last axis.
struct Attention {
  static constexpr Traits traits{.name = "attention", .halves = Halves::taken, .has_items = true};
  bool causal = false;  // Query i sees keys 0 to i + offset.
  // Each weight is zeroed where a `bernoulli` Random over [batch, heads, queries, keys] is false,
  // and else divided by 1 - dropout.
  bool drops = false;
  bool operator==(const Attention&) const = default;

  enum Input : std::size_t {
    query,  // [batch, heads, queries, width]
    key,    // [batch, shared heads, keys, width]; each serves a run of the query's heads
    value,  // [batch, shared heads, keys, value width]
    mask,   // [batch, heads, queries, keys], with any strides; bool, floating point or absent
    // Numbers. The offset is from -queries to keys.
    scale,
    offset,
    dropout,
    seed,
    stream,
    input_count
  };
  enum Output : std::size_t {
    result,      // [batch, heads, queries, value width]
    statistics,  // [batch, heads, queries, 2], contiguous: the backend's own, for the backward pass
  };
};

// Inputs: Attention's, then those below. Outputs: the gradients of query, key and value.
struct AttentionBackward {
  static constexpr Traits traits{
      .name = "attention backward", .halves = Halves::taken, .has_items = true};
  Attention forward;
  bool operator==(const AttentionBackward&) const = default;

  enum Input : std::size_t { result = Attention::input_count, statistics, gradient };
};

// Inputs: any number of arrays, joined along the axis. They have the output's type. Any may lie in
// its place in the output already.
struct Concat {
  static constexpr Traits traits{.name = "concat", .halves = Halves::taken};
  std::uint8_t axis = 0;
  bool operator==(const Concat&) const = default;
};

// Inputs: base, an array or a number; part; the numbers start and step. Arrays have the output's
// type and rank. The result is base, with part written over, or added to, positions start,
// start + step, ... of the axis. The output may be the very memory of base, and the cost is then
// that of part alone.
struct SliceUpdate {
  static constexpr Traits traits{.name = "patch", .halves = Halves::taken};
  std::uint8_t axis = 0;
  bool adds = false;
  bool operator==(const SliceUpdate&) const = default;
};

// Inputs: source, of the output's type; int64 indices, of the output's shape. Along the axis, the
// result at i is the source at indices[i]; along the others, the source is at least as long as the
// result. Indices that pick whole rows have stride 0 on the other axes. An index outside the axis
// is a fault, and gives 0.
struct Gather {
  static constexpr Traits traits{.name = "gather", .halves = Halves::taken, .can_fault = true};
  std::uint8_t axis = 0;
  bool operator==(const Gather&) const = default;
};

// Gather's transpose. Inputs: values; int64 indices, of their shape; base, a number or an array
// like the result. The result is base, plus each value at the place that its index names. Repeated
// indices add up to the same bits on every run. An index outside the axis is a fault, and is
// skipped. Floating point only.
struct ScatterAdd {
  static constexpr Traits traits{.name = "scatter-add", .can_fault = true};
  std::uint8_t axis = 0;
  bool operator==(const ScatterAdd&) const = default;
};

// As ScatterAdd, for any type, but the last value to name a place replaces what is there.
struct Scatter {
  static constexpr Traits traits{.name = "scatter", .halves = Halves::taken, .can_fault = true};
  std::uint8_t axis = 0;
  bool operator==(const Scatter&) const = default;
};

// Inputs: the integers seed and stream, and for `integer` also low and high. The output has the
// compute type, and core/instructions/philox.hpp defines each of its elements. `bernoulli` takes a
// third number, and gives bools: whether a uniform float32 is at least that.
struct Random {
  static constexpr Traits traits{.name = "random"};
  using Kind = RandomKind;
  Kind kind = Kind::uniform;
  bool operator==(const Random&) const = default;
};

// One direction of one recurrent layer over a whole sequence, with PyTorch's equations and gate
// order. Floating point only. Every array is contiguous, and those marked ? may be absent.
struct Recurrent {
  static constexpr Traits traits{.name = "recurrent"};
  using Cell = CellType;
  Cell cell = Cell::tanh;
  bool reverse = false;  // Each sequence is read from its own last step to its first.
  bool operator==(const Recurrent&) const = default;

  constexpr std::int64_t gates() const { return gate_count(cell); }

  enum Input : std::size_t {
    x,     // [steps, batch, width]
    h0,    // ? [batch, hidden]; absent is zeros
    c0,    // ? likewise; LSTM only
    w_ih,  // ? [gates * hidden, width]; if absent, x is `hidden` wide and enters each gate as it is
    w_hh,  // [gates * hidden, hidden]
    b_ih,  // ? [gates * hidden]
    b_hh,  // ? likewise; there if b_ih is
    // Last come no further inputs, or one number per sequence: its length, from 1 to steps. Past
    // its length a sequence's state stands still, its outputs and gradients are 0, and whatever x
    // or the outputs' gradient holds there, NaN included, has no effect.
    array_count
  };
  enum Output : std::size_t {
    y,        // [steps, batch, hidden]
    h_last,   // [batch, hidden]
    c_last,   // ? there for an LSTM
    reserve,  // ? Backend::reserve_size() elements; there if a backward pass may follow
    output_count
  };
};

// Inputs: Recurrent's arrays, then those below, then its lengths. It changes none of them.
// Outputs: the gradient of each of Recurrent's arrays, absent where it is not wanted.
struct RecurrentBackward {
  static constexpr Traits traits{.name = "recurrent backward"};
  Recurrent forward;
  bool operator==(const RecurrentBackward&) const = default;

  enum Input : std::size_t {
    y = Recurrent::array_count,
    reserve,
    y_grad,       // ? absent is zeros
    h_last_grad,  // ?
    c_last_grad,  // ?
    array_count
  };
};

// No inputs. The result is int64: 0, 1, 2 and so on.
struct Iota {
  static constexpr Traits traits{.name = "count"};
  bool operator==(const Iota&) const = default;
};

// Input: x, contiguous, with at least one axis, of any type. The result holds its running sums
// along the axis, in that type or the compute type.
struct Cumsum {
  static constexpr Traits traits{.name = "scan", .halves = Halves::taken};
  std::uint8_t axis = 0;
  bool reverse = false;  // They run from the last position to the first.
  bool operator==(const Cumsum&) const = default;
};

// Inputs: factors and terms, both [items, length, inner] and contiguous. Along axis 1, the result
// starts as terms[0], and goes on as h[i] = factors[i] * h[i - 1] + terms[i]. With the terms absent
// it is the running product of the factors.
struct LinearScan {
  static constexpr Traits traits{.name = "linear scan", .has_items = true};
  // The transpose, which needs terms: from the end, h[i] = factors[i + 1] * h[i + 1] + terms[i].
  bool reverse = false;
  bool operator==(const LinearScan&) const = default;
};

// Inputs: points [items, m, width] and [items, n, width], contiguous. The result is [items, m, n]:
// their Euclidean distances, from the differences of their coordinates, whose squares neither
// overflow nor vanish. Floating point only.
struct Distances {
  static constexpr Traits traits{.name = "distances", .has_items = true};
  bool operator==(const Distances&) const = default;
};

// The discrete Fourier transform of each row. Every array is [items, length], contiguous and
// floating point, and a complex operand is two of them: its real part, then its imaginary part.
struct Fourier {
  static constexpr Traits traits{.name = "Fourier transform", .has_items = true};
  // `forward` is y[k] = sum of x[j] exp(-2 pi i j k / n), and `backward` has the other sign.
  // `from_real` is `forward` of a real x, as far as k = n / 2. `to_real` is its transpose: the real
  // part of `backward` of those frequencies.
  using Kind = FourierKind;
  Kind kind = Kind::forward;
  // It is divided by n. A frequency of a real signal then counts for its mirror image too: twice,
  // unless k is 0 or n / 2.
  bool normalises = false;
  bool operator==(const Fourier&) const = default;
};

// Input: x, contiguous, with at least one axis, of any type. The result is int64 [n, axes]: where
// each of its n elements that are not 0 lies, in row-major order.
struct Nonzero {
  static constexpr Traits traits{.name = "nonzero", .halves = Halves::taken};
  bool operator==(const Nonzero&) const = default;
};

// Input: x, contiguous, with at least one axis, of any type. The result is int64: the positions
// along the last axis, in the order that sorts it, or the first so many of them. NaN is the
// greatest, and equal elements keep their order.
struct Sort {
  static constexpr Traits traits{.name = "sort", .halves = Halves::taken};
  bool descending = false;
  bool operator==(const Sort&) const = default;
};

// How windows lie along one axis of an image.
struct Sliding {
  std::uint16_t stride = 1;
  std::uint16_t padding = 0;
  std::uint16_t dilation = 1;
  bool operator==(const Sliding&) const = default;

  // Of one element of one window. In the padding it is outside the image.
  constexpr std::int64_t position(std::int64_t window, std::int64_t element) const {
    return window * stride + element * dilation - padding;
  }
};

// Images x [n, c, height, width], filters [o, c / groups, window height, window width] and their
// responses y [n, o, windows down, windows across]: the inputs are two of these, in this order, and
// the result is the third. It is the gradient, with respect to that one, of
// sum(y * conv2d(x, filters)), so each of the three is differentiated by the other two. All are
// contiguous, or else all are `channels_last`: dense, with axis 1 moved to the end. Windows may
// stop short of the image's end. Floating point only, and all of one type.
struct Convolution {
  static constexpr Traits traits{.name = "convolution", .halves = Halves::as_factors};
  using Role = convolution_role::Role;
  static constexpr Role x = Role::x, filters = Role::filters, y = Role::y;
  Role result = y;
  Sliding down{}, across{};
  bool allows_tf32 = false;
  bool channels_last = false;
  bool operator==(const Convolution&) const = default;
};

// Input: images [n, c, height, width], contiguous. Outputs: the greatest element of each window,
// [n, c, windows down, windows across]; and where it first occurs, as the int64
// row * width + column. NaN is the greatest. No window is dilated, or all padding. The images
// and their maxima may be 16-bit.
struct MaxPool {
  static constexpr Traits traits{.name = "max pool", .halves = Halves::taken, .has_items = true};
  std::uint16_t height = 1, width = 1;  // Of a window.
  Sliding down{}, across{};
  bool operator==(const MaxPool&) const = default;
};

// The kinds from here to Squarings take stacks of matrices, [items, rows, columns], in floating
// point. They end whatever the elements are.

// Input: a, square, of which only the lower triangle is read. The result is the lower triangular l
// with l l^T = a. A pivot that is not positive is a fault, and the result is then unspecified.
struct Cholesky {
  static constexpr Traits traits{.name = "cholesky", .can_fault = true, .has_items = true};
  bool operator==(const Cholesky&) const = default;
};

// Input: a, square. Outputs: l and u in one matrix, without the ones on l's diagonal; the int32
// order [items, n], such that row i of l u is row order[i] of a; and its parity [items], 1 or -1.
struct Lu {
  static constexpr Traits traits{.name = "lu", .has_items = true};
  bool operator==(const Lu&) const = default;
};

// Inputs: a square matrix, `factored`; b [items, n, k], or absent for the identity; and for the
// factors of an Lu, its order, with dense rows. The result is the x with a x = b, where a is one
// triangle of the first input, or what a Cholesky or an Lu was given, or the transpose of that.
// A zero on the diagonal gives infinities or NaN, and is the `fault`, if there is one.
struct Solve {
  static constexpr Traits traits{.name = "solve", .can_fault = true, .has_items = true};
  Factored factored = Factored::lower;
  FaultKind fault = FaultKind::none;
  bool operator==(const Solve&) const = default;
};

// Input: a [items, m, n]. Outputs: q [items, m, k] and r [items, k, n], where k is the lesser size.
// They have the signs that LAPACK's reflections give.
struct Qr {
  static constexpr Traits traits{.name = "qr", .has_items = true};
  bool operator==(const Qr&) const = default;
};

// Input: a, square, of which only the lower triangle is read. Outputs: its eigenvalues [items, n],
// ascending; and its eigenvectors, as *rows*, with the signs of `orientation` in
// small_matrices.hpp. If an element is not finite, all are NaN.
struct Eigh {
  static constexpr Traits traits{.name = "eigh", .has_items = true};
  bool operator==(const Eigh&) const = default;
};

// Input: a [items, m, n], where m >= n. Outputs: its singular values [items, n], descending; the
// right vectors [items, n, n], as Eigh gives its own; and the left ones [items, n, m], also as
// rows.
struct Svd {
  static constexpr Traits traits{.name = "svd", .has_items = true};
  bool operator==(const Svd&) const = default;
};

// Inputs: a, square; and counts [items, 1, 1], which are whole numbers up to `most`, or NaN for 0.
// The result is each matrix, squared so many times.
struct Squarings {
  static constexpr Traits traits{.name = "squarings", .has_items = true};
  static constexpr int most = 48;
  bool operator==(const Squarings&) const = default;
};

using Operation =
    std::variant<Map, Reduce, MapReduce, Matmul, Softmax, SoftmaxBackward, CrossEntropy,
                 CrossEntropyBackward, RowNorm, RowNormBackward, Attention, AttentionBackward,
                 Concat, SliceUpdate, Gather, ScatterAdd, Scatter, Random, Recurrent,
                 RecurrentBackward, Iota, Cumsum, LinearScan, Distances, Fourier, Nonzero, Sort,
                 Convolution, MaxPool, Cholesky, Lu, Solve, Qr, Eigh, Svd, Squarings>;

template <class... Kinds>
const Traits& traits_of(const std::variant<Kinds...>& operation) {
  static constexpr std::array table{Kinds::traits...};
  return table[operation.index()];
}

}  // namespace tapewind::detail
