// RNN, GRU and LSTM. ONNX orders the gates input, output, forget, cell; and update, reset, new.
#include <algorithm>

#include "io/onnx/load/call.hpp"
#include "ops/network/sequence.hpp"
#include "tapewind/ops/activation.hpp"
#include "tapewind/ops/linalg.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// For fewer, putting the weights' gates in the kernel's order costs more than the kernel saves.
constexpr int64_t fewest_kernel_steps = 4;

// A gate's function.
struct Squash {
  Tensor operator()(const Tensor& x) const { return apply(x, alpha.value_or(0), beta.value_or(0)); }

  std::string_view name;
  Tensor (*apply)(const Tensor& x, double alpha, double beta);
  std::optional<double> alpha{}, beta{};  // There if it takes them.
};

constexpr Squash squashes[] = {
    {"Sigmoid", [](const Tensor& x, double, double) { return sigmoid(x); }},
    {"Tanh", [](const Tensor& x, double, double) { return tanh(x); }},
    {"Relu", [](const Tensor& x, double, double) { return relu(x); }},
    {"Softplus", [](const Tensor& x, double, double) { return softplus(x); }},
    {"Softsign", [](const Tensor& x, double, double) { return x / (1 + abs(x)); }},
    {"Elu", [](const Tensor& x, double a, double) { return elu(x, a); }, 1},
    {"LeakyRelu", [](const Tensor& x, double a, double) { return leaky_relu(x, a); }, 0.01},
    {"ThresholdedRelu", [](const Tensor& x, double a, double) { return where(x > a, x, 0); }, 1},
    {"Affine", [](const Tensor& x, double a, double b) { return a * x + b; }, 1, 0},
    {"ScaledTanh", [](const Tensor& x, double a, double b) { return a * tanh(b * x); }, 1, 1},
    {"HardSigmoid", [](const Tensor& x, double a, double b) { return clamp(a * x + b, 0, 1); }, 0.2,
     0.5},
};

std::vector<std::string> usual_squashes(Cell cell) {
  if (cell == Cell::lstm) return {"Sigmoid", "Tanh", "Tanh"};
  if (cell == Cell::gru) return {"Sigmoid", "Tanh"};
  return {"Tanh"};
}

std::vector<Squash> squashes_of(const Call& call, Cell cell, std::size_t direction) {
  std::vector<std::string> names = usual_squashes(cell);
  const std::size_t each = names.size();
  std::size_t first = 0;
  if (const Attribute* given = call.node.attribute("activations")) {
    names = given->texts;
    first = direction * each;
  }
  if (names.size() < first + each) fail("it has too few activations");
  // Each takes the next numbers, if it takes any.
  const auto take = [&](std::optional<double>& number, std::string_view name, std::size_t& next) {
    const Attribute* list = call.node.attribute(name);
    if (number && list != nullptr && next < list->reals.size()) number = list->reals[next++];
  };
  std::vector<Squash> all;
  std::size_t alphas = 0, betas = 0;
  for (const std::string& name : names) {
    const auto* found = std::find_if(std::begin(squashes), std::end(squashes),
                                     [&](const Squash& squash) { return squash.name == name; });
    if (found == std::end(squashes)) fail("tapewind does not support the activation {}", name);
    take(all.emplace_back(*found).alpha, "activation_alpha", alphas);
    take(all.back().beta, "activation_beta", betas);
  }
  return {&all[first], &all[first] + each};
}

// One direction of the node.
class Direction {
 public:
  Direction(const Call& call, Recurrent layer, int64_t index)
      : call_(call),
        layer_(layer),
        squash_(squashes_of(call, layer.cell, static_cast<std::size_t>(index))),
        w_ih_(call[1][index]),
        w_hh_(call[2][index]),
        hidden_(w_hh_.size(-1)) {
    if (call.has(3)) {
      b_ih_ = slice(call[3][index], 0, 0, layer.gates() * hidden_);
      b_hh_ = slice(call[3][index], 0, layer.gates() * hidden_, to_the_end);
    }
    if (call.has(7)) peepholes_ = reshape(call[7][index], {3, hidden_});
  }

