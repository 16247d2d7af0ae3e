#pragma once

#include "elementwise.cuh"

// A thread takes `Width` neighbours, which have one index.
template <class Element, class Index, int Rank, int Width>
struct Gather {
  struct Arguments {
    Size count;
    Size shape[Rank];
    Array<const Element, Rank> source;  // With stride 0 on the axis.
    Array<const Size, Rank> indices;
    Size limit, axis_stride;
    Element* result;
    Faults* faults;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    run_thread(a, Index{block} * default_threads + threadIdx.x);
  }

  static KERNEL void run_thread(const Arguments& a, Index thread) {
    const Index element = thread * Width;
    if (element >= static_cast<Index>(a.count)) return;
    const auto at = Position<Index, Rank>::of(element, a.shape);
    const Size index = a.indices[at];
    const bool is_valid = index >= 0 && index < a.limit;
    if (!is_valid) report(a.faults, FaultKind::index, index, a.limit);
    store_pack(a.result + element, is_valid
                                       ? load_pack<Width>(&a.source[at] + index * a.axis_stride)
                                       : Pack<Element, Width>{});
  }
};

// Adds a short list of values to the result. Besides the axis there are *lists*, axes along which
// the indices change, and *columns*, along which they do not. A warp takes one list, 32 columns,
// and the indices that are its own modulo `owners`. So all additions to an element come from one
// thread, in the order of the list; they are atomic only because then nothing waits for them.
// With only `OneColumn`, the warp's threads take 32 places of the list instead, in the same order.
template <class T, int ListRank, int ColumnRank, bool OneColumn>
struct ScatterAdd {
  template <int Rank>
  struct Axes {
    Size count;
    Size shape[Rank], value_strides[Rank], index_strides[Rank], result_strides[Rank];
  };
  struct Arguments {
    const T* values;
    const Size* indices;
    T* result;
    Faults* faults;
    Size length, value_stride, index_stride, result_stride, limit, owners;
    Axes<ListRank> lists;
    Axes<ColumnRank> columns;
  };
  static constexpr int in_flight = 4;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned lane = threadIdx.x % warp_size;
    const Word warp = (Word{block} * default_threads + threadIdx.x) / warp_size;
    const Word column_groups = ceil_div<Word>(a.columns.count, warp_size);
    const Word column = OneColumn ? 0 : warp % column_groups * warp_size + lane;
    const Word owner = warp / column_groups % a.owners;
    const Word list = warp / column_groups / a.owners;
    if (list >= a.lists.count) return;

    const auto in_lists = Position<Word, ListRank>::of(list, a.lists.shape);
    const auto in_columns = Position<Word, ColumnRank>::of(column, a.columns.shape);
    const Size* indices = a.indices + in_lists.offset(a.lists.index_strides);
    const T* values = a.values + in_lists.offset(a.lists.value_strides) +
                      in_columns.offset(a.columns.value_strides);
    T* result = a.result + in_lists.offset(a.lists.result_strides) +
                in_columns.offset(a.columns.result_strides);

    for (Size first = 0; first < a.length; first += in_flight * warp_size) {
      Size loaded[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        const Size position = first + i * warp_size + lane;
        loaded[i] = position < a.length ? indices[position * a.index_stride] : 0;
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        const Size start = first + i * warp_size;
        const bool is_own = start + lane < a.length && (loaded[i] & (a.owners - 1)) == owner;
        const bool is_valid = loaded[i] >= 0 && loaded[i] < a.limit;
        if (is_own && !is_valid) report(a.faults, FaultKind::index, loaded[i], a.limit);
        const unsigned chosen = __ballot_sync(full_mask, is_own && is_valid);
        const T* const run = values + start * a.value_stride;
        if constexpr (OneColumn) {
          add_elements(a, chosen, loaded[i], run, result);
        } else {
          add_rows(a, chosen, loaded[i], column < a.columns.count, run, result);
        }
      }
    }
  }

  // Each bit of `chosen` is a lane whose index is to be followed. Those with one index take turns.
  static KERNEL void add_elements(const Arguments& a, unsigned chosen, Size index, const T* values,
                                  T* result) {
    if (chosen == 0) return;
    const unsigned lane = threadIdx.x % warp_size;
    const unsigned rivals = __match_any_sync(full_mask, index) & ((1U << lane) - 1);
    const T addend = chosen >> lane & 1 ? values[lane * a.value_stride] : 0;
    while (chosen != 0) {
      const bool is_next = (chosen >> lane & 1) && (rivals & chosen) == 0;
      if (is_next) atomicAdd(result + index * a.result_stride, addend);
      __syncwarp();
      chosen &= ~__ballot_sync(full_mask, is_next);
    }
  }

  static KERNEL void add_rows(const Arguments& a, unsigned chosen, Size index, bool has_column,
                              const T* values, T* result) {
    while (chosen != 0) {
      T addends[in_flight];
      T* targets[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (chosen == 0) continue;
        const int from = __ffs(chosen) - 1;
        chosen &= chosen - 1;
        const Size target = __shfl_sync(full_mask, index, from);
        if (!has_column) continue;
        addends[i] = values[from * a.value_stride];
        targets[i] = result + target * a.result_stride;
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (targets[i] != nullptr) atomicAdd(targets[i], addends[i]);
      }
    }
  }
};
