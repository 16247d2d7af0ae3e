// Exporters spell out ops that an operator set lacks. Each rule finds such a subgraph, and puts one
// node in place of its last. The others stay if something else uses them. Shapes are not known yet,
// so the new node takes the long way where they do not suit the op.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "io/onnx/load/call.hpp"
#include "io/onnx/load/operators/network.hpp"
#include "tapewind/ops/activation.hpp"
#include "tapewind/ops/attention.hpp"
#include "tapewind/ops/linalg.hpp"
#include "tapewind/ops/normalization.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// An operator and its inputs; or a stored number; or any value, which becomes an input of the new
// node.
struct Pattern {
  enum Capture : std::uint8_t { a, b, c, d, e, none };

  Pattern(Capture capture) : capture(capture) {}
  Pattern(double number) : number(number) {}
  Pattern(std::string_view type, std::vector<Pattern> inputs)
      : type(type), inputs(std::move(inputs)) {}

  Capture capture = none;
  std::optional<double> number;
  std::string_view type;
  std::vector<Pattern> inputs;
};

struct Rule {
  const Operator& op;
  Pattern pattern;
};

// The one number in a tensor on the host that has no axes.
std::optional<double> number_in(const Datum& datum) {
  if (!datum.is_on_host || datum.tensor.ndim() != 0) return {};
  return element_of<double>(datum);
}

// Inputs: x, weight, bias.
Tensor run_linear(Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  const Tensor bias = call[2];
  if (is_floating(x.dtype()) && weight.ndim() == 2 && bias.shape() == Shape{weight.size(1)}) {
    return linear(x, weight.mT(), bias);
  }
  return product(x, weight) + bias;
}

// Inputs: x, epsilon, and perhaps weight and bias.
Tensor run_spelled_layer_norm(Call& call) {
  const Tensor x = call[0];
  if (const std::optional<double> eps = number_in(call.datum(1)); eps >= 0) {
    return layer_normalized(x, x.ndim() - 1, call.optional(2), call.optional(3), *eps);
  }
  const Tensor centred = x - mean(x, -1, true);
  return affine(centred / sqrt(mean(centred * centred, -1, true) + call[1]), call.optional(2),
                call.optional(3));
}

// Inputs: queries, transposed keys, values, and perhaps a mask and what scales the scores. It has
// the softmax's attributes.
template <bool Divides>
Tensor run_spelled_attention(Call& call) {
  const Tensor query = call[0];
  const Tensor keys = call[1];
  const Tensor value = call[2];
  const Tensor mask = call.optional(3);
  const std::optional<double> factor = call.has(4) ? number_in(call.datum(4)) : 1;
  const Shape batch = part_of(query.shape(), 0, query.ndim() - 2);
  const auto is_alike = [&](const Tensor& x) {
    return x.ndim() >= 2 && part_of(x.shape(), 0, x.ndim() - 2) == batch;
  };
  if (factor && is_alike(query) && is_alike(keys) && is_alike(value) &&
      softmax_axis(call, query) == query.ndim() - 1) {
    const Shape scores = joined(batch, {query.size(-2), keys.size(-1)});
    if (!mask.defined() || broadcast(mask.shape(), scores) == scores) {
      return scaled_dot_product_attention(query, keys.mT(), value,
                                          {.mask = mask, .scale = Divides ? 1 / *factor : *factor});
    }
  }
  Tensor scores = product(query, keys);
  if (call.has(4)) scores = Divides ? scores / call[4] : scores * call[4];
  return product(softmax_of(call, mask.defined() ? scores + mask : scores), value);
}

constexpr Operator linear_op{"MatMul and Add", "xxx", "", run_linear};
constexpr Operator layer_norm_op{"layer norm", "xx|xx", "", run_spelled_layer_norm};
constexpr Operator gelu_op{"GELU", "x", "", [](Call& call) { return gelu(call[0]); }};
constexpr Operator silu_op{"SiLU", "x", "", [](Call& call) { return silu(call[0]); }};
constexpr Operator divided_attention_op{"attention", "xxx|xx", "", run_spelled_attention<true>};
constexpr Operator scaled_attention_op{"attention", "xxx|xx", "", run_spelled_attention<false>};

