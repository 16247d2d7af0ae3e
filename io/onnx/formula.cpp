#include <cmath>
#include <numbers>

#include "io/onnx/lowering.hpp"

namespace tapewind::detail::onnx {
namespace {

// Null if it takes several.
const char* operator_of(Fn fn) {
  // It is never destroyed, so that a model can be saved after `main` has returned.
  static const auto& operators = *new std::map<Fn, const char*>{
      {Fn::negate, "Neg"},  {Fn::abs, "Abs"},      {Fn::sign, "Sign"},
      {Fn::relu, "Relu"},   {Fn::exp, "Exp"},      {Fn::log, "Log"},
      {Fn::sqrt, "Sqrt"},   {Fn::sin, "Sin"},      {Fn::cos, "Cos"},
      {Fn::tanh, "Tanh"},   {Fn::erf, "Erf"},      {Fn::sigmoid, "Sigmoid"},
      {Fn::add, "Add"},     {Fn::subtract, "Sub"}, {Fn::multiply, "Mul"},
      {Fn::divide, "Div"},  {Fn::pow, "Pow"},      {Fn::maximum, "Max"},
      {Fn::minimum, "Min"}, {Fn::less, "Less"},    {Fn::less_equal, "LessOrEqual"},
      {Fn::equal, "Equal"}, {Fn::floor, "Floor"},  {Fn::round, "Round"}};
  const auto found = operators.find(fn);
  return found != operators.end() ? found->second : nullptr;
}

// Truth stays bool until arithmetic needs it, and each input is converted only if it is used.
class Registers {
 public:
  Registers(const Lowering& at, const std::optional<Wire>& own)
      : at_(at),
        graph_(at.graph),
        compute_(at.instruction.compute),
        first_input_(own ? traits_of(at.instruction.operation).own_inputs - 1 : 0),
        wires_(at.instruction.formula->input_count()) {
    if (own) wires_[0] = own;
    for (const Node& node : at.instruction.formula->nodes()) wires_.emplace_back(evaluate(node));
  }

  const Wire& operator[](Register index) {
    if (!wires_[index]) wires_[index] = at_.operand(first_input_ + index);
    return *wires_[index];
  }

 private:
  Wire number(Register index) { return graph_.cast((*this)[index], compute_); }
  Wire literal(double value) { return graph_.scalar(value, compute_); }

  Wire apply(const char* type, DType dtype, const std::vector<Wire>& operands,
             const std::vector<Attribute>& attributes = {}) {
    Names names;
    Sizes shape;
    for (const Wire& operand : operands) {
      names.push_back(operand.name);
      if (operand.shape.size() > shape.size()) {
        shape.insert(shape.begin(), operand.shape.size() - shape.size(), 1);
      }
      std::transform(operand.shape.rbegin(), operand.shape.rend(), shape.rbegin(), shape.rbegin(),
                     [](const Size& own, const Size& so_far) { return own == 1 ? so_far : own; });
    }
    return {graph_.node(type, names, attributes), dtype, shape};
  }

  Wire real(const char* type, const std::vector<Wire>& operands) {
    return apply(type, compute_, operands);
  }
  Wire where_less(const Wire& a, const Wire& b, const Wire& yes, const Wire& no) {
    return real("Where", {apply("Less", DType::boolean, {a, b}), yes, no});
  }

  // These two keep their precision near 0.
  Wire log1p(const Wire& x) {
    const Wire half = real("Atanh", {real("Div", {x, real("Add", {x, literal(2)})})});
    return where_less(real("Abs", {x}), literal(0.5), real("Add", {half, half}),
                      real("Log", {real("Add", {x, literal(1)})}));
  }
  Wire expm1(const Wire& x) {
    return real("Mul", {real("Tanh", {real("Mul", {x, literal(0.5)})}),
                        real("Add", {real("Exp", {x}), literal(1)})});
  }

