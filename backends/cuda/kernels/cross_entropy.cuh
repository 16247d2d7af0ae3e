#pragma once

#include "lines.cuh"

// The sum of some rows' losses, then how many of the rows count.
template <class T>
using LossSum = Pack<T, 2>;

template <int Threads, class T>
KERNEL LossSum<T> block_sum(LossSum<T> own, LossSum<T>* room) {
  return lines::ThreadGroup<1, Threads, 1>::combine(own, T{0}, lines::Add(), room);
}

template <LossReduction Total, class T, class Sum>
KERNEL void write_total(LossSum<Sum> total, T* loss, T* counted) {
  *counted = total[1];
  if constexpr (Total == LossReduction::mean) *loss = total[0] / total[1];
  if constexpr (Total == LossReduction::sum) *loss = total[0];
}

template <class T, class Logit, LossReduction Total>
struct CrossEntropyArguments {
  const Logit* logits;
  const Size* labels;
  Size ignored;
  T* loss;
  T* statistics;
  LossSum<T>* partials;
  Faults* faults;
  Size rows, classes;

  // Of a row with this maximum and sum(exp(x - max)).
  template <class Index>
  KERNEL LossSum<T> finish_row(Index row, Size label, T max, T sum) const {
    const T log_sum = log(sum);
    LossSum<T> total{};
    if (label != ignored) total = {log_sum - (logit(row, label) - max), 1};
    statistics[2 * row] = max;
    statistics[2 * row + 1] = log_sum;
    if constexpr (Total == LossReduction::none) loss[row] = total[0];
    return total;
  }

  // A short row is still in the first-level cache.
  template <class Index>
  KERNEL T logit(Index row, Size label) const {
    if (label >= 0 && label < classes) return logits[row * static_cast<Index>(classes) + label];
    report(faults, FaultKind::label, label, classes);
    return not_a_number<T>();
  }
};

// A block that is `Alone` finishes the instruction. Otherwise CrossEntropyTotal follows.
template <class T, class Logit, class Index, LossReduction Total, bool Alone, auto... Layout>
struct CrossEntropy {
  using Fragment = lines::Fragment<T, Index, Layout...>;
  using Arguments = CrossEntropyArguments<T, Logit, Total>;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Fragment fragment(block, a.rows, a.classes, 1);
    const bool leads = fragment.start == 0 && fragment.length != 0;
    const Size label = leads ? a.labels[fragment.line] : a.ignored;
    const lines::Exponentials<T, Fragment> row(fragment, a.logits);

    LossSum<T> total{};
    if (leads) total = a.finish_row(fragment.line, label, row.max[0], row.sum[0]);
    constexpr int warps = Fragment::threads / warp_size;
    total = block_sum<Fragment::threads>(total, shared_memory<LossSum<T>>() + warps);
    if (threadIdx.x != 0) return;
    if constexpr (Alone) {
      write_total<Total>(total, a.loss, a.statistics + 2 * a.rows);
    } else {
      a.partials[block] = total;
    }
  }
};

template <class T, LossReduction Total>
struct CrossEntropyTotal {
  struct Arguments {
    const LossSum<T>* partials;
    T* loss;
    T* statistics;
    Size rows, count;
  };

  static KERNEL void run(const Arguments& a, unsigned /*block*/) {
    LossSum<double> total{};
#pragma unroll 8
    for (Size i = threadIdx.x; i < a.count; i += default_threads) {
      const LossSum<T> part = a.partials[i];
      total = {total[0] + part[0], total[1] + part[1]};
    }
    total = block_sum<default_threads>(total, shared_memory<LossSum<double>>());
    if (threadIdx.x == 0) write_total<Total>(total, a.loss, a.statistics + 2 * a.rows);
  }
};

// A thread takes `Width` neighbours, which may lie in different rows.
template <class T, class Logit, class Index, LossReduction Total, int Width, bool UpstreamIsNumber>
struct CrossEntropyBackward {
  struct Arguments {
    const Logit* logits;
    const Size* labels;
    Size ignored;
    const T* statistics;
    Word upstream;  // An address, or the bits of a number.
    Logit* gradient;
    Size rows, classes, upstream_stride, upstream_is_integer;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Index classes = a.classes;
    const Index count = a.rows * a.classes;
    const Index first = (Index{block} * default_threads + threadIdx.x) * Width;
    if (first >= count) return;
    Pack<Logit, Width> values = lines::load_up_to<Width>(a.logits + first, count - first);
    Index index = first / classes;
    Index column = first % classes;
    Row row(a, index);
    if (column + Width <= classes) {
#pragma unroll
      for (int i = 0; i < Width; ++i) values[i] = Logit(row.gradient(values[i], column + i));
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        if (i != 0 && ++column == classes && first + i < count) {
          row = Row(a, ++index);
          column = 0;
        }
        values[i] = Logit(row.gradient(values[i], column));
      }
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
      if constexpr (Total == LossReduction::mean) weight /= a.statistics[2 * a.rows];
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
