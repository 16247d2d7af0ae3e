#pragma once

#include "common.cuh"
#include "philox.hpp"

// In the order of Random::Kind.
enum RandomKind { random_uniform, random_normal, random_integer };

// A thread to each block of the generator.
template <int Kind, class T, bool Aligned>
struct Random {
  struct Arguments {
    T* result;
    Size count;
    Word seed, stream;
    Size low, high;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    namespace philox = tapewind::detail::philox;
    constexpr int width = philox::per_block<T>;
    const Size number = Size{block} * usual_threads + threadIdx.x;
    const Size first = number * width;
    if (first >= a.count) return;

    const philox::Block bits = philox::block(a.seed, a.stream, number);
    Pack<T, width> draws;
    if constexpr (Kind == random_uniform) philox::uniform(bits, draws.elements);
    if constexpr (Kind == random_normal) philox::normal(bits, draws.elements);
    if constexpr (Kind == random_integer) philox::integers(bits, a.low, a.high, draws.elements);

    if (Aligned && first + width <= a.count) return store_pack(a.result + first, draws);
#pragma unroll
    for (int i = 0; i < width; ++i) {
      if (first + i < a.count) a.result[first + i] = draws[i];
    }
  }
};
