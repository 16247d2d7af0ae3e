#pragma once

#include "common.cuh"
#include "core/instructions/philox.hpp"

// A thread to each block of the generator.
template <RandomKind Kind, class T, class Result, bool Aligned>
struct Random {
  struct Arguments {
    Result* result;
    Size count;
    Word seed, stream;
    Size low, high;  // For `bernoulli`, the first holds a double.
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    constexpr int width = philox::per_block<T>;
    const Size number = Size{block} * default_threads + threadIdx.x;
    const Size first = number * width;
    if (first >= a.count) return;

    const philox::Block bits = philox::block(a.seed, a.stream, number);
    Pack<T, width> draws;
    if constexpr (Kind == RandomKind::uniform || Kind == RandomKind::bernoulli)
      philox::uniform(bits, draws.elements);
    if constexpr (Kind == RandomKind::normal) philox::normal(bits, draws.elements);
    if constexpr (Kind == RandomKind::integer)
      philox::integers(bits, a.low, a.high, draws.elements);

    Pack<Result, width> results;
#pragma unroll
    for (int i = 0; i < width; ++i) {
      if constexpr (Kind == RandomKind::bernoulli) {
        results[i] = draws[i] >= static_cast<T>(__longlong_as_double(a.low));
      } else {
        results[i] = draws[i];
      }
    }
    if (Aligned && first + width <= a.count) return store_pack(a.result + first, results);
#pragma unroll
    for (int i = 0; i < width; ++i) {
      if (first + i < a.count) a.result[first + i] = results[i];
    }
  }
};
