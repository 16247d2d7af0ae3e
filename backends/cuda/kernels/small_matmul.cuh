// Products of small matrices. They have Matmul's bits: k is dealt out to the same `Slices`, `TileK`
// at a time, and neighbouring slices are summed in pairs.
#pragma once

#include "matmul.cuh"

// `Lanes` neighbouring threads share the slices of a tile, `Rows` by `Width`. Each of the first
// `Rows` then finishes one row of it.
template <class Element, class Index, int K, int TileK, int Slices, int Lanes, int Rows, int Width,
          Packing PackingA, Packing PackingB, class Formula>
struct SmallMatmul {
  using T = typename Formula::T;
  static constexpr int rank = Formula::rank;
  using At = Position<Index, rank>;
  using A = Reader<Element, Rows, TileK, PackingA>;
  using B = Reader<Element, Width, TileK, PackingB>;
  using Sums = Pack<T, Rows * Width>;

  struct Arguments {
    Size tile_count, tiles[rank], m;
    Factor<Element, rank> a, b;
    Formula formula;
  };

  static KERNEL void run(const Arguments& args, unsigned block) {
    run_thread(args, block * default_threads + threadIdx.x);
  }

  static KERNEL void run_thread(const Arguments& args, unsigned thread) {
    const unsigned lane = thread % Lanes;
    const Index tile = thread / Lanes;
    // Threads with no tile still take part in their warp's exchanges.
    At at = At::of(least<Index>(tile, args.tile_count - 1), args.tiles);
    at.on[rank - 2] *= Rows;
    at.on[rank - 1] *= Width;
    const Index k = lane * (Slices / Lanes * TileK);
    const A a(args.a, at, at.on[rank - 2], args.m, k);
    const B b(args.b, at, at.on[rank - 1], args.tiles[rank - 1] * Width, k);

    at.on[rank - 2] += lane % Rows;
    const bool finishes =
        tile < Index(args.tile_count) && lane < Rows && at.on[rank - 2] < Index(args.m);
    Inputs<Formula, Width> inputs;
    if (finishes) args.formula.load(at, inputs);
    const Pack<T, Width> row = sum_lanes<1>(sum_slices<0, Slices / Lanes>(a, b, k), lane);
#pragma unroll
    for (int i = 0; i < Width; ++i) inputs.values[0][i] = without_negative_zero(row[i]);
    if (finishes) args.formula.finish(at, inputs);
  }

 private:
  template <int First, int Count>
  static KERNEL Sums sum_slices(const A& a, const B& b, Index k) {
    if constexpr (Count == 1) {
      return sum_slice<First * TileK>(a, b, k);
    } else {
      Sums sums = sum_slices<First, Count / 2>(a, b, k);
      if constexpr ((First + Count / 2) * TileK < K) {
        const Sums rest = sum_slices<First + Count / 2, Count / 2>(a, b, k);
#pragma unroll
        for (int i = 0; i < Rows * Width; ++i) sums[i] += rest[i];
      }
      return sums;
    }
  }

  template <int FirstAhead>
  static KERNEL Sums sum_slice(const A& a, const B& b, Index k) {
    Sums sums{};
#pragma unroll
    for (int ahead = FirstAhead; ahead < K; ahead += Slices * TileK) {
      typename A::Tile left = {};
      typename B::Tile right = {};
      if (K % (Slices * TileK) == 0 || k + ahead < K) {
        a.load(ahead, left);
        b.load(ahead, right);
      }
#pragma unroll
      for (int j = 0; j < TileK; ++j) {
#pragma unroll
        for (int i = 0; i < Rows * Width; ++i) {
          sums[i] = fma(T(left[i / Width][j]), T(right[i % Width][j]), sums[i]);
        }
      }
    }
    return sums;
  }

  // At each exchange a thread keeps half of its rows, and hands its partner the others.
  template <int Distance, int Count>
  static KERNEL Pack<T, Width> sum_lanes(const Pack<T, Count>& sums, unsigned lane) {
    if constexpr (Distance == Lanes) {
      return sums;
    } else {
      constexpr int kept_count = Count == Width ? Width : Count / 2;
      const bool is_odd = (lane & Distance) != 0;
      Pack<T, kept_count> kept;
#pragma unroll
      for (int i = 0; i < kept_count; ++i) {
        const int first = i + i / Width * Width;
        const T even = sums[first], odd = sums[(first + Width) % Count];
        kept[i] = (is_odd ? odd : even) + __shfl_xor_sync(full_mask, is_odd ? even : odd, Distance);
      }
      return sum_lanes<2 * Distance>(kept, lane);
    }
  }
};
