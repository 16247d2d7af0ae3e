// Matrix products that are too small to fill the GPU with one tile of the result to a thread, so k
// is shared out too. Factors come straight from the caches, with no staging and no barrier in the
// loop: at these sizes the time goes to waiting for loads, and all of them are in flight at once.
#pragma once

#include "elementwise.cuh"

// The axis on which a factor's neighbours can be loaded as one.
enum Packing { unpacked, packed_inner, packed_outer };

// A factor seen as [batch..., outer, k], where outer is m for the left one and n for the right.
template <class T, int Rank, int Outer, int Inner, int How>
struct Factor {
  using Tile = T[Outer][Inner];

  const T* first;
  Size strides[Rank];

  // Past the end of the outer axis it repeats what is inside; those results are never stored.
  template <class Index>
  KERNEL void load(const T* matrix, Index outer, Index outer_size, Index k, Tile& tile) const {
    const Index outer_stride = How == packed_outer ? 1 : strides[Rank - 2];
    const Index inner_stride = How == packed_inner ? 1 : strides[Rank - 1];
    constexpr int rows = How == packed_outer ? least(Outer, 4) : 1;
    constexpr int columns = How == packed_inner ? Inner : 1;
#pragma unroll
    for (int i = 0; i < Outer; i += rows) {
      const T* row = matrix + least<Index>(outer + i, outer_size - rows) * outer_stride;
#pragma unroll
      for (int j = 0; j < Inner; j += columns) {
        const auto pack = load_pack<rows * columns>(row + (k + j) * inner_stride);
#pragma unroll
        for (int e = 0; e < rows * columns; ++e) tile[i + e % rows][j + e % columns] = pack[e];
      }
    }
  }
};

// A thread sums a TileM x TileN tile over its slice of k, TileK at a step and Depth steps at once.
// Threads are numbered [slice of k][ThreadsM][ThreadsN][LanesK more slices]. The slices meet in
// shared memory, from where the epilogue takes `Width` results at a time.
template <class Index, int TileM, int TileN, int TileK, int Depth, int ThreadsM, int ThreadsN,
          int LanesK, int PackingA, int PackingB, int Width, class Formula>
struct Product {
  using T = typename Formula::T;
  static constexpr int rank = Formula::rank;
  using At = Position<Index, rank>;
  using A = Factor<T, rank, TileM, TileK, PackingA>;
  using B = Factor<T, rank, TileN, TileK, PackingB>;

  static constexpr int slices = usual_threads / (ThreadsM * ThreadsN);
  static constexpr int block_m = TileM * ThreadsM;
  static constexpr int block_n = TileN * ThreadsN;
  static constexpr int slice_pitch = ceil_div(block_m * block_n, 4) * 4 + 4;  // Spreads the banks.
  static constexpr int rounds = ceil_div(block_m * block_n, Width* usual_threads);
  // Fetching the epilogue's inputs beside the factors saves a trip to memory, but takes registers.
  static constexpr bool fetches_early = rounds * Width * (Formula::input_count - 1) <= 32;

  struct Arguments {
    Size shape[rank];
    Size k;
    A a;
    B b;
    Formula formula;
  };

  static KERNEL void run(const Arguments& args, unsigned block) {
    const At corner = corner_of(args, block);
    Inputs<Formula, Width> inputs[rounds];
    if constexpr (fetches_early) {
      for_own_results(args, corner,
                      [&](int round, const At& at, int) { args.formula.load(at, inputs[round]); });
    }

    multiply(args, corner);
    __syncthreads();

    for_own_results(args, corner, [&](int round, const At& at, int element) {
      if constexpr (!fetches_early) args.formula.load(at, inputs[round]);
      inputs[round].values[0] = sum_slices<slices>(shared_memory<T>() + element);
      args.formula.finish(at, inputs[round]);
    });
  }

