// How groups of threads share the lines of an array [outer, length, inner], a line being the
// `length` elements along the middle axis. lowering/lines.hpp explains the parameters.
#pragma once

#include "functions.cuh"

namespace lines {

struct Add {
  template <class T>
  KERNEL T operator()(T a, T b) const {
    return a + b;
  }
};

// Passes over NaN, which reaches the result through the sum instead.
struct Greater {
  template <class T>
  KERNEL T operator()(T a, T b) const {
    return fmax(a, b);
  }
};

// The blocks of a cluster. They write to each other's shared memory and read only their own, since
// a read could still be under way when its source has ended.
template <int Count>
struct BlockCluster {
#if __CUDA_ARCH__ >= 900
  static KERNEL void await_start() {
    __cluster_barrier_arrive_relaxed();
    __cluster_barrier_wait();
  }
  static KERNEL int rank() { return __clusterRelativeBlockRank(); }
  template <class T>
  static KERNEL T& in_block(T* shared, int block) {
    return *static_cast<T*>(__cluster_map_shared_rank(shared, block));
  }
  static KERNEL void sync() {
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }
#endif
};

template <>
struct BlockCluster<1> {
  static KERNEL void await_start() {}
  static KERNEL int rank() { return 0; }
  template <class T>
  static KERNEL T& in_block(T* shared, int /*block*/) {
    return *shared;
  }
  static KERNEL void sync() { __syncthreads(); }
};

// Within a block, `Members` threads that are `Lanes` apart; and as many in each block of a cluster.
template <int Lanes, int Members, int Cluster>
struct ThreadGroup {
  static constexpr int members_in_warp = least(Members, warp_size / Lanes);
  static constexpr int warps = Members / members_in_warp;

  // Gives every member the same bits. No two calls may share their `room` in shared memory, which
  // holds `Lanes` packs for each warp of the cluster.
  template <class T, int Count, class Combine>
  static KERNEL Pack<T, Count> combine(Pack<T, Count> values, T identity, Combine combine,
                                       Pack<T, Count>* room) {
    combine_in_warp(values, combine);
    if constexpr (warps * Cluster > 1) {
      const int warp = threadIdx.x / warp_size;
      const int lane = threadIdx.x % Lanes;
      const int member = threadIdx.x % warp_size / Lanes;
      Pack<T, Count>* const parts = room + warp / warps * (warps * Cluster * Lanes) + lane;
      Pack<T, Count>* const own =
          parts + (BlockCluster<Cluster>::rank() * warps + warp % warps) * Lanes;
#pragma unroll
      for (int first = 0; first < Cluster; first += members_in_warp) {
        if (first + member < Cluster) BlockCluster<Cluster>::in_block(own, first + member) = values;
      }
      BlockCluster<Cluster>::sync();
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = identity;
#pragma unroll
      for (int first = 0; first < warps * Cluster; first += members_in_warp) {
        const int part = first + member;
        if (part >= warps * Cluster) continue;
        const auto other = parts[part * Lanes];
#pragma unroll
        for (int i = 0; i < Count; ++i) values[i] = combine(values[i], other[i]);
      }
      combine_in_warp(values, combine);
    }
    return values;
  }

 private:
  template <class T, int Count, class Combine>
  static KERNEL void combine_in_warp(Pack<T, Count>& values, Combine combine) {
#pragma unroll
    for (int distance = Lanes; distance < Lanes * members_in_warp; distance *= 2) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        values[i] = combine(values[i], __shfl_xor_sync(full_mask, values[i], distance));
      }
    }
  }
};

// One thread's share of its group's lines. It takes them in rounds of `Depth` packs.
template <class T, class Index, bool Across, int Width, int Depth, int Lanes, int Members,
          int Threads, int Cluster>
struct Fragment {
  using ThreadGroup = lines::ThreadGroup<Lanes, Members, Cluster>;
  static constexpr int threads = Threads, depth = Depth;
  static constexpr int line_count = Across ? Width : 1;
  static constexpr int pack_length = Across ? 1 : Width;
  static constexpr int spacing = Members * Cluster * pack_length;
  static constexpr int round_length = Depth * spacing;

  using PerLine = Pack<T, line_count>;
  struct Round {
    Pack<T, Width> packs[Depth];
  };

  KERNEL Fragment(unsigned block, Size all_lines, Size line_length, Size inner)
      : stride(Across ? inner : 1), last_round((line_length - 1) / round_length * round_length) {
    const Index group =
        Index{block / Cluster} * (Threads / (Lanes * Members)) + threadIdx.x / (Lanes * Members);
    line = (group * Lanes + threadIdx.x % Lanes) * line_count;
    start = (block % Cluster * Members + threadIdx.x / Lanes % Members) * pack_length;
    // Threads with no line still take part in their block's exchanges.
    length = line < static_cast<Index>(all_lines) ? line_length : 0;
    origin = line / stride * stride * length + line % stride;
    BlockCluster<Cluster>::await_start();
  }

