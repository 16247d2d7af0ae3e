// Vectors of float32 from 16-bit elements, and back.
#pragma once

#include "backends/cpu/kernels/scalars.hpp"
#include "backends/cpu/kernels/vector.hpp"

namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL {

using HalfBits [[gnu::vector_size(vector_bytes / 2)]] = std::uint16_t;

// As `load`, for elements that may be narrower than T.
template <class T, class From>
Vector<T> load_as(const From* from, int64_t count) {
  if constexpr (Half<From>) {
    HalfBits bits{};
    std::memcpy(&bits, from, count * sizeof(From));
    if constexpr (std::is_same_v<From, BFloat16>) {
#if defined(__AVX512F__)
      return std::bit_cast<Vector<T>>(
          _mm512_slli_epi32(_mm512_cvtepu16_epi32(std::bit_cast<__m256i>(bits)), 16));
#elif defined(__AVX2__)
      return std::bit_cast<Vector<T>>(
          _mm256_slli_epi32(_mm256_cvtepu16_epi32(std::bit_cast<__m128i>(bits)), 16));
#else
      return std::bit_cast<Vector<T>>(__builtin_convertvector(bits, Bits<Vector<T>>) << 16U);
#endif
    } else {
#if defined(__AVX512F__)
      return std::bit_cast<Vector<T>>(_mm512_cvtph_ps(std::bit_cast<__m256i>(bits)));
#elif defined(__F16C__)
      return std::bit_cast<Vector<T>>(_mm256_cvtph_ps(std::bit_cast<__m128i>(bits)));
#elif defined(__aarch64__)
      return std::bit_cast<Vector<T>>(vcvt_f32_f16(std::bit_cast<float16x4_t>(bits)));
#else
      Vector<T> x{};
      unroll<lanes<T>>([&](int lane) { x[lane] = Float16{bits[lane]}.widened(); });
      return x;
#endif
    }
  } else {
    return load(from, count);
  }
}

template <Half To>
HalfBits narrowed(Vector<float> x) {
  if constexpr (std::is_same_v<To, BFloat16>) {
    const auto word = std::bit_cast<Bits<Vector<float>>>(x);
    const auto rounded = (word + 0x7FFFU + (word >> 16U & 1U)) >> 16U;
    // NOLINTNEXTLINE(misc-redundant-expression): NaN
    return __builtin_convertvector(x != x ? (word & 0U) + 0x7FC0U : rounded, HalfBits);
  } else {
#if defined(__AVX512F__)
    return std::bit_cast<HalfBits>(_mm512_cvtps_ph(packet(x), _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
    return std::bit_cast<HalfBits>(_mm256_cvtps_ph(packet(x), _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    return std::bit_cast<HalfBits>(vcvt_f16_f32(packet(x)));
#else
    HalfBits bits{};
    unroll<lanes<float>>([&](int lane) { bits[lane] = Float16::nearest(x[lane]).bits; });
    return bits;
#endif
  }
}

}  // namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL
