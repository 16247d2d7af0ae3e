// Softmax and CrossEntropy over rows, with the layout as arguments. Each thread takes the elements
// that it would in lines.cuh, and combines them in the same order.
#pragma once

#include "cross_entropy.cuh"

// A block is as large as any layout's; its threads past `threads` have no row.
struct RowLayout {
  Size width, depth, members, threads;
};

// One thread's share of a row.
template <class T>
struct RowShare {
  KERNEL RowShare(const RowLayout& layout, unsigned block, Size rows, Size row_length)
      : width(layout.width),
        members(layout.members),
        round_length(layout.depth * members * width),
        start(threadIdx.x % members * width),
        row(Size{block} * (static_cast<unsigned>(layout.threads) / members) +
            threadIdx.x / members),
        length(threadIdx.x < layout.threads && row < rows ? row_length : 0) {}

  // Calls `visit` with the place in the array of each of its elements from `begin` to `end`.
  template <class Visit>
  KERNEL void for_each(Size begin, Size end, Visit visit) const {
#pragma unroll 1
    for (Size pack = begin + start; pack < least(end, length); pack += members * width) {
#pragma unroll 1
      for (unsigned i = 0; i < width; ++i) visit(row * length + pack + i);
    }
  }

  // The row's maximum, and sum(exp(x - max)).
  template <class Element>
  KERNEL Pack<T, 2> exponentials(const Element* x) const {
    T max = -infinity<T>();
    T sum = 0;
    const auto shifted = [&](T value) { return exp(value - (max == -infinity<T>() ? 0 : max)); };
#pragma unroll 1
    for (Size round = 0; round < length; round += round_length) {
      const T before = max;
      for_each(round, round + round_length, [&](Size i) { max = fmax(max, T{x[i]}); });
      if (round != 0) sum *= shifted(before);
      T part = 0;
      for_each(round, round + round_length, [&](Size i) { part += shifted(x[i]); });
      sum += part;
    }
    const T own = max;
    max = combine(own, members, -infinity<T>(), lines::Greater());
    return {max, total(sum * shifted(own), members)};
  }

  // Over `count` neighbouring threads. The whole block must call it.
  static KERNEL T total(T value, unsigned count) { return combine(value, count, 0, lines::Add()); }

  unsigned width, members;
  Size round_length, start, row, length;

 private:
  template <class Combine>
  static KERNEL T combine(T value, unsigned count, T identity, Combine join) {
    const auto in_warp = [&] {
#pragma unroll 1
      for (unsigned distance = 1; distance < least<unsigned>(count, warp_size); distance *= 2) {
        value = join(value, __shfl_xor_sync(full_mask, value, distance));
      }
    };
    in_warp();
    if (count <= warp_size) return value;
    const unsigned lane = threadIdx.x % warp_size;
    const T* const parts = shared_memory<T>() + (threadIdx.x & -count) / warp_size;
    if (lane == 0) shared_memory<T>()[threadIdx.x / warp_size] = value;
    __syncthreads();
    value = lane < count / warp_size ? join(identity, parts[lane]) : identity;
    __syncthreads();
    in_warp();
    return value;
  }
};

template <class T, class X, class Gradient, class Out, bool Backward, bool Log>
struct SoftmaxStandIn {
  struct Arguments {
    RowLayout layout;
    const X* x;
    const Gradient* gradient;
    Out* out;
    Size lines, length, inner;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const RowShare<T> share(a.layout, block, a.lines, a.length);
    if constexpr (Backward) {
      T sum = 0;
#pragma unroll 1
      for (Size round = 0; round < share.length; round += share.round_length) {
        T part = 0;
        share.for_each(round, round + share.round_length, [&](Size i) {
          part = Log ? part + a.gradient[i] : fma(T{a.gradient[i]}, a.x[i], part);
        });
        sum += part;
      }
      sum = share.total(sum, share.members);
      share.for_each(0, a.length, [&](Size i) {
        a.out[i] = Out(Log ? a.gradient[i] - exp(a.x[i]) * sum : a.x[i] * (a.gradient[i] - sum));
      });
    } else {
      const Pack<T, 2> row = share.exponentials(a.x);
      const T norm = Log ? log(row[1]) : 1 / row[1];
      share.for_each(0, a.length, [&](Size i) {
        a.out[i] = Out(Log ? (a.x[i] - row[0]) - norm : exp(a.x[i] - row[0]) * norm);
      });
    }
  }
};

// CrossEntropyTotal follows even one block. Its division in float64 rounds to that of float32.
template <class T, class Logit, LossReduction Total>
struct CrossEntropyStandIn {
  struct Arguments {
    RowLayout layout;
    CrossEntropyArguments<T, Logit, Total> work;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const RowShare<T> share(a.layout, block, a.work.rows, a.work.classes);
    const Pack<T, 2> row = share.exponentials(a.work.logits);
    LossSum<T> own{};
    if (share.start == 0 && share.length != 0) {
      own = a.work.finish_row(share.row, a.work.labels[share.row], row[0], row[1]);
    }
    const LossSum<T> total{share.total(own[0], a.layout.threads),
                           share.total(own[1], a.layout.threads)};
    if (threadIdx.x == 0) a.work.partials[block] = total;
  }
};