  template <class Element>
  KERNEL Round load(const Element* array, Index round, T padding) const {
    // Converting comes after all the loads, so that none waits for another.
    Pack<Element, Width> packs[Depth];
#pragma unroll
    for (int d = 0; d < Depth; ++d) {
      const Index position = round + start + d * spacing;
#pragma unroll
      for (int i = 0; i < Width; ++i) packs[d][i] = convert<Element>(padding);
      if (position < length) packs[d] = load_pack<Width>(array + (origin + position * stride));
    }
    Round values;
#pragma unroll
    for (int d = 0; d < Depth; ++d) values.packs[d] = convert_pack<T>(packs[d]);
    return values;
  }

  template <class Element>
  KERNEL void store(Element* array, Index round, const Round& values) const {
#pragma unroll
    for (int d = 0; d < Depth; ++d) {
      const Index position = round + start + d * spacing;
      if (position < length)
        store_pack(array + (origin + position * stride), convert_pack<Element>(values.packs[d]));
    }
  }

  // Calls `visit(which of the thread's lines, an element of each of the rounds...)`.
  template <class Visit, class... Rounds>
  static KERNEL void for_each(Visit visit, Rounds&... rounds) {
#pragma unroll
    for (int d = 0; d < Depth; ++d) {
#pragma unroll
      for (int i = 0; i < Width; ++i) visit(Across ? i : 0, rounds.packs[d][i]...);
    }
  }

  template <class Value>
  static KERNEL PerLine per_line(Value value) {
    PerLine values;
#pragma unroll
    for (int i = 0; i < line_count; ++i) values[i] = value(i);
    return values;
  }
  static KERNEL PerLine zeros() { return {}; }

  static KERNEL PerLine group_max(PerLine values) {
    return ThreadGroup::combine(values, -infinity<T>(), Greater(), shared_memory<PerLine>());
  }
  static KERNEL PerLine group_sum(PerLine values) {
    return ThreadGroup::combine(values, T{0}, Add(),
                                shared_memory<PerLine>() + Cluster * Threads / warp_size * Lanes);
  }

  Index stride, last_round;  // A round is named by its first position.
  Index line, start, length, origin;
};

// Each line's maximum and sum(exp(x - max)), in one pass that leaves its last round in `held`.
template <class T, class Fragment>
struct Exponentials {
  using PerLine = typename Fragment::PerLine;

  template <class Element>
  KERNEL Exponentials(const Fragment& fragment, const Element* x) {
    max = Fragment::per_line([](int) { return -infinity<T>(); });
    sum = Fragment::zeros();
    for (decltype(fragment.last_round) round = 0;; round += Fragment::round_length) {
      held = fragment.load(x, round, -infinity<T>());
      PerLine new_max = max;
      Fragment::for_each([&](int i, T value) { new_max[i] = fmax(new_max[i], value); }, held);
      if (round != 0) rescale(new_max);
      max = new_max;
      PerLine part = Fragment::zeros();
      Fragment::for_each([&](int i, T value) { part[i] += exp(value - shift(max[i])); }, held);
      sum = Fragment::per_line([&](int i) { return sum[i] + part[i]; });
      if (round == fragment.last_round) break;
    }
    const PerLine line_max = Fragment::group_max(max);
    rescale(line_max);
    max = line_max;
    sum = Fragment::group_sum(sum);
  }

  PerLine max, sum;
  typename Fragment::Round held;

 private:
  // A stretch that is all -inf must add 0, not NaN.
  static KERNEL T shift(T greatest) { return greatest == -infinity<T>() ? 0 : greatest; }

  KERNEL void rescale(const PerLine& new_max) {
    sum = Fragment::per_line([&](int i) { return sum[i] * exp(max[i] - shift(new_max[i])); });
  }
};

// The pack at `first`, of which only `available` elements may exist.
template <int Width, class T, class Index>
KERNEL Pack<T, Width> load_up_to(const T* first, Index available) {
  if (available >= Width) return load_pack<Width>(first);
  Pack<T, Width> pack{};
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (i < available) pack[i] = first[i];
  }
  return pack;
}

template <int Width, class T, class Index>
KERNEL void store_up_to(T* first, Index available, const Pack<T, Width>& pack) {
  if (available >= Width) return store_pack(first, pack);
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (i < available) first[i] = pack[i];
  }
}

}  // namespace lines
