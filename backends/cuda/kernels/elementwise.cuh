// Positions, and the operands of a formula. jit/source.cpp writes each formula as a struct:
//
//   struct Formula {
//     using T = float;
//     static constexpr int rank = 2, input_count = 2, result_count = 1;
//     Array<...> input0, input1, output0;                // Its part of the Arguments.
//     void load(Position, Inputs<Formula, Width>&);      // All but an epilogue's input 0.
//     void finish(Position, Inputs<Formula, Width>);     // `evaluate`s, and `store`s the results.
//   };
#pragma once

#include "functions.cuh"

template <class Index, int Rank>
struct Position {
  Index on[Rank];

  // Of the element with this number, counting row-major over the first `Axes` axes.
  template <int Axes = Rank>
  static KERNEL Position of(Index number, const Size (&shape)[Rank]) {
    Position at{};
#pragma unroll
    for (int axis = Axes - 1; axis > 0; --axis) {
      at.on[axis] = number % static_cast<Index>(shape[axis]);
      number /= static_cast<Index>(shape[axis]);
    }
    if constexpr (Axes > 0) at.on[0] = number;
    return at;
  }

  template <int Axes = Rank>
  KERNEL Index offset(const Size (&strides)[Rank]) const {
    Index sum = 0;
#pragma unroll
    for (int axis = 0; axis < Axes; ++axis) sum += on[axis] * static_cast<Index>(strides[axis]);
    return sum;
  }
};

template <class Element, int Rank, Access How = Access::strided>
struct Array {
  Element* first;
  Size strides[Rank];

  template <class Index>
  KERNEL Element& operator[](const Position<Index, Rank>& at) const {
    if constexpr (How == Access::strided) return first[at.offset(strides)];
    const Index last = How == Access::packed ? at.on[Rank - 1] : 0;
    return first[at.template offset<Rank - 1>(strides) + last];
  }

  template <class Index, class T, int Width>
  KERNEL void load(const Position<Index, Rank>& at, Pack<T, Width>& values) const {
    const Element* start = &(*this)[at];
    Pack<Element, Width> elements;
    if constexpr (How == Access::packed) elements = load_pack<Width>(start);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      if constexpr (How == Access::strided) elements[i] = start[i * strides[Rank - 1]];
      if constexpr (How == Access::repeated) elements[i] = *start;
      values[i] = convert<T>(elements[i]);
    }
  }

  template <class Index, class T, int Width>
  KERNEL void store(const Position<Index, Rank>& at, const Pack<T, Width>& values) const {
    Element* start = &(*this)[at];
    Pack<Element, Width> elements;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      elements[i] = convert<Element>(values[i]);
      if constexpr (How != Access::packed) start[i * strides[Rank - 1]] = elements[i];
    }
    if constexpr (How == Access::packed) store_pack(start, elements);
  }
};

template <class Element>
struct Number {
  Element value;

  template <class At, class T, int Width>
  KERNEL void load(const At&, Pack<T, Width>& values) const {
#pragma unroll
    for (int i = 0; i < Width; ++i) values[i] = convert<T>(value);
  }
};

// What a formula has read for `Width` neighbours on the last axis.
template <class Formula, int Width>
struct Inputs {
  Pack<typename Formula::T, Width> values[Formula::input_count > 0 ? Formula::input_count : 1];
  bool faulted;
};
