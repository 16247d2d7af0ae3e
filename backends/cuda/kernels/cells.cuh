// One hidden unit's step through each kind of recurrent cell, and back.
//
// `advance` takes what the input and the state add to each gate, and returns the memo from which
// `retreat` works. A memo starts with the unit's h before the step. `retreat` gives the gates'
// gradients, and leaves in `gradient` what reaches the earlier state other than through the
// weights.
#pragma once

#include "functions.cuh"

namespace cells {

enum Kind { tanh_cell, relu_cell, lstm_cell, gru_cell };  // Recurrent::Cell

template <class T>
struct State {
  T h, c;
};

template <class T, int Count>
struct Values {
  T at[Count];
};

// An exact division has a branch, behind which the gates would wait for each other.
KERNEL float sigmoid(float x) { return __fdividef(1, 1 + exp(-x)); }
KERNEL double sigmoid(double x) { return fn::sigmoid(x); }

template <class T, int Which>
struct Cell {
  static constexpr int gates = 1, memo_size = 2;
  using Gates = Values<T, gates>;
  using Memo = Values<T, memo_size>;

  static KERNEL Memo advance(const Gates& input, const Gates& hidden, State<T>& state) {
    const T before = state.h;
    const T sum = input.at[0] + hidden.at[0];
    state.h = Which == tanh_cell ? tanh(sum) : fn::relu(sum);
    return {before, state.h};
  }

  static KERNEL void retreat(const Memo& memo, State<T>& gradient, Gates& input, Gates& hidden) {
    const T h = memo.at[1];
    const T rectified = h <= 0 ? 0 : gradient.h;
    hidden = input = {Which == tanh_cell ? gradient.h * (1 - h * h) : rectified};
    gradient.h = 0;
  }
};

template <class T>
struct Cell<T, lstm_cell> {
  static constexpr int gates = 4, memo_size = 7;
  using Gates = Values<T, gates>;
  using Memo = Values<T, memo_size>;

  static KERNEL Memo advance(const Gates& input, const Gates& hidden, State<T>& state) {
    const State<T> before = state;
    const T i = sigmoid(input.at[0] + hidden.at[0]);
    const T f = sigmoid(input.at[1] + hidden.at[1]);
    const T g = tanh(input.at[2] + hidden.at[2]);
    const T o = sigmoid(input.at[3] + hidden.at[3]);
    state.c = fma(f, before.c, i * g);
    const T squashed = tanh(state.c);
    state.h = o * squashed;
    return {before.h, before.c, i, f, g, o, squashed};
  }

  static KERNEL void retreat(const Memo& memo, State<T>& gradient, Gates& input, Gates& hidden) {
    const auto [h_before, c_before, i, f, g, o, squashed] = memo.at;
    const T c = fma(gradient.h, o * (1 - squashed * squashed), gradient.c);
    hidden = input = {c * (g * i * (1 - i)), c * (c_before * f * (1 - f)), c * (i * (1 - g * g)),
                      gradient.h * (squashed * o * (1 - o))};
    gradient = {0, c * f};
  }
};

template <class T>
struct Cell<T, gru_cell> {
  static constexpr int gates = 3, memo_size = 5;
  using Gates = Values<T, gates>;
  using Memo = Values<T, memo_size>;

  static KERNEL Memo advance(const Gates& input, const Gates& hidden, State<T>& state) {
    const T before = state.h;
    const T r = sigmoid(input.at[0] + hidden.at[0]);
    const T z = sigmoid(input.at[1] + hidden.at[1]);
    const T n = tanh(fma(r, hidden.at[2], input.at[2]));
    state.h = fma(z, before - n, n);
    return {before, r, z, n, hidden.at[2]};
  }

  static KERNEL void retreat(const Memo& memo, State<T>& gradient, Gates& input, Gates& hidden) {
    const auto [before, r, z, n, hidden_n] = memo.at;
    const T candidate = gradient.h * ((1 - z) * (1 - n * n));
    input = {candidate * (hidden_n * r * (1 - r)), gradient.h * ((before - n) * z * (1 - z)),
             candidate};
    hidden = {input.at[0], input.at[1], candidate * r};
    gradient.h *= z;
  }
};

}  // namespace cells
