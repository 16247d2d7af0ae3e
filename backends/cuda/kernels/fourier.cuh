// Small Fourier transforms, and the copies around cuFFT's large ones.
#pragma once

#include "common.cuh"

// What a transform of `length` multiplies frequency k by.
template <FourierKind Kind, bool Normalises, class T>
KERNEL T frequency_weight(Size k, Size length) {
  const bool has_mirror = Kind >= FourierKind::from_real && k != 0 && 2 * k != length;
  return Normalises ? (has_mirror ? T{2} : T{1}) / static_cast<T>(length) : T{1};
}

// By the definition. `lanes` neighbouring threads of a warp share the sum of each result.
template <FourierKind Kind, bool Normalises, class T>
struct DirectFourier {
  struct Arguments {
    const T *real, *imag;
    T *out_real, *out_imag;
    Size results, length, lanes;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    constexpr bool from_real = Kind == FourierKind::from_real,
                   to_real = Kind == FourierKind::to_real;
    constexpr T sign = Kind == FourierKind::forward || from_real ? -1 : 1;
    const int n = a.length, lanes = a.lanes, lane = threadIdx.x % lanes;
    const int in_length = to_real ? n / 2 + 1 : n, out_length = from_real ? n / 2 + 1 : n;
    const Size result = Size{block} * (default_threads / lanes) + threadIdx.x / lanes;
    const Size origin = result / out_length * in_length;
    const int k = result % out_length;

    T real = 0, imag = 0;
#pragma unroll 4
    for (int j = lane; j < (result < a.results ? in_length : 0); j += lanes) {
      const int turn = j * k % n;
      T sine, cosine;
      sincospi(sign * static_cast<T>(2 * (2 * turn > n ? turn - n : turn)) / n, &sine, &cosine);
      const T weight = to_real ? frequency_weight<Kind, Normalises, T>(j, n) : T{1};
      const T x = weight * a.real[origin + j];
      real = fma(x, cosine, real);
      imag = fma(x, sine, imag);
      if (from_real || (to_real && (j == 0 || 2 * j == n))) continue;
      const T y = weight * a.imag[origin + j];
      real = fma(-y, sine, real);
      imag = fma(y, cosine, imag);
    }
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      real += __shfl_xor_sync(full_mask, real, distance);
      imag += __shfl_xor_sync(full_mask, imag, distance);
    }
    if (lane != 0 || result >= a.results) return;
    const T weight = to_real ? T{1} : frequency_weight<Kind, Normalises, T>(k, n);
    a.out_real[result] = weight * real;
    const bool is_real = from_real && (k == 0 || 2 * k == n);
    if constexpr (!to_real) a.out_imag[result] = is_real ? 0 : weight * imag;
  }
};

// Between two parts, and complex numbers as cuFFT has them. Frequencies are weighted on the way.
template <bool Joins, FourierKind Kind, bool Normalises, class T, class Index>
struct Interleave {
  struct Arguments {
    T *real, *imag;
    Pack<T, 2>* pairs;
    Size count, length;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Index first = Index{block} * (interleave_depth * default_threads) + threadIdx.x;
    Pack<T, 2> numbers[interleave_depth];
#pragma unroll
    for (int i = 0; i < interleave_depth; ++i) {
      const Index at = first + i * default_threads;
      if (at < a.count) numbers[i] = Joins ? Pack<T, 2>{{a.real[at], a.imag[at]}} : a.pairs[at];
    }
#pragma unroll
    for (int i = 0; i < interleave_depth; ++i) {
      const Index at = first + i * default_threads;
      if (at >= a.count) continue;
      const Size k = at % static_cast<Index>(a.length / 2 + 1);  // Only a real signal's is read.
      const T weight = frequency_weight<Kind, Normalises, T>(k, a.length);
      // cuFFT counts a frequency for its mirror image too, and wants those without one to be real.
      const bool is_alone = k == 0 || 2 * k == a.length;
      if constexpr (!Joins) {
        a.real[at] = weight * numbers[i][0];
        a.imag[at] = weight * numbers[i][1];
      } else if constexpr (Kind == FourierKind::to_real) {
        a.pairs[at] = is_alone
                          ? Pack<T, 2>{{weight * numbers[i][0], 0}}
                          : Pack<T, 2>{{weight / 2 * numbers[i][0], weight / 2 * numbers[i][1]}};
      } else {
        a.pairs[at] = numbers[i];
      }
    }
  }
};
