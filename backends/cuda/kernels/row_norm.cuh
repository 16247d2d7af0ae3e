// `Members` neighbouring threads hold a row in their registers, `Depth` packs to each.
#pragma once

#include "elementwise.cuh"
#include "lines.cuh"

template <class X>
struct NormRows {
  const X* x;
  double shrink, eps;
  Size rows, length;
};

// One thread's share of one row.
template <class T, class Index, bool Centres, int Width, int Depth, int Members>
struct NormShare {
  static constexpr int width = Width, depth = Depth, members = Members;
  static constexpr int rows_per_block = default_threads / Members;
  using Packs = Pack<T, Width>[Depth];
  using Sums = Pack<T, 2>;

  // Threads with no row still take part in their block's exchanges.
  template <class X>
  KERNEL NormShare(const NormRows<X>& all, Index turn)
      : row(turn * rows_per_block + threadIdx.x / Members),
        length(row < static_cast<Index>(all.rows) ? all.length : 0),
        share(1 / static_cast<T>(all.length)) {}

  static KERNEL Index column(int d) { return (d * Members + threadIdx.x % Members) * Width; }
  KERNEL bool has(int d) const { return column(d) < length; }
  KERNEL Position<Index, 2> at(int d) const { return {{row, column(d)}}; }

  // What lies past the end is 0.
  template <class Element>
  KERNEL void load(const Element* first, Packs& values) const {
    Pack<Element, Width> packs[Depth] = {};
#pragma unroll
    for (int d = 0; d < Depth; ++d) {
      if (has(d)) packs[d] = load_pack<Width>(first + column(d));
    }
#pragma unroll
    for (int d = 0; d < Depth; ++d) values[d] = convert_pack<T>(packs[d]);
  }

  template <class Visit>
  KERNEL void for_each(Visit visit) const {
#pragma unroll
    for (int d = 0; d < Depth; ++d) {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        if (has(d)) visit(d, i);
      }
    }
  }

  // Consecutive calls need different rooms.
  template <int Count>
  KERNEL Pack<T, Count> means(Pack<T, Count> sums, int room) const {
    auto* const place = reinterpret_cast<Pack<T, Count>*>(shared_memory<Sums>() +
                                                          room * default_threads / warp_size);
    sums = lines::ThreadGroup<1, Members, 1>::combine(sums, T{0}, lines::Add(), place);
#pragma unroll
    for (int i = 0; i < Count; ++i) sums[i] *= share;
    return sums;
  }

  // Returns what the deviations were multiplied by. The second mean removes the rounding error of
  // the first, and an overflow gives NaN, where a scale of 0 would hide it.
  template <class X>
  KERNEL T standardise(const NormRows<X>& all, Packs& x) const {
    const T shrink = all.shrink;
    if constexpr (Centres) {
      Pack<T, 1> total{};
      for_each([&](int d, int i) { total[0] += x[d][i]; });
      const T centre = means(total, 0)[0];
      for_each([&](int d, int i) { x[d][i] -= centre; });
    }
    Sums sums{};
    for_each([&](int d, int i) {
      if constexpr (Centres) sums[0] += x[d][i];
      sums[1] = fma(x[d][i] * shrink, x[d][i] * shrink, sums[1]);
    });
    sums = means(sums, 1);
    const T variance = fn::relu(sums[1] - (sums[0] * shrink) * (sums[0] * shrink)) + 0 * sums[1];
    const T scale = shrink / sqrt(variance + static_cast<T>(all.eps));
    for_each([&](int d, int i) { x[d][i] = (x[d][i] - sums[0]) * scale; });
    return scale;
  }

  Index row, length;
  T share;
};

template <class X, class Index, bool Centres, int Width, int Depth, int Members, class Formula>
struct RowNorm {
  using Share = NormShare<typename Formula::T, Index, Centres, Width, Depth, Members>;
  struct Arguments {
    NormRows<X> all;
    Formula formula;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Share share(a.all, block);
    typename Share::Packs z;
    share.load(a.all.x + share.row * share.length, z);
    share.standardise(a.all, z);
#pragma unroll
    for (int d = 0; d < Depth; ++d) {
      if (!share.has(d)) continue;
      Inputs<Formula, Width> inputs;
      a.formula.load(share.at(d), inputs);
      inputs.values[0] = z[d];
      a.formula.finish(share.at(d), inputs);
    }
  }
};

// A block takes several turns of rows, and leaves its sums for the weight and for the bias in
// `partials`, which is [2, blocks, length].
template <class X, class Gradient, class Weight, bool HasWeight, class Index, bool Centres,
          int Width, int Depth, int Members, class Formula>
struct RowNormBackward {
  using T = typename Formula::T;
  using Share = NormShare<T, Index, Centres, Width, Depth, Members>;
  using Packs = typename Share::Packs;
  struct Arguments {
    NormRows<X> all;
    const Gradient* gradient;
    const Weight* weight;
    T* partials;
    Size blocks;
    Formula formula;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    Packs for_weight = {}, for_bias = {};
    const Index turns = ceil_div<Index>(a.all.rows, Share::rows_per_block);
#pragma unroll 1
    for (Index turn = block; turn < turns; turn += a.blocks) {
      const Share share(a.all, turn);
      Packs z, g, weight;
      Inputs<Formula, Width> inputs[Depth];
      share.load(a.all.x + share.row * share.length, z);
      share.load(a.gradient + share.row * share.length, g);
#pragma unroll
      for (int d = 0; d < Depth; ++d) {
        if (share.has(d)) a.formula.load(share.at(d), inputs[d]);
      }
      const T scale = share.standardise(a.all, z);
      if constexpr (HasWeight) share.load(a.weight, weight);
      typename Share::Sums sums{};
      share.for_each([&](int d, int i) {
        for_weight[d][i] = fma(g[d][i], z[d][i], for_weight[d][i]);
        for_bias[d][i] += g[d][i];
        if constexpr (HasWeight) g[d][i] *= weight[d][i];
        if constexpr (Centres) sums[0] += g[d][i];
        sums[1] = fma(g[d][i], z[d][i], sums[1]);
      });
      sums = share.means(sums, 2);
      share.for_each([&](int d, int i) {
        inputs[d].values[0][i] = ((g[d][i] - sums[0]) - z[d][i] * sums[1]) * scale;
      });
#pragma unroll
      for (int d = 0; d < Depth; ++d) {
        if (share.has(d)) a.formula.finish(share.at(d), inputs[d]);
      }
    }
    write_sums(a, for_weight, block);
    write_sums(a, for_bias, a.blocks + block);
  }

 private:
  static KERNEL void write_sums(const Arguments& a, const Packs& sums, Index partial) {
    constexpr int pitch = Depth * Members * Width;
    T* const rows = shared_memory<T>();
    __syncthreads();
#pragma unroll
    for (int d = 0; d < Depth; ++d)
      store_pack(rows + threadIdx.x / Members * pitch + Share::column(d), sums[d]);
    __syncthreads();
    for (int column = threadIdx.x; column < a.all.length; column += default_threads) {
      T total = 0;
#pragma unroll 8
      for (int row = 0; row < Share::rows_per_block; ++row) total += rows[row * pitch + column];
      a.partials[partial * a.all.length + column] = total;
    }
  }
};