  static KERNEL At corner_of(const Arguments& args, unsigned block) {
    const unsigned blocks_m = ceil_div<Index>(args.shape[rank - 2], block_m);
    const unsigned blocks_n = ceil_div<Index>(args.shape[rank - 1], block_n);
    At corner = At::template of<rank - 2>(block / blocks_n / blocks_m, args.shape);
    corner.on[rank - 2] =
        Index{rank > 2 ? block / blocks_n % blocks_m : block / blocks_n} * block_m;
    corner.on[rank - 1] = Index{block % blocks_n} * block_n;
    return corner;
  }

  template <class Visit>
  static KERNEL void for_own_results(const Arguments& args, const At& corner, Visit visit) {
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const unsigned element = (round * usual_threads + threadIdx.x) * Width;
      At at = corner;
      at.on[rank - 2] += element / block_n;
      at.on[rank - 1] += element % block_n;
      if (element < block_m * block_n && at.on[rank - 2] < Index(args.shape[rank - 2]) &&
          at.on[rank - 1] < Index(args.shape[rank - 1])) {
        visit(round, at, element);
      }
    }
  }

  // Leaves each slice's sums in shared memory.
  static KERNEL void multiply(const Arguments& args, const At& corner) {
    const unsigned tile = threadIdx.x / LanesK;
    const unsigned row = tile / ThreadsN % ThreadsM * TileM;
    const unsigned column = tile % ThreadsN * TileN;
    const unsigned slice = tile / (ThreadsM * ThreadsN) * LanesK + threadIdx.x % LanesK;
    const T* a = args.a.first + corner.template offset<rank - 2>(args.a.strides);
    const T* b = args.b.first + corner.template offset<rank - 2>(args.b.strides);
    const Index length = args.k;

    T sums[TileM][TileN] = {};
    for (Index start = 0; start < length; start += Depth * slices * TileK) {
      T left[Depth][TileM][TileK] = {};
      T right[Depth][TileN][TileK] = {};
#pragma unroll
      for (int step = 0; step < Depth; ++step) {
        const Index k = start + (step * slices + slice) * TileK;
        if (k >= length) continue;
        args.a.template load<Index>(a, corner.on[rank - 2] + row, args.shape[rank - 2], k,
                                    left[step]);
        args.b.template load<Index>(b, corner.on[rank - 1] + column, args.shape[rank - 1], k,
                                    right[step]);
      }
#pragma unroll
      for (int step = 0; step < Depth; ++step) accumulate(left[step], right[step], sums);
    }

    constexpr int width = least(TileN, 4);
    T* own = shared_memory<T>() + slice * slice_pitch + row * block_n + column;
#pragma unroll
    for (int i = 0; i < TileM; ++i) {
#pragma unroll
      for (int j = 0; j < TileN; j += width) {
        Pack<T, width> pack;
#pragma unroll
        for (int e = 0; e < width; ++e) pack[e] = sums[i][j + e];
        store_pack(own + i * block_n + j, pack);
      }
    }
  }

  static KERNEL void accumulate(const typename A::Tile& left, const typename B::Tile& right,
                                T (&sums)[TileM][TileN]) {
#pragma unroll
    for (int k = 0; k < TileK; ++k) {
#pragma unroll
      for (int i = 0; i < TileM; ++i) {
#pragma unroll
        for (int j = 0; j < TileN; ++j) sums[i][j] = fma(left[i][k], right[j][k], sums[i][j]);
      }
    }
  }

  template <int Count>
  static KERNEL Pack<T, Width> sum_slices(const T* first) {
    if constexpr (Count == 1) {
      return load_pack<Width>(first);
    } else {
      Pack<T, Width> sum = sum_slices<Count / 2>(first);
      const Pack<T, Width> rest = sum_slices<Count / 2>(first + Count / 2 * slice_pitch);
#pragma unroll
      for (int e = 0; e < Width; ++e) sum[e] += rest[e];
      return sum;
    }
  }
};