// Of two that end in one node, the first wins.
std::vector<Rule> rules() {
  using P = Pattern;
  const auto unary = [](std::string_view type) {
    return [type](const P& x) { return P(type, {x}); };
  };
  const auto binary = [](std::string_view type) {
    return [type](const P& x, const P& y) { return P(type, {x, y}); };
  };
  const auto add = binary("Add"), sub = binary("Sub"), mul = binary("Mul"), div = binary("Div");
  const auto pow = binary("Pow"), matmul = binary("MatMul");
  const auto mean = unary("ReduceMean"), sqrt = unary("Sqrt"), erf = unary("Erf");
  const auto sigmoid = unary("Sigmoid"), softmax = unary("Softmax");
  const P a = P::a, b = P::b, c = P::c, d = P::d, e = P::e;

  const P centred = sub(a, mean(a));
  const P normalized = div(centred, sqrt(add(mean(pow(centred, 2.0)), b)));
  const P gate = add(erf(div(a, std::numbers::sqrt2)), 1.0);
  const auto attend = [&](const P& scores) { return matmul(softmax(scores), c); };
  return {{layer_norm_op, add(mul(normalized, c), d)},
          {layer_norm_op, normalized},
          {gelu_op, mul(mul(a, gate), 0.5)},
          {gelu_op, mul(mul(a, 0.5), gate)},
          {gelu_op, mul(a, mul(gate, 0.5))},
          {silu_op, mul(a, sigmoid(a))},
          {divided_attention_op, attend(add(div(matmul(a, b), e), d))},
          {divided_attention_op, attend(div(matmul(a, b), e))},
          {scaled_attention_op, attend(add(mul(matmul(a, b), e), d))},
          {scaled_attention_op, attend(mul(matmul(a, b), e))},
          {scaled_attention_op, attend(add(matmul(a, b), d))},
          {scaled_attention_op, attend(matmul(a, b))},
          {linear_op, add(matmul(a, b), c)}};
}

class Matcher {
 public:
  struct Match {
    const Block* block;  // It stays within this, or work might move into a loop.
    Slots captures = Slots(Pattern::none);
    const Node* softmax = nullptr;
  };

  explicit Matcher(Program& program)
      : makers_(program.slot_count), stored_(program.slot_count), uses_(program.slot_count) {
    for (const Stored& stored : program.stored) stored_[stored.slot] = &stored.tensor;
    each_block(program.main, [this](const Block& block) {
      for (const Port& output : block.outputs) ++uses_[output.slot];
      for (const Node& node : block.nodes) {
        for (const Slot input : node.inputs) ++uses_[input];
        if (node.outputs.size() == 1) makers_[node.outputs[0]] = {&node, &block};
      }
    });
  }

  // It changes `match` only if it succeeds.
  bool matches(const Pattern& pattern, const Node& node, Match& match) const {
    if (node.op->type != pattern.type) return false;
    if (pattern.type == "ReduceMean" && !keeps_last_axis(node)) return false;
    const bool commutes = pattern.type == "Add" || pattern.type == "Mul";
    for (std::size_t swap = 0; swap <= (commutes ? 1 : 0); ++swap) {
      Match trial = match;
      if (pattern.type == "Softmax") trial.softmax = &node;
      std::size_t i = 0;
      while (i < pattern.inputs.size() &&
             matches(pattern.inputs[i], node.inputs[i ^ swap], trial)) {
        ++i;
      }
      if (i < pattern.inputs.size()) continue;
      match = std::move(trial);
      return true;
    }
    return false;
  }

 private:
  bool matches(const Pattern& pattern, Slot slot, Match& match) const {
    if (pattern.number) return holds(slot, *pattern.number);
    if (pattern.capture != Pattern::none) {
      Slot& captured = match.captures[pattern.capture];
      if (captured == no_slot) captured = slot;
      return captured == slot;
    }
    // A product that something else needs would be computed twice.
    const bool is_costly = pattern.type == "MatMul" || pattern.type == "Softmax";
    const auto [maker, block] = makers_[slot];
    return block == match.block && (!is_costly || uses_[slot] == 1) &&
           matches(pattern, *maker, match);
  }

  // To the precision of float32, in which exporters write √2.
  bool holds(Slot slot, double number) const {
    const Tensor* x = stored_[slot];
    return x != nullptr && x->ndim() == 0 && x->item<float>() == static_cast<float>(number);
  }

  bool keeps_last_axis(const Node& reduction) const {
    const Attribute* keeps = reduction.attribute("keepdims");
    if (keeps != nullptr && keeps->integers != Integers{1}) return false;
    if (const Attribute* axes = reduction.attribute("axes")) return axes->integers == Integers{-1};
    const Tensor* axes = reduction.inputs.size() > 1 ? stored_[reduction.inputs[1]] : nullptr;
    return axes != nullptr && axes->numel() == 1 && axes->item<double>() == -1;
  }

  std::vector<std::pair<const Node*, const Block*>> makers_;
  std::vector<const Tensor*> stored_;
  std::vector<int> uses_;
};

}  // namespace

void recognise_ops(Program& program) {
  const Matcher matcher(program);
  const std::vector<Rule> all = rules();
  each_block(program.main, [&](Block& block) {
    // From the end, so that a subgraph is seen whole before any part of it is replaced.
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      Matcher::Match match{&block};
      const auto rule = std::find_if(all.begin(), all.end(), [&](const Rule& candidate) {
        return matcher.matches(candidate.pattern, *node, match);
      });
      if (rule == all.end()) continue;
      node->op = &rule->op;
      node->inputs = match.captures;
      if (match.softmax == nullptr) continue;
      node->attributes = match.softmax->attributes;
      node->opset = match.softmax->opset;
    }
  });
}

}  // namespace tapewind::detail::onnx::loading