  SequenceResult run(const Tensor& x, const RnnState& first, const Integers& lengths) const {
    const Value& input = value_of("recurrent", x);
    check_cell_weights("recurrent", layer_.cell, input, {w_ih_, w_hh_, b_ih_, b_hh_});
    check_state("recurrent", layer_.cell, first, {x.size(1), hidden_}, input);
    if (!is_usual() || x.size(0) < fewest_kernel_steps ||
        std::find(lengths.begin(), lengths.end(), 0) != lengths.end()) {
      return step_by_step(x, first, lengths);
    }
    const Recurrent layer{squash_[0].name == "Relu" ? Cell::relu : layer_.cell, layer_.reverse};
    return run_sequence(layer, x, first,
                        {reordered(w_ih_), reordered(w_hh_), reordered(b_ih_), reordered(b_hh_)},
                        lengths);
  }

 private:
  // Whether these are PyTorch's equations.
  bool is_usual() const {
    if (call_.has("clip") || call_.flag("input_forget") || peepholes_.defined()) return false;
    if (layer_.cell == Cell::gru && !call_.flag("linear_before_reset")) return false;
    if (layer_.cell == Cell::tanh && squash_[0].name == "Relu") return true;
    const std::vector<std::string> usual = usual_squashes(layer_.cell);
    return std::equal(usual.begin(), usual.end(), squash_.begin(),
                      [](const std::string& name, const Squash& own) { return own.name == name; });
  }

  Tensor gate(const Tensor& all, int64_t axis, int64_t index, int64_t count = 1) const {
    return all.defined() ? slice(all, axis, index * hidden_, (index + count) * hidden_) : all;
  }

  Tensor reordered(const Tensor& rows) const {
    if (!rows.defined() || layer_.gates() == 1) return rows;
    if (layer_.cell == Cell::gru)
      return cat({gate(rows, 0, 1), gate(rows, 0, 0), gate(rows, 0, 2)});
    return cat({gate(rows, 0, 0), gate(rows, 0, 2, 2), gate(rows, 0, 1)});
  }

  Tensor squashed(std::size_t which, const Tensor& x) const {
    const double limit = call_.real("clip", infinity);
    return squash_[which](limit == infinity ? x : clamp(x, -limit, limit));
  }

  RnnState lstm_step(const Tensor& from_input, const RnnState& state) const {
    const Tensor sums = from_input + linear(state.h, w_hh_, b_hh_);
    const auto opening = [&](int64_t index, const Tensor& c) {
      const Tensor own = gate(sums, 1, index);
      return squashed(0, peepholes_.defined() ? own + peepholes_[index] * c : own);
    };
    const Tensor input = opening(0, state.c);
    const Tensor forget = call_.flag("input_forget") ? 1 - input : opening(2, state.c);
    const Tensor c = forget * state.c + input * squashed(1, gate(sums, 1, 3));
    return {opening(1, c) * squash_[2](c), c};
  }

  Tensor gru_step(const Tensor& from_input, const Tensor& h) const {
    const auto from_state = [&](const Tensor& state, int64_t index, int64_t count) {
      return linear(state, gate(w_hh_, 0, index, count), gate(b_hh_, 0, index, count));
    };
    const Tensor gates = squashed(0, gate(from_input, 1, 0, 2) + from_state(h, 0, 2));
    const Tensor reset = gate(gates, 1, 1);
    const Tensor remembered = call_.flag("linear_before_reset") ? reset * from_state(h, 2, 1)
                                                                : from_state(reset * h, 2, 1);
    const Tensor fresh = squashed(1, gate(from_input, 1, 2) + remembered);
    return fresh + gate(gates, 1, 0) * (h - fresh);
  }

  RnnState step(const Tensor& from_input, const RnnState& state) const {
    if (layer_.cell == Cell::lstm) return lstm_step(from_input, state);
    if (layer_.cell == Cell::gru) return gru_step(from_input, state.h);
    return squashed(0, from_input + linear(state.h, w_hh_, b_hh_));
  }

