#pragma once

#include "lines.cuh"

// CrossEntropy::Total.
namespace loss_total {
enum { mean, sum, none };
}

// The sum of some rows' losses, then how many of the rows count.
template <class T>
using Tally = Pack<T, 2>;

template <int Threads, class T>
KERNEL Tally<T> block_tally(Tally<T> own, Tally<T>* room) {
  return lines::Team<1, Threads, 1>::combine(own, T{0}, lines::Add(), room);
}

template <int Total, class T, class Sum>
KERNEL void write_total(Tally<Sum> tally, T* loss, T* counted) {
  *counted = tally[1];
  if constexpr (Total == loss_total::mean) *loss = tally[0] / tally[1];
  if constexpr (Total == loss_total::sum) *loss = tally[0];
}

// A block that is `Alone` finishes the instruction. Otherwise CrossEntropyTotal follows.
template <class T, class Index, int Total, bool Alone, auto... Layout>
struct CrossEntropy {
  using Share = lines::Share<T, Index, Layout...>;

  struct Arguments {
    const T* logits;
    const Size* labels;
    Size ignored;
    T* loss;
    T* statistics;
    Tally<T>* tallies;
    Faults* faults;
    Size rows, classes;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Share share(block, a.rows, a.classes, 1);
    const bool leads = share.start == 0 && share.length != 0;
    const Size label = leads ? a.labels[share.line] : a.ignored;
    const lines::Exponentials<T, Share> row(share, a.logits);

    Tally<T> tally{};
    if (leads) {
      const T log_sum = log(row.sum[0]);
      if (label != a.ignored) tally = {log_sum - (logit(a, share, label) - row.max[0]), 1};
      a.statistics[2 * share.line] = row.max[0];
      a.statistics[2 * share.line + 1] = log_sum;
      if constexpr (Total == loss_total::none) a.loss[share.line] = tally[0];
    }
    constexpr int warps = Share::threads / warp_size;
    tally = block_tally<Share::threads>(tally, shared_memory<Tally<T>>() + warps);
    if (threadIdx.x != 0) return;
    if constexpr (Alone) {
      write_total<Total>(tally, a.loss, a.statistics + 2 * a.rows);
    } else {
      a.tallies[block] = tally;
    }
  }

 private:
  // A short row is still in the first-level cache.
  static KERNEL T logit(const Arguments& a, const Share& share, Size label) {
    if (label >= 0 && label < a.classes) return a.logits[share.origin + label];
    a.faults->report(Faults::label, label, a.classes);
    return not_a_number<T>();
  }
};

template <class T, int Total>
struct CrossEntropyTotal {
  struct Arguments {
    const Tally<T>* tallies;
    T* loss;
    T* statistics;
    Size rows, count;
  };

  static KERNEL void run(const Arguments& a, unsigned /*block*/) {
    Tally<double> tally{};
#pragma unroll 8
    for (Size i = threadIdx.x; i < a.count; i += usual_threads) {
      const Tally<T> part = a.tallies[i];
      tally = {tally[0] + part[0], tally[1] + part[1]};
    }
    tally = block_tally<usual_threads>(tally, shared_memory<Tally<double>>());
    if (threadIdx.x == 0) write_total<Total>(tally, a.loss, a.statistics + 2 * a.rows);
  }
};

// A thread takes `Width` neighbours, which may lie in different rows.
template <class T, class Index, int Total, int Width, bool UpstreamIsNumber>
struct CrossEntropyBackward {
  struct Arguments {
    const T* logits;
    const Size* labels;
    Size ignored;
    const T* statistics;
    Word upstream;  // An address, or the bits of a number.
    T* gradient;
    Size rows, classes, upstream_stride, upstream_is_integer;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Index classes = a.classes;
    const Index count = a.rows * a.classes;
    const Index first = (Index{block} * usual_threads + threadIdx.x) * Width;
    if (first >= count) return;
    Pack<T, Width> values = lines::load_up_to<Width>(a.logits + first, count - first);
    Index index = first / classes;
    Index column = first % classes;
    Row row(a, index);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      if (i != 0 && ++column == classes && first + i < count) {
        row = Row(a, ++index);
        column = 0;
      }
      values[i] = row.gradient(values[i], column);
    }
    lines::store_up_to(a.gradient + first, count - first, values);
  }

 private:
  struct Row {
    KERNEL Row(const Arguments& a, Index index)
        : label(a.labels[index]),
          counts(label != a.ignored && label >= 0 && label < a.classes),
          max(a.statistics[2 * index]),
          log_sum(a.statistics[2 * index + 1]) {
      if constexpr (UpstreamIsNumber) {
        weight = a.upstream_is_integer ? static_cast<T>(static_cast<Size>(a.upstream))
                                       : static_cast<T>(__longlong_as_double(a.upstream));
      } else {
        weight = reinterpret_cast<const T*>(a.upstream)[index * a.upstream_stride];
      }
      if constexpr (Total == loss_total::mean) weight /= a.statistics[2 * a.rows];
    }

    KERNEL T gradient(T logit, Index column) const {
      const T scaled = exp((logit - max) - log_sum) * weight;
      if (!counts) return 0;
      return column == static_cast<Index>(label) ? scaled - weight : scaled;
    }

    Size label;
    bool counts;
    T max, log_sum, weight;
  };
};
