/// One step of a recurrent network, with PyTorch's equations and gate order. They are made of
/// ordinary ops. x is [batch, input] or [input], and a state [batch, hidden] or [hidden]; an
/// undefined one is zeros. w_ih is [gates * hidden, input], w_hh [gates * hidden, hidden], and each
/// bias [gates * hidden].
#pragma once

#include "tapewind/tensor.hpp"

namespace tapewind {

/// What a recurrent network carries from step to step. Only an LSTM has `c`.
struct RnnState {
  RnnState(Tensor h = {}, Tensor c = {}) : h(std::move(h)), c(std::move(c)) {}

  /// The same state off the tape, which is how backpropagation through time is truncated.
  RnnState detach() const {
    return {h.defined() ? h.detach() : Tensor(), c.defined() ? c.detach() : Tensor()};
  }

  Tensor h, c;
};

/// `tanh(linear(x, w_ih, b_ih) + linear(h, w_hh, b_hh))`
Tensor rnn_cell(const Tensor& x, const Tensor& h, const Tensor& w_ih, const Tensor& w_hh,
                const Tensor& b_ih = {}, const Tensor& b_hh = {});

/// The weights stack the input, forget, cell and output gates.
RnnState lstm_cell(const Tensor& x, const RnnState& state, const Tensor& w_ih, const Tensor& w_hh,
                   const Tensor& b_ih = {}, const Tensor& b_hh = {});

/// The weights stack the reset, update and new gates.
Tensor gru_cell(const Tensor& x, const Tensor& h, const Tensor& w_ih, const Tensor& w_hh,
                const Tensor& b_ih = {}, const Tensor& b_hh = {});

}  // namespace tapewind