  SequenceResult step_by_step(const Tensor& x, const RnnState& first,
                              const Integers& lengths) const {
    const int64_t steps = x.size(0);
    const Tensor is_running =
        lengths.empty() ? Tensor()
                        : positions_along(x, 0) < tensor(lengths, {-1, 1}, {.device = x.device()});
    const auto if_running = [&](const Tensor& all) {
      return lengths.empty() ? all : where(is_running, all, 0);
    };
    const Tensor from_input = linear(if_running(x), w_ih_, b_ih_);
    RnnState state = or_zeros(layer_.cell, first, {x.size(1), hidden_}, from_input);
    Tensors outputs;
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t t = layer_.reverse ? steps - 1 - done : done;
      RnnState next = step(from_input[t], state);
      if (!lengths.empty()) {
        next.h = where(is_running[t], next.h, state.h);
        if (next.c.defined()) next.c = where(is_running[t], next.c, state.c);
      }
      state = next;
      outputs.push_back(state.h);
    }
    if (layer_.reverse) std::reverse(outputs.begin(), outputs.end());
    return {if_running(steps > 0 ? stack(outputs) : gate(from_input, 2, 0)), state};
  }

  const Call& call_;
  Recurrent layer_;
  std::vector<Squash> squash_;
  Tensor w_ih_, w_hh_, b_ih_, b_hh_, peepholes_;
  int64_t hidden_;
};

// Empty if every sequence is whole.
Integers lengths_of(const Call& call, const Tensor& x) {
  Integers lengths = call.integers(4);
  if (call.has(4)) require_count("lengths", lengths.size(), static_cast<std::size_t>(x.size(1)));
  for (const int64_t length : lengths) within("a length", length, 0, x.size(0));
  if (std::count(lengths.begin(), lengths.end(), x.size(0)) == x.size(1)) lengths.clear();
  return lengths;
}

template <Cell cell>
Tensor run_recurrent(Call& call) {
  // Between the node's layout and the one with the batch second.
  const auto swapped = [&](const Tensor& x) {
    return call.flag("layout") ? transpose(x, 0, 1) : x;
  };
  require_rank("the input", call[0], 3, 3);
  const Tensor x = swapped(call[0]);
  const Integers lengths = lengths_of(call, x);
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  Tensors ys, hs, cs;
  for (int64_t index = 0; index < (way == "bidirectional" ? 2 : 1); ++index) {
    const auto first = [&](std::size_t input) {
      return call.has(input) ? swapped(call[input])[index] : Tensor();
    };
    const Direction direction(call, {cell, way == "reverse" || index == 1}, index);
    const SequenceResult result = direction.run(x, {first(5), first(6)}, lengths);
    ys.push_back(result.y);
    hs.push_back(result.last.h);
    cs.push_back(result.last.c);
  }
  const auto stacked = [](const Tensors& parts, int64_t axis) {
    return parts.size() == 1 ? unsqueeze(parts[0], axis) : stack(parts, axis);
  };
  if (call.wants(1)) call.give(1, swapped(stacked(hs, 0)));
  if (call.wants(2) && cell == Cell::lstm) call.give(2, swapped(stacked(cs, 0)));
  if (!call.wants(0)) return {};
  return call.flag("layout") ? permute(stacked(ys, 1), {2, 0, 1, 3}) : stacked(ys, 1);
}

constexpr Operator recurrent_table[] = {
    {"RNN", "xxx|xhx",
     "activation_alpha activation_beta activations clip direction hidden_size layout",
     run_recurrent<Cell::tanh>},
    {"GRU", "xxx|xhx",
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     run_recurrent<Cell::gru>},
    {"LSTM", "xxx|xhxxx",
     "activation_alpha activation_beta activations clip direction hidden_size layout input_forget",
     run_recurrent<Cell::lstm>},
};

}  // namespace

Operators recurrent_operators() { return recurrent_table; }

}  // namespace tapewind::detail::onnx::loading
