// Scatters of many values. Atomic operations on integers give the same result in any order, which
// those on floating-point numbers do not.
#pragma once

#include "elementwise.cuh"

template <class Element, int Rank>
struct ScatteredValues {
  Size count;
  Size shape[Rank];
  Array<const Element, Rank> values;
  Array<const Size, Rank> indices;
  Size result_strides[Rank];  // With 0 on the axis.
  Size on_axis[Rank];         // The strides that give a position's coordinate on the axis.
  Size limit, axis_stride;
  Faults* faults;

  // Calls visit(value, its place in the result, its position on the axis).
  template <class Index, class Visit>
  KERNEL void visit_own(unsigned block, Visit visit) const {
    const Index element = Index{block} * default_threads + threadIdx.x;
    if (element >= static_cast<Index>(count)) return;
    const auto at = Position<Index, Rank>::of(element, shape);
    const Element value = values[at];
    const Size index = indices[at];
    if (index < 0 || index >= limit) return report(faults, FaultKind::index, index, limit);
    visit(value,
          at.offset(result_strides) + static_cast<Index>(index) * static_cast<Index>(axis_stride),
          at.offset(on_axis));
  }
};

// In three passes: each place that is named is cleared, is claimed by its last value, and gets
// that.
template <int Pass, class Element, class Index, int Rank>
struct Scatter {
  struct Arguments {
    ScatteredValues<Element, Rank> all;
    Index* claims;
    Element* result;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    a.all.template visit_own<Index>(block, [&](Element value, Index place, Index position) {
      if (Pass == 0) a.claims[place] = 0;
      if (Pass == 1 && position > a.claims[place]) atomicMax(a.claims + place, position);
      if (Pass == 2 && position == a.claims[place]) a.result[place] = value;
    });
  }
};

// Sums in fixed point. Each place has the greatest exponent among its values, and words that hold
// `bits` digits each from there down. Copies of the words spread the contention for a small result.
template <class T>
struct FixedPointSums {
  static constexpr bool is_double = is_same<T, double>;
  static constexpr int bias = is_double ? 1023 : 127, not_finite = 2 * bias + 1;
  static constexpr int words = is_double ? 2 : 1;

  unsigned* exponents;  // Biased. Like the sums, they start at 0.
  Word* sums;           // [copies, count, words]
  Size count, copies, bits;

  static KERNEL unsigned exponent_of(T x) {
    return (is_double ? __double2hiint(x) >> 20 : __float_as_int(x) >> 23) & not_finite;
  }
  KERNEL int shift_for(int exponent) const { return bits - 1 - (max(exponent, 1) - bias); }

  KERNEL void add(T value, Size place, unsigned copy) const {
    Word* const own = sums + (copy * count + place) * words;
    if (exponents[place] == not_finite) {
      // The word then says which infinities have come. NaN counts as both.
      if (exponent_of(value) == not_finite)
        atomicOr(own, (value < 0 ? 0 : 1) | (value > 0 ? 0 : 2));
      return;
    }
    const T scaled = ldexp(value, shift_for(exponents[place]));
    const Size whole = llrint(scaled);
    if (whole != 0) atomicAdd(own, static_cast<Word>(whole));
    if constexpr (is_double)
      atomicAdd(own + 1, static_cast<Word>(llrint(ldexp(scaled - whole, int(bits)))));
  }

  KERNEL T total(Size place) const {
    Word whole = 0, fraction = 0, infinities = 0;
#pragma unroll 4
    for (Size copy = 0; copy < copies; ++copy) {
      const Word* const own = sums + (copy * count + place) * words;
      whole += own[0];
      infinities |= own[0];
      if constexpr (is_double) fraction += own[1];
    }
    if (exponents[place] == not_finite) {
      return infinities == 3 ? not_a_number<T>() : infinities == 1 ? infinity<T>() : -infinity<T>();
    }
    T sum = static_cast<T>(static_cast<Size>(whole));
    if constexpr (is_double) sum += ldexp(static_cast<T>(static_cast<Size>(fraction)), -int(bits));
    return ldexp(sum, -shift_for(exponents[place]));
  }
};

