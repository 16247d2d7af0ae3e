#pragma once

#include "elementwise.cuh"

// What any element beats.
template <ReduceKind Kind, class T>
KERNEL T loser() {
  constexpr bool seeks_least = Kind == ReduceKind::min || Kind == ReduceKind::argmin;
  if constexpr (is_floating<T>) return seeks_least ? infinity<T>() : -infinity<T>();
  return static_cast<T>((Word{1} << 63) - (seeks_least ? 1 : 0));
}

// What is known of some of the elements.
template <ReduceKind Kind, class T>
struct Partial {
  T value;

  static KERNEL Partial none() { return {Kind == ReduceKind::sum ? T{0} : loser<Kind, T>()}; }
  static KERNEL Partial of(T element, Size) { return {element}; }
  KERNEL void merge(Partial other) {
    if constexpr (Kind == ReduceKind::sum) value = fn::add(value, other.value);
    if constexpr (Kind == ReduceKind::max) value = fn::maximum(value, other.value);
    if constexpr (Kind == ReduceKind::min) value = fn::minimum(value, other.value);
  }
  KERNEL Partial of_lane_above(unsigned distance) const {
    return {__shfl_down_sync(full_mask, value, distance)};
  }
  KERNEL T result() const { return value; }
};

template <ReduceKind Kind, class T>
requires(finds_position(Kind)) struct Partial<Kind, T> {
  T value;
  Size position;

  static KERNEL Partial none() { return {loser<Kind, T>(), ~Word{0} >> 1}; }
  static KERNEL Partial of(T element, Size position) { return {element, position}; }
  KERNEL void merge(Partial other) {
    const bool is_nan = value != value;
    const bool other_is_nan = other.value != other.value;
    const bool ties = other.value == value || (is_nan && other_is_nan);
    const bool beats = Kind == ReduceKind::argmax ? other.value > value : other.value < value;
    if (ties ? other.position < position : beats || other_is_nan) *this = other;
  }
  KERNEL Partial of_lane_above(unsigned distance) const {
    return {__shfl_down_sync(full_mask, value, distance),
            __shfl_down_sync(full_mask, position, distance)};
  }
  KERNEL Size result() const { return position; }
};

// `lanes` threads share each result: neighbours if `LanesAdjacent`, else as far apart as they can
// be. If `is_chunked`, the results' first axis numbers chunks of the reduced elements. If
// `Indirect`, the elements are those that an earlier argmax chose, as `candidates[length][count]`.
template <ReduceKind Kind, class T, class Element, class Index, int ReducedRank, bool LanesAdjacent,
          bool Indirect, class Formula>
struct Reduce {
  using Sum = Partial<Kind, T>;
  using At = Position<Index, Formula::rank>;

  struct Arguments {
    const Element* x;
    const Size* candidates;
    Size count, length, chunk_length, lanes, candidate_count, is_chunked;
    Size kept_shape[Formula::rank], kept_strides[Formula::rank];
    Size reduced_shape[ReducedRank], reduced_strides[ReducedRank];
    Formula formula;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned lanes = a.lanes;
    const unsigned per_block = default_threads / lanes;
    const unsigned lane = LanesAdjacent ? threadIdx.x % lanes : threadIdx.x / per_block;
    const Index result =
        Index{block} * per_block + (LanesAdjacent ? threadIdx.x / lanes : threadIdx.x % per_block);
    Sum* const own = shared_memory<Sum>() + threadIdx.x;
    reduce(a, result, lane, [&](Sum& sum, unsigned half) {
      if (lane >= half && lane < 2 * half) *own = sum;
      __syncthreads();
      if (lane < half) sum.merge(own[LanesAdjacent ? half : half * per_block]);
    });
  }

  // For lanes that fit a warp.
  static KERNEL void run_thread(const Arguments& a, unsigned thread) {
    const unsigned lanes = a.lanes;
    reduce(a, thread / lanes, thread % lanes,
           [](Sum& sum, unsigned half) { sum.merge(sum.of_lane_above(half)); });
  }

  // `fold(sum, half)` gives each of the first `half` lanes the sum of the lane `half` further on.
  template <class Fold>
  static KERNEL void reduce(const Arguments& a, Index result, unsigned lane, Fold fold) {
    const bool is_inside = result < static_cast<Index>(a.count);
    const At at = At::of(result, a.kept_shape);

    Inputs<Formula, 1> inputs;
    if (is_inside && lane == 0) a.formula.load(at, inputs);
    Sum sum = is_inside ? thread_partial(a, at, result, lane) : Sum::none();
    for (unsigned half = static_cast<unsigned>(a.lanes) / 2; half != 0; half /= 2) fold(sum, half);
    if (!is_inside || lane != 0) return;
    inputs.values[0][0] = sum.result();
    a.formula.finish(at, inputs);
  }

  static KERNEL Sum thread_partial(const Arguments& a, const At& at, Index result, unsigned lane) {
    const Element* x = a.x + at.offset(a.kept_strides);
    const Index lanes = a.lanes;
    const Index first = a.is_chunked ? at.on[0] * static_cast<Index>(a.chunk_length) : 0;

    Sum sums[reduce_unroll];
#pragma unroll
    for (int i = 0; i < reduce_unroll; ++i) sums[i] = Sum::none();
    for (Index done = 0; done < static_cast<Index>(a.chunk_length); done += reduce_unroll * lanes) {
      Sum loaded[reduce_unroll];
#pragma unroll
      for (int i = 0; i < reduce_unroll; ++i) {
        Index number = first + done + i * lanes + lane;
        loaded[i] = Sum::none();
        if (number >= static_cast<Index>(a.length)) continue;
        if constexpr (Indirect) {
          number = a.candidates[number * a.candidate_count + result % a.candidate_count];
        }
        const auto within = Position<Index, ReducedRank>::of(number, a.reduced_shape);
        loaded[i] = Sum::of(convert<T>(x[within.offset(a.reduced_strides)]), number);
      }
#pragma unroll
      for (int i = 0; i < reduce_unroll; ++i) sums[i].merge(loaded[i]);
    }
#pragma unroll
    for (int half = reduce_unroll / 2; half != 0; half /= 2) {
#pragma unroll
      for (int i = 0; i < half; ++i) sums[i].merge(sums[i + half]);
    }
    return sums[0];
  }
};
