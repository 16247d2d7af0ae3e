#pragma once

#include "reduce.cuh"

// Reduces a formula's results over the axes whose bits are in `Reduced`, `Width` neighbours on the
// last axis at a time. Axis 0 numbers chunks of the reduced elements, each with results of its own.
// `lanes` threads share a result: neighbours if the last axis is reduced, else far apart.
template <ReduceKind Kind, class Index, int Reduced, int Width, class Formula>
struct MapReduce {
  using T = typename Formula::T;
  using At = Position<Index, Formula::rank>;
  static constexpr int rank = Formula::rank, count = Formula::result_count;
  static constexpr bool is_along_rows = (Reduced >> (rank - 1) & 1) != 0;
  static constexpr int result_width = is_along_rows ? 1 : Width;
  static constexpr int in_flight = Formula::input_count > 2 ? 2 : 4;

  // Elements and results are counted in packs.
  struct Arguments {
    Size results, length, chunk_length, lanes;
    Size shape[rank];
    Formula formula;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned lanes = a.lanes;
    const unsigned per_block = default_threads / lanes;
    const unsigned lane = is_along_rows ? threadIdx.x % lanes : threadIdx.x / per_block;
    const unsigned blocks_per_chunk = ceil_div<Index>(a.results, per_block);
    const Index result = Index{block % blocks_per_chunk} * per_block +
                         (is_along_rows ? threadIdx.x / lanes : threadIdx.x % per_block);
    const bool is_inside = result < static_cast<Index>(a.results);
    At at{};
    place<false>(at, result, a);
    at.on[0] = block / blocks_per_chunk;

    Pack<T, result_width> sums[count];
#pragma unroll
    for (int i = 0; i < count * result_width; ++i) {
      sums[i / result_width][i % result_width] = Partial<Kind, T>::none().value;
    }
    const Index first = at.on[0] * static_cast<Index>(a.chunk_length);
    const Index end = is_inside ? least<Index>(first + a.chunk_length, a.length) : 0;
    Index term = first + lane;
    for (; term + (in_flight - 1) * lanes < end; term += in_flight * lanes) {
      add_terms<in_flight>(a, at, term, sums);
    }
    for (; term < end; term += lanes) add_terms<1>(a, at, term, sums);

    auto* const own = shared_memory<Pack<T, result_width>>() + threadIdx.x;
    for (unsigned half = lanes / 2; half != 0; half /= 2) {
#pragma unroll
      for (int r = 0; r < count; ++r) {
        if (lane >= half && lane < 2 * half) own[r * default_threads] = sums[r];
      }
      __syncthreads();
#pragma unroll
      for (int r = 0; r < count; ++r) {
        if (lane < half)
          merge(sums[r], own[r * default_threads + (is_along_rows ? half : half * per_block)]);
      }
    }
    if (is_inside && lane == 0) a.formula.store(at, sums);
  }

 private:
  // Sets the position on the reduced axes, or on the others.
  template <bool OnReduced>
  static KERNEL void place(At& at, Index number, const Arguments& a) {
    constexpr int axes = (OnReduced ? Reduced : ~Reduced) & ((1 << rank) - 2);
#pragma unroll
    for (int axis = rank - 1; axis > 0; --axis) {
      if ((axes >> axis & 1) == 0) continue;
      const Index width = axis == rank - 1 ? Width : 1;
      const Index size = static_cast<Index>(a.shape[axis]) / width;
      const bool is_first = (axes & ((1 << axis) - 1)) == 0;
      at.on[axis] = (is_first ? number : number % size) * width;
      if (!is_first) number /= size;
    }
  }

  template <int Count>
  static KERNEL void add_terms(const Arguments& a, At at, Index first,
                               Pack<T, result_width>* sums) {
    Inputs<Formula, Width> inputs[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      place<true>(at, first + i * static_cast<Index>(a.lanes), a);
      a.formula.load(at, inputs[i]);
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      Pack<T, Width> terms[count];
      a.formula.evaluate(inputs[i], terms);
#pragma unroll
      for (int r = 0; r < count; ++r) merge(sums[r], terms[r]);
    }
  }

  template <int TermWidth>
  static KERNEL void merge(Pack<T, result_width>& sums, Pack<T, TermWidth> terms) {
    const auto join = [](T a, T b) {
      Partial<Kind, T> sum{a};
      sum.merge({b});
      return sum.value;
    };
#pragma unroll
    for (int half = TermWidth / 2; half >= result_width; half /= 2) {
#pragma unroll
      for (int i = 0; i < half; ++i) terms[i] = join(terms[i], terms[i + half]);
    }
#pragma unroll
    for (int i = 0; i < result_width; ++i) sums[i] = join(sums[i], terms[i]);
  }
};
