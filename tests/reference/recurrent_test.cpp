// Recurrent cells and layers against PyTorch's.
#include "tests/reference/cases.hpp"

namespace tapewind::test {
namespace {

constexpr int64_t hidden = 3;

// Finds a module's parameters by name. A state dict would not do: it is off the tape.
struct ParameterFinder : nn::Visitor {
  void operator()(std::string_view name, Tensor& parameter) override {
    if (parameter.defined()) found.emplace(name, parameter);
  }
  void operator()(std::string_view name, nn::Module& /*child*/) override { FAIL() << name; }
  void buffer(std::string_view name, Tensor& /*untrained*/) override { FAIL() << name; }

  StateDict found;
};

// Gives the module the case's weights, and returns them with the case's other leaves.
StateDict load(nn::Module& module, const ReferenceCase& reference) {
  module.to(reference.dtype());
  module.to(reference.device());
  ParameterFinder finder;
  module.visit(finder);
  StateDict leaves = finder.found;
  for (auto& [name, parameter] : leaves) parameter.assign(reference.input(name));
  for (const char* name : {"x", "h0", "c0"}) leaves[name] = reference.leaf(name);
  return leaves;
}

template <class Cell, class... Options>
void check_cells(const std::string& family, Device device, Options... options) {
  for_each_case("cells", family, device, [&](const ReferenceCase& reference) {
    const bool bias = reference.input("bias_ih").defined();
    Cell cell(reference.input("x").size(-1), hidden, bias, options...);
    StateDict leaves = load(cell, reference);
    RnnState state;
    if constexpr (std::same_as<Cell, nn::LSTMCell>) {
      state = cell(leaves["x"], {leaves["h0"], leaves["c0"]});
    } else {
      state.h = cell(leaves["x"], leaves["h0"]);
    }
    reference.expect_both_passes(leaves, {{"h", state.h}, {"c", state.c}});
  });
}

template <class Layer>
void check_layers(const std::string& family, Device device,
                  nn::Nonlinearity nonlinearity = nn::Nonlinearity::tanh) {
  for_each_case("layers", family, device, [&](const ReferenceCase& reference) {
    Layer layer(reference.input("x").size(-1), hidden,
                {.num_layers = static_cast<int64_t>(reference.option("num_layers", 1)),
                 .nonlinearity = nonlinearity,
                 .bias = reference.flag("bias", true),
                 .batch_first = reference.flag("batch_first", false),
                 .bidirectional = reference.flag("bidirectional", false),
                 .skip_input = reference.flag("skip_input", false)});
    const Tensor lengths = reference.input("lengths");
    const auto steps = lengths.defined() ? lengths.to_vector<int64_t>() : std::vector<int64_t>();
    StateDict leaves = load(layer, reference);
    const auto [output, state] = layer(leaves["x"], {leaves["h0"], leaves["c0"]}, steps);
    reference.expect_both_passes(leaves, {{"output", output}, {"h", state.h}, {"c", state.c}});
  });
}

TAPEWIND_SUITE(RecurrentReference, all_places());

TEST_P(RecurrentReference, TanhCell) { check_cells<nn::RNNCell>("tanh", device()); }
TEST_P(RecurrentReference, ReluCell) {
  check_cells<nn::RNNCell>("relu", device(), nn::Nonlinearity::relu);
}
TEST_P(RecurrentReference, LstmCell) { check_cells<nn::LSTMCell>("lstm", device()); }
TEST_P(RecurrentReference, GruCell) { check_cells<nn::GRUCell>("gru", device()); }

TEST_P(RecurrentReference, TanhLayer) { check_layers<nn::RNN>("tanh", device()); }
TEST_P(RecurrentReference, ReluLayer) {
  check_layers<nn::RNN>("relu", device(), nn::Nonlinearity::relu);
}
TEST_P(RecurrentReference, LstmLayer) { check_layers<nn::LSTM>("lstm", device()); }
TEST_P(RecurrentReference, GruLayer) { check_layers<nn::GRU>("gru", device()); }

}  // namespace
}  // namespace tapewind::test