  Wire atan2(const Wire& y, const Wire& x) {
    const Wire zero = literal(0);
    const Wire is_flat = apply("Equal", DType::boolean, {y, zero});
    const Wire angle = real("Where", {is_flat, zero, real("Atan", {real("Div", {y, x})})});
    const Wire turn = where_less(y, zero, literal(-std::numbers::pi), literal(std::numbers::pi));
    return where_less(x, zero, real("Add", {angle, turn}), angle);
  }

  // For real numbers, ONNX has only the remainder with the sign of a.
  Wire remainder(const Wire& a, const Wire& b) {
    if (!is_floating(compute_)) return real("Mod", {a, b});
    const Wire rest = apply("Mod", compute_, {a, b}, {{"fmod", int64_t{1}}});
    return where_less(real("Mul", {rest, real("Sign", {b})}), literal(0), real("Add", {rest, b}),
                      rest);
  }

  // Stirling's series, in float64 and six further on, and the reflection formula below a half.
  Wire lgamma(const Wire& given) {
    const DType dtype = std::exchange(compute_, DType::float64);
    const auto op = [this](const char* type, const auto&... operands) {
      return real(type, {operands...});
    };
    const Wire x = graph_.cast(given, compute_);
    Wire z = op("Max", x, op("Sub", literal(1), x));
    Wire rising = literal(1);
    for (int step = 0; step < 6; ++step) {
      rising = op("Mul", rising, z);
      z = op("Add", z, literal(1));
    }
    Wire series = literal(1.0 / 1260);
    for (const double factor : {-1.0 / 360, 1.0 / 12})
      series = op("Add", op("Div", series, op("Mul", z, z)), literal(factor));
    const Wire leading = op("Sub", op("Mul", op("Sub", z, literal(0.5)), op("Log", z)), z);
    const Wire rest = op("Log", op("Div", literal(std::sqrt(2 * std::numbers::pi)), rising));
    const Wire direct = op("Add", op("Add", leading, rest), op("Div", series, z));
    const Wire pi = literal(std::numbers::pi);
    const Wire sine = op("Sin", op("Mul", pi, op("Sub", x, op("Floor", x))));
    const Wire result =
        where_less(x, literal(0.5), op("Sub", op("Log", op("Div", pi, sine)), direct), direct);
    compute_ = dtype;
    return graph_.cast(result, dtype);
  }

  Wire evaluate(const Node& node) {
    const auto [a, b, c] = node.operands;
    switch (node.fn) {
      case Fn::constant:
        return literal(node.constant);
      case Fn::commit:
        return (*this)[a];
      case Fn::not_equal:
        return apply("Not", DType::boolean,
                     {apply("Equal", DType::boolean, {number(a), number(b)})});
      case Fn::where:
        return apply("Where", compute_,
                     {graph_.cast((*this)[a], DType::boolean), number(b), number(c)});
      case Fn::log1p:
        return log1p(number(a));
      case Fn::expm1:
        return expm1(number(a));
      case Fn::remainder:
        return remainder(number(a), number(b));
      case Fn::lgamma:
        return lgamma(number(a));
      case Fn::atan2:
        return atan2(number(a), number(b));
      default:
        break;
    }
    if (node.fn == Fn::relu && !is_floating(compute_)) {
      return apply("Max", compute_, {number(a), literal(0)});
    }
    const char* type = operator_of(node.fn);
    if (type == nullptr) graph_.refuse("has no ONNX form");
    if (operand_count(node.fn) == 1) return apply(type, compute_, {number(a)});
    return apply(type, is_comparison(node.fn) ? DType::boolean : compute_, {number(a), number(b)});
  }

  const Lowering& at_;
  Graph& graph_;
  DType compute_;
  std::size_t first_input_;  // The instruction's input that is the formula's input 0.
  std::vector<std::optional<Wire>> wires_;
};

}  // namespace

void lower_formula(const Lowering& at, const std::optional<Wire>& own) {
  if (!at.instruction.formula) {
    if (!own) at.graph.refuse("runs a kernel of its own, which has no ONNX form");
    return at.give(*own);
  }
  Registers registers(at, own);
  std::size_t output = 0;
  for (const Register result : at.instruction.formula->results())
    at.give(registers[result], output++);
}

}  // namespace tapewind::detail::onnx
