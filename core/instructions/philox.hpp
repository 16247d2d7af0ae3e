// Counter-based random numbers (Philox 4x32 with 10 rounds; Salmon, Moraes, Dror and Shaw, 2011).
// An element depends only on the seed, the op's stream number and its own position, so every device
// and thread count draws the same. GPU kernels compile this file too, which has no headers there.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace tapewind::detail::philox {

#ifndef __CUDACC_RTC__
using std::cos, std::log, std::sin, std::sqrt;
#endif

using Word = unsigned int;
using Wide = unsigned long long;

struct Block {
  Word a, b, c, d;
};

constexpr Word low(Wide wide) { return static_cast<Word>(wide); }
constexpr Word high(Wide wide) { return static_cast<Word>(wide >> 32U); }
constexpr Wide join(Word high, Word low) { return static_cast<Wide>(high) << 32U | low; }

inline constexpr int rounds = 10;

constexpr Block after_round(Block state, Wide seed, int round) {
  const Wide first = Wide{0xD2511F53U} * state.a;
  const Wide second = Wide{0xCD9E8D57U} * state.c;
  const Word key_low = low(seed) + static_cast<Word>(round) * 0x9E3779B9U;
  const Word key_high = high(seed) + static_cast<Word>(round) * 0xBB67AE85U;
  return {high(second) ^ state.b ^ key_low, low(second), high(first) ^ state.d ^ key_high,
          low(first)};
}

constexpr Block block(Wide seed, Wide stream, Wide index) {
  Block state{low(index), high(index), low(stream), high(stream)};
  for (int round = 0; round < rounds; ++round) state = after_round(state, seed, round);
  return state;
}

// Block i gives elements i * per_block and on, in row-major order.
template <class T>
inline constexpr int per_block = 16 / sizeof(T);

// In [0, 1).
inline void uniform(Block bits, float* out) {
  out[0] = static_cast<float>(bits.a >> 8U) * 0x1p-24F;
  out[1] = static_cast<float>(bits.b >> 8U) * 0x1p-24F;
  out[2] = static_cast<float>(bits.c >> 8U) * 0x1p-24F;
  out[3] = static_cast<float>(bits.d >> 8U) * 0x1p-24F;
}

inline void uniform(Block bits, double* out) {
  out[0] = static_cast<double>(join(bits.a, bits.b) >> 11U) * 0x1p-53;
  out[1] = static_cast<double>(join(bits.c, bits.d) >> 11U) * 0x1p-53;
}

// By the Box-Muller transform. Devices agree up to the rounding of log, sin and cos.
template <class T>
void normal(Block bits, T* out) {
  uniform(bits, out);
  for (int pair = 0; pair < per_block<T>; pair += 2) {
    const T radius = sqrt(T{-2} * log(T{1} - out[pair]));
    const T angle = static_cast<T>(6.283185307179586) * out[pair + 1];
    out[pair] = radius * cos(angle);
    out[pair + 1] = radius * sin(angle);
  }
}

// In [from, to), for a 64-bit T.
template <class T>
void integers(Block bits, T from, T to, T* out) {
  const Wide count = static_cast<Wide>(to) - static_cast<Wide>(from);
  out[0] = static_cast<T>(static_cast<Wide>(from) + join(bits.a, bits.b) % count);
  out[1] = static_cast<T>(static_cast<Wide>(from) + join(bits.c, bits.d) % count);
}

}  // namespace tapewind::detail::philox