// The first pass finds the exponents, and the second adds the values.
template <int Pass, class T, class Index, int Rank>
struct ScatterFixedPoint {
  struct Arguments {
    ScatteredValues<T, Rank> all;
    FixedPointSums<T> sums;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    a.all.template visit_own<Index>(block, [&](T value, Index place, Index) {
      if (Pass == 1) return a.sums.add(value, place, block & (a.sums.copies - 1));
      const unsigned exponent = a.sums.exponent_of(value);
      if (exponent > a.sums.exponents[place]) atomicMax(a.sums.exponents + place, exponent);
    });
  }
};

template <class T>
struct AddFixedPoint {
  struct Arguments {
    FixedPointSums<T> sums;
    T* result;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size place = Size{block} * default_threads + threadIdx.x;
    if (place >= a.sums.count) return;
    if (const T total = a.sums.total(place); total != 0) a.result[place] += total;
  }
};

// The values of a line along the axis all go to one line of the result. So where lines are many,
// each can have one owner, and one pass will do.
template <class Element, class Index, int Rank>
struct ScatteredLines {
  Size count;
  Size shape[Rank];
  Array<const Element, Rank> values;
  Array<const Size, Rank> indices;
  Array<Element, Rank> result;
  Size length, value_stride, index_stride, result_stride, limit;
  Faults* faults;

  // Calls visit(value, index, position) for every `step`th position from `first`.
  template <class Visit>
  KERNEL void visit(const Position<Index, Rank>& line, Index first, Index step, Visit visit) const {
#pragma unroll 4
    for (Index at = first; at < static_cast<Index>(length); at += step) {
      const Element value = (&values[line])[at * value_stride];
      const Size index = (&indices[line])[at * index_stride];
      index < 0 || index >= limit ? report(faults, FaultKind::index, index, limit)
                                  : visit(value, index, at);
    }
  }
};

// A thread takes a line, in order. Its additions are atomic only so that it need not wait for them.
template <bool Adds, class Element, class Index, int Rank>
struct ScatterByThread {
  using Arguments = ScatteredLines<Element, Index, Rank>;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Index number = Index{block} * default_threads + threadIdx.x;
    if (number >= static_cast<Index>(a.count)) return;
    const auto line = Position<Index, Rank>::of(number, a.shape);
    a.visit(line, 0, 1, [&](Element value, Size index, Index) {
      Element* const place = &a.result[line] + index * a.result_stride;
      if constexpr (Adds) {
        atomicAdd(place, value);
      } else {
        *place = value;
      }
    });
  }
};

// A block takes a line, and keeps its fixed-point sums, or its claims, in shared memory.
template <bool Adds, class Element, class Index, int Rank>
struct ScatterByBlock {
  using Arguments = ScatteredLines<Element, Index, Rank>;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const auto line = Position<Index, Rank>::of(block, a.shape);
    Element* const result = &a.result[line];
    const auto pass = [&](auto visit) {
      __syncthreads();
      a.visit(line, threadIdx.x, default_threads, visit);
    };
    const auto clear = [](Size words) {
      for (int i = threadIdx.x; i < words; i += default_threads) shared_memory<unsigned>()[i] = 0;
    };
    if constexpr (Adds) {
      using Sums = FixedPointSums<Element>;
      Word* const words = shared_memory<Word>();
      const Sums sums{reinterpret_cast<unsigned*>(words + Sums::words * a.limit), words, a.limit, 1,
                      __clzll(a.length) - 2};
      clear((2 * Sums::words + 1) * a.limit);
      pass([&](Element value, Size index, Index) {
        atomicMax(sums.exponents + index, Sums::exponent_of(value));
      });
      pass([&](Element value, Size index, Index) { sums.add(value, index, 0); });
      __syncthreads();
      for (int place = threadIdx.x; place < a.limit; place += default_threads) {
        if (const Element total = sums.total(place); total != 0)
          result[place * a.result_stride] += total;
      }
    } else {
      unsigned* const claims = shared_memory<unsigned>();
      clear(a.limit);
      pass([&](Element, Size index, Index at) { atomicMax(claims + index, unsigned(at)); });
      pass([&](Element value, Size index, Index at) {
        if (claims[index] == at) result[index * a.result_stride] = value;
      });
    }
  }
};
