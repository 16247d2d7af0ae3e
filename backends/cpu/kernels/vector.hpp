// One SIMD register of this level. Operators are the compiler's own, so that kernels read as plain
// arithmetic; what has no operator comes from Eigen's packets.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/table.hpp"

namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL {

namespace eigen = Eigen::internal;

inline constexpr Level this_level = Level::TAPEWIND_LEVEL;

template <class T>
using Packet = typename eigen::packet_traits<T>::type;

inline constexpr int vector_bytes = sizeof(Packet<float>);
static_assert(vector_bytes == sizeof(Packet<double>), "the CPU backend needs x86-64 or AArch64");

template <class T>
struct VectorOf {
  using Type [[gnu::vector_size(vector_bytes)]] = T;
};
template <class T>
using Vector = typename VectorOf<T>::Type;
template <class V>
using Element = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
// Integers as wide as V's elements.
template <class V>
using Bits = Vector<std::conditional_t<sizeof(Element<V>) == 4, std::uint32_t, std::uint64_t>>;

template <class T>
inline constexpr int64_t lanes = vector_bytes / sizeof(T);

// Calls body(0), body(1), ... with no loop left, so that arrays indexed by it stay in registers.
template <int count, class Body>
void unroll(Body body) {
  [&]<int... index>(std::integer_sequence<int, index...>) { (body(index), ...); }
  (std::make_integer_sequence<int, count>());
}

// The same address, of which the compiler knows nothing until this point.
template <class T>
T* opaque(T* address) {
  asm volatile("" : "+r"(address));
  return address;
}

template <class V>
auto packet(V x) {
  return std::bit_cast<Packet<Element<V>>>(x);
}

// Subtracting zero keeps every value, -0 included.
template <class T>
Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class T>
Vector<T> load(const T* from) {
  Vector<T> x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

template <class T>
void store(T* to, Vector<T> x) {
  // Unlike memcpy, this tells the compiler that only elements change.
  using Unaligned [[gnu::vector_size(vector_bytes), gnu::aligned(sizeof(T))]] = T;
  *reinterpret_cast<Unaligned*>(to) = x;
}

// All ones in the first `count` lanes.
template <class T>
auto first_lanes(int64_t count) {
  using Index = std::make_signed_t<Element<Bits<Vector<T>>>>;
  const auto positions = []<Index... lane>(std::integer_sequence<Index, lane...>) {
    return Vector<Index>{lane...};
  }
  (std::make_integer_sequence<Index, lanes<T>>());
  return positions < static_cast<Index>(count);
}

// Reads `count` elements, at most a vector's; the other lanes are 0.
template <class T>
Vector<T> load(const T* from, int64_t count) {
  if (__builtin_constant_p(count) && count == lanes<T>) return load(from);
#if defined(__AVX512F__)
  const auto words = static_cast<__mmask16>((1U << (count * (sizeof(T) / 4))) - 1);
  return std::bit_cast<Vector<T>>(_mm512_maskz_loadu_ps(words, from));
#elif defined(__AVX2__)
  const auto mask = std::bit_cast<__m256i>(first_lanes<T>(count));
  return std::bit_cast<Vector<T>>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), mask));
#else
  Vector<T> x{};
  unroll<lanes<T>>([&](int lane) { x[lane] = lane < count ? from[lane] : 0; });
  return x;
#endif
}

// Writes `count` elements, at most a vector's.
template <class T>
void store(T* to, Vector<T> x, int64_t count) {
#if defined(__AVX512F__)
  if (__builtin_constant_p(count) && count == lanes<T>) return store(to, x);
  const auto words = static_cast<__mmask16>((1U << (count * (sizeof(T) / 4))) - 1);
  _mm512_mask_storeu_ps(to, words, std::bit_cast<__m512>(x));
#else
  // AVX2 has a masked store, but AMD's processors take far longer over it than over this.
  if (count == lanes<T>) return store(to, x);
  const auto* from = reinterpret_cast<const std::byte*>(&x);
  unroll<std::bit_width(unsigned{lanes<T>}) - 1>([&](int halving) {
    const int64_t piece = lanes<T> >> (halving + 1);
    if ((count & piece) == 0) return;
    std::memcpy(to, from, piece * sizeof(T));
    to += piece;
    from += piece * sizeof(T);
  });
#endif
}

