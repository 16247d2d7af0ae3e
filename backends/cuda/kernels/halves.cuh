// The 16-bit floating-point types, as storage. Narrowing rounds to the nearest, ties to even.
#pragma once

#include "common.cuh"

struct BFloat16 {
  BFloat16() = default;
  explicit KERNEL BFloat16(float x) {
#if __CUDA_ARCH__ >= 800
    unsigned pair;  // Converting two at once is the faster instruction.
    asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(x));
    bits = pair;
#else
    const unsigned word = __float_as_uint(x);
    bits = x != x ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
#endif
  }
  KERNEL operator float() const { return __uint_as_float(unsigned{bits} << 16); }

  unsigned short bits;
};

struct Float16 {
  Float16() = default;
  explicit KERNEL Float16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  KERNEL operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }

  unsigned short bits;
};

template <class T>
constexpr bool is_half = is_same<T, BFloat16> || is_same<T, Float16>;
