#pragma once

#include "elementwise.cuh"

// A thread takes `Width` neighbours on the last axis.
template <class Index, int Width, class Formula>
struct Map {
  struct Arguments {
    Size count;
    Size shape[Formula::rank];
    Formula formula;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    run_thread(a, Index{block} * default_threads + threadIdx.x);
  }

  static KERNEL void run_thread(const Arguments& a, Index thread) {
    const Index element = thread * Width;
    if (element >= static_cast<Index>(a.count)) return;
    const auto at = Position<Index, Formula::rank>::of(element, a.shape);
    Inputs<Formula, Width> inputs;
    a.formula.load(at, inputs);
    a.formula.finish(at, inputs);
  }
};

// For a tall matrix, of which the inputs in the mask `Shared` have one row for all, as a norm's
// statistics do. A thread takes `Depth` rows, and reads those inputs once.
template <class Index, int Width, int Depth, int Shared, class Formula>
struct MapRows {
  using Arguments = typename Map<Index, Width, Formula>::Arguments;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Index element = (Index{block} * default_threads + threadIdx.x) * Width;
    if (element >= static_cast<Index>(a.count / Depth)) return;
    const auto first = Position<Index, 2>::of(element, a.shape);
    const auto at = [&](int turn) {
      return Position<Index, 2>{
          {first.on[0] + turn * static_cast<Index>(a.shape[0] / Depth), first.on[1]}};
    };
    Inputs<Formula, Width> inputs[Depth];
#pragma unroll
    for (int turn = 0; turn < Depth; ++turn) {
      a.formula.load(at(turn), inputs[turn]);
#pragma unroll
      for (int i = 0; i < Formula::input_count; ++i) {
        if (Shared >> i & 1) inputs[turn].values[i] = inputs[0].values[i];
      }
    }
#pragma unroll
    for (int turn = 0; turn < Depth; ++turn) a.formula.finish(at(turn), inputs[turn]);
  }
};
