#pragma once

#include "common.cuh"

// Runs along the lines of [items, length, inner]. Each position is a step from one state to the
// next, and steps compose. `lanes` neighbouring threads of a warp share a chunk of a line. A first
// launch may find the `Totals` of the chunks, from which the second one's start.
template <bool Totals, class T, class State, bool HasTerms, bool Reverse>
struct LinearScan {
  static constexpr int depth = 4;  // Neighbours to a thread.

  struct Step {
    KERNEL State from(State state) const { return times(factor, state) + term; }
    KERNEL Step after(const Step& earlier) const {
      return {times(factor, earlier.factor), from(earlier.term)};
    }
    // A 0 stays 0, also where the factors after it overflow together.
    static KERNEL State times(State a, State b) {
      if constexpr (is_floating<State>) {
        if ((a == 0 && isinf(b)) || (b == 0 && isinf(a))) return 0;
      }
      return a * b;
    }

    State factor, term;
  };

  struct Arguments {
    const T* factors;
    const T* terms;
    Step* totals;
    T* result;
    Size lines, length, inner, lanes, chunks, chunk_length;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned lanes = a.lanes, lane = threadIdx.x % lanes;
    const Size group = Size{block} * (default_threads / lanes) + threadIdx.x / lanes;
    const Size line = group % a.lines, chunk = group / a.lines;
    const Size end = chunk < a.chunks ? least((chunk + 1) * a.chunk_length, a.length) : 0;
    const Size origin = line / a.inner * a.length * a.inner + line % a.inner;
    const auto place = [&](Size i) { return origin + (Reverse ? a.length - 1 - i : i) * a.inner; };
    const auto step_at = [&](Size i) -> Step {
      if (i >= end) return {1, 0};
      const State term = HasTerms ? State(a.terms[place(i)]) : State(0);
      if (i == 0) return {0, HasTerms ? term : State(a.factors[place(0)])};
      return {State(a.factors[place(Reverse ? i - 1 : i)]), term};
    };

    Step so_far{1, 0};
    if (!Totals && end != 0) {
#pragma unroll 4
      for (Size before = 0; before < chunk; ++before)
        so_far = a.totals[before * a.lines + line].after(so_far);
    }
    for (Size done = 0; done < a.chunk_length; done += depth * lanes) {
      const Size first = chunk * a.chunk_length + done + lane * depth;
      Step steps[depth];
#pragma unroll
      for (int i = 0; i < depth; ++i) steps[i] = step_at(first + i);
      Step own = steps[0];
#pragma unroll
      for (int i = 1; i < depth; ++i) own = steps[i].after(own);
      for (unsigned distance = 1; distance < lanes; distance *= 2) {
        const Step earlier = of_lane(own, lane - distance, lanes);
        if (lane >= distance) own = own.after(earlier);
      }

      if constexpr (!Totals) {
        const Step earlier = of_lane(own, lane - 1, lanes);
        State state = lane > 0 ? earlier.from(so_far.term) : so_far.term;
#pragma unroll
        for (int i = 0; i < depth; ++i) {
          state = steps[i].factor * state + steps[i].term;
          if (first + i < end) a.result[place(first + i)] = static_cast<T>(state);
        }
      }
      so_far = of_lane(own, lanes - 1, lanes).after(so_far);
    }
    if (Totals && lane == 0 && end != 0) a.totals[group] = so_far;
  }

 private:
  static KERNEL Step of_lane(const Step& step, unsigned lane, unsigned lanes) {
    if (lanes == 1) return step;
    return {__shfl_sync(full_mask, step.factor, lane % lanes, lanes),
            __shfl_sync(full_mask, step.term, lane % lanes, lanes)};
  }
};
