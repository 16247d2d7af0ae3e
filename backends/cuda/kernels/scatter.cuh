// Scatters with a thread to each value. Atomic operations on integers give the same result in any
// order, which those on floating-point numbers do not.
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
