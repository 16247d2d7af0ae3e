/// Recurrent cells and layers. Parameter names, layouts, gate order and initial values are
/// PyTorch's.
#pragma once

#include <vector>

#include "tapewind/nn/module.hpp"
#include "tapewind/ops/recurrent.hpp"

namespace tapewind {
namespace nn {

enum class Nonlinearity { tanh, relu };

struct RnnOptions {
  int64_t num_layers = 1;
  Nonlinearity nonlinearity = Nonlinearity::tanh;  ///< RNN only
  bool bias = true;
  bool batch_first = false;    ///< Input and output are [batch, steps, width].
  double dropout = 0;          ///< Between layers, in training only.
  bool bidirectional = false;  ///< The output joins the forward and the reverse direction.
  bool skip_input = false;     ///< The first layer has no input matrix; the input is `hidden` wide.
};

/// For a layer, each is [layers * directions, batch, hidden].
using tapewind::RnnState;

struct RnnResult {
  Tensor output;  ///< [steps, batch, directions * hidden]
  RnnState state;
};

/// The parameters of a cell, or of one direction of one layer: [gates * hidden, input],
/// [gates * hidden, hidden], and twice [gates * hidden]. An RNN has 1 gate, a GRU 3, and an LSTM 4.
struct RnnWeights {
  Tensor weight_ih, weight_hh, bias_ih, bias_hh;
};

}  // namespace nn

namespace detail {

enum class CellKind { rnn, lstm, gru };

struct CellModule : nn::Module, nn::RnnWeights {
  CellModule(CellKind kind, int64_t input, int64_t hidden, bool bias);
  void visit(nn::Visitor& visitor) override;
};

class RecurrentModule : public nn::Module {
 public:
  /// x is [steps, batch, input], or [steps, input] for one sequence. An undefined state is zeros.
  /// `lengths` has one entry per sequence, in any order; outputs past a length are zero, and the
  /// final state is that of the sequence's own last step.
  nn::RnnResult operator()(const Tensor& x, const RnnState& state = {},
                           const std::vector<int64_t>& lengths = {}) const;
  void visit(nn::Visitor& visitor) override;

 protected:
  RecurrentModule(CellKind kind, int64_t input, int64_t hidden, nn::RnnOptions options);

 private:
  CellKind kind_;
  nn::RnnOptions options_;
  std::vector<nn::RnnWeights> weights_;  // By layer, then direction.
};

}  // namespace detail

namespace nn {

/// One step each, for a loop of your own. x is [batch, input] or [input], and the state and the
/// result [batch, hidden] or [hidden]. They have the members of `RnnWeights`.
struct RNNCell : detail::CellModule {
  RNNCell(int64_t input, int64_t hidden, bool bias = true,
          Nonlinearity nonlinearity = Nonlinearity::tanh)
      : CellModule(detail::CellKind::rnn, input, hidden, bias), nonlinearity(nonlinearity) {}
  Tensor operator()(const Tensor& x, const Tensor& h = {}) const;

  Nonlinearity nonlinearity;
};

struct LSTMCell : detail::CellModule {
  LSTMCell(int64_t input, int64_t hidden, bool bias = true)
      : CellModule(detail::CellKind::lstm, input, hidden, bias) {}
  RnnState operator()(const Tensor& x, const RnnState& state = {}) const;
};

struct GRUCell : detail::CellModule {
  GRUCell(int64_t input, int64_t hidden, bool bias = true)
      : CellModule(detail::CellKind::gru, input, hidden, bias) {}
  Tensor operator()(const Tensor& x, const Tensor& h = {}) const;
};

/// Whole sequences at once: `auto [output, state] = layer(x, initial_state, lengths)`, as
/// `operator()` above describes. They give what the unrolled cells would, to any order of
/// derivative. A sequence with no steps is an error, and so is a length outside 1 to `steps`.
struct RNN : detail::RecurrentModule {
  RNN(int64_t input, int64_t hidden, RnnOptions options = {})
      : RecurrentModule(detail::CellKind::rnn, input, hidden, options) {}
};

struct LSTM : detail::RecurrentModule {
  LSTM(int64_t input, int64_t hidden, RnnOptions options = {})
      : RecurrentModule(detail::CellKind::lstm, input, hidden, options) {}
};

struct GRU : detail::RecurrentModule {
  GRU(int64_t input, int64_t hidden, RnnOptions options = {})
      : RecurrentModule(detail::CellKind::gru, input, hidden, options) {}
};

}  // namespace nn
}  // namespace tapewind