template <class T>
using Square = std::array<Vector<T>, lanes<T>>;

// One step of a transposition, between two vectors. With `upper` false it gives a's blocks of
// `width` lanes in even places and b's beside them; with it true, those in odd places.
template <int width, bool upper, class V>
V interleave(V a, V b) {
  constexpr int count = lanes<Element<V>>;
  return [&]<int... lane>(std::integer_sequence<int, lane...>) {
    return __builtin_shufflevector(
        a, b, ((lane & width) != 0 ? count - width : 0) + (upper ? width : 0) + lane...);
  }
  (std::make_integer_sequence<int, count>());
}

template <class T, int width = 1>
void transpose_in_place(Square<T>& square) {
  if constexpr (width < lanes<T>) {
    unroll<lanes<T>>([&](int i) {
      if ((i & width) != 0) return;
      const Vector<T> upper = interleave<width, true>(square[i], square[i + width]);
      square[i] = interleave<width, false>(square[i], square[i + width]);
      square[i + width] = upper;
    });
    transpose_in_place<T, 2 * width>(square);
  }
}

// The columns of a matrix that fits a square, padded with zeros.
template <class T>
Square<T> load_transposed(const T* x, int64_t row_stride, int64_t rows, int64_t columns) {
  Square<T> square;
  unroll<lanes<T>>(
      [&](int i) { square[i] = i < rows ? load(x + i * row_stride, columns) : Vector<T>{}; });
  transpose_in_place<T>(square);
  return square;
}

// Calls body(position, count) for each vector of `length` elements; only the last may be short.
template <class T, class Body>
void for_each_vector(int64_t length, Body body) {
  int64_t at = 0;
#pragma GCC unroll 2
  for (; at + lanes<T> <= length; at += lanes<T>) body(at, lanes<T>);
  if (at < length) body(at, length - at);
}

// x in the first `count` lanes, and `fill` in the others.
template <class T>
Vector<T> padded(Vector<T> x, int64_t count, T fill) {
  if (__builtin_constant_p(count) && count == lanes<T>) return x;
  return first_lanes<T>(count) ? x : splat(fill);
}

// Bit i says whether lane i is not 0.
template <class V>
std::uint64_t nonzero_lanes(V x) {
  [[maybe_unused]] constexpr bool is_float = std::is_same_v<Element<V>, float>;
#if defined(__AVX512F__)
  return is_float ? _mm512_cmpneq_ps_mask(std::bit_cast<__m512>(x), __m512{})
                  : _mm512_cmpneq_pd_mask(std::bit_cast<__m512d>(x), __m512d{});
#elif defined(__AVX2__)
  return is_float ? _mm256_movemask_ps(std::bit_cast<__m256>(x != 0))
                  : _mm256_movemask_pd(std::bit_cast<__m256d>(x != 0));
#elif defined(__aarch64__)
  return is_float ? vaddvq_u32(std::bit_cast<uint32x4_t>(x != 0) & uint32x4_t{1, 2, 4, 8})
                  : vaddvq_u64(std::bit_cast<uint64x2_t>(x != 0) & uint64x2_t{1, 2});
#else
  std::uint64_t bits = 0;
  unroll<lanes<Element<V>>>([&](int lane) { bits |= std::uint64_t{x[lane] != 0} << lane; });
  return bits;
#endif
}

// a * b + c, rounded once where the level can.
template <class V>
V multiply_add(V a, V b, V c) {
  return std::bit_cast<V>(eigen::pmadd(packet(a), packet(b), packet(c)));
}

// Both give b if either is NaN.
template <class V>
V larger(V a, V b) {
#if defined(__x86_64__)
  if constexpr (std::is_floating_point_v<Element<V>>) {
    return std::bit_cast<V>(eigen::pmax(packet(b), packet(a)));
  }
#endif
  return a > b ? a : b;
}
template <class V>
V smaller(V a, V b) {
#if defined(__x86_64__)
  if constexpr (std::is_floating_point_v<Element<V>>) {
    return std::bit_cast<V>(eigen::pmin(packet(b), packet(a)));
  }
#endif
  return a < b ? a : b;
}

template <class V>
Element<V> sum_of_lanes(V x) {
  return eigen::predux(packet(x));
}

}  // namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL
