#include <numbers>

#include "io/onnx/load/call.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/ops/activation.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

template <Tensor (*function)(const Tensor&)>
Tensor unary(Call& call) {
  return function(call[0]);
}

template <Tensor (*function)(const Tensor&, TensorOrNumber)>
Tensor folded(Call& call) {
  Tensor result = call[0];
  for (std::size_t i = 1; i < call.node.inputs.size(); ++i) result = function(result, call[i]);
  return result;
}

// Toward zero. float64 gives all but the last few bits, and what remains gives those.
Tensor whole_quotient(const Tensor& a, const Tensor& b) {
  const auto estimate = [&](const Tensor& x) {
    constexpr double largest = 0x1p63 - 1024;
    return clamp(as_real(x) / as_real(where(eq(b, 0), 1, b)), -largest, largest).to(a.dtype());
  };
  Tensor quotient = estimate(a);
  if (a.dtype() != DType::int64) return quotient;
  quotient = quotient + estimate(a - quotient * b);
  const Tensor overshot = sign(a - quotient * b) * sign(a) < 0;
  return where(overshot, quotient - sign(a) * sign(b), quotient);
}

Tensor run_div(Call& call) {
  const Tensor a = call[0];
  return is_floating(a.dtype()) ? a / call[1] : whole_quotient(a, call[1]);
}

// With `fmod` it has the sign of a, and not that of b.
Tensor run_mod(Call& call) {
  const Tensor a = call[0];
  if (!call.flag("fmod")) return remainder(a, call[1]);
  const Tensor b = abs(call[1]);
  if (is_floating(a.dtype())) return where(a < 0, -remainder(-a, b), remainder(a, b));
  const Tensor rest = remainder(a, b);
  return where((a < 0) & (rest > 0), rest - b, rest);
}

Tensor run_pow(Call& call) {
  const Tensor base = call[0];
  const Datum& exponent = call.datum(1);
  if (is_floating(base.dtype())) {
    if (exponent.is_on_host && exponent.tensor.ndim() == 0) return pow(base, call.real(1));
    return pow(base, call[1].to(base.dtype()));
  }
  return pow(is_floating(call[1].dtype()) ? as_real(base) : base, call[1]).to(base.dtype());
}

Tensor run_clip(Call& call) {
  Tensor x = call[0];
  if (call.has("min")) x = clamp_min(x, call.real("min", 0));
  if (call.has("max")) x = clamp_max(x, call.real("max", 0));
  if (call.has(1)) x = clamp_min(x, call[1]);
  return call.has(2) ? clamp_max(x, call[2]) : x;
}

Tensor run_is_inf(Call& call) {
  const Tensor x = call[0];
  Tensor found = isinf(x);
  if (!call.flag("detect_negative", true)) found = logical_and(found, x > 0);
  return call.flag("detect_positive", true) ? found : logical_and(found, x < 0);
}

// Both asinh and acosh become log(2x), well before the square in their `small` forms overflows.
template <class Small>
Tensor area_function(const Tensor& x, Small small) {
  constexpr double huge = 1e9;
  return where(x > huge, log(clamp_min(x, huge)) + std::numbers::ln2, small(clamp_max(x, huge)));
}

Tensor inverse_sinh(const Tensor& x) {
  const Tensor size = area_function(where(x < 0, -x, x), [](const Tensor& a) {
    return log1p(a + a * a / (1 + sqrt(1 + a * a)));
  });
  return where(x < 0, -size, size);
}

Tensor inverse_cosh(const Tensor& x) {
  return area_function(x, [](const Tensor& a) { return log1p(a - 1 + sqrt(a - 1) * sqrt(a + 1)); });
}

Tensor inverse_tanh(const Tensor& x) { return (log1p(x) - log1p(-x)) / 2; }

template <Tensor (*function)(const Tensor&)>
Tensor composed_unary(Call& call) {
  const Tensor x = call[0];
  return in_float32(x.dtype(), function, x);
}

// There are no ops on bits, so each gets a place on a further axis. Products wrap.
template <Tensor (*logic)(const Tensor&, const Tensor&)>
Tensor bitwise(Call& call) {
  Integers powers;
  for (int bit = 0; bit < 64; ++bit) powers.push_back(static_cast<int64_t>(1ULL << bit));
  const Tensor worths = tensor(powers, {-1}, call.options(DType::int64));
  const auto bits = [&](const Tensor& x) { return unsqueeze(x, -1) * flip(worths, 0) < 0; };
  return sum(logic(bits(call[0]), bits(call[1])) * worths, -1).to(call[0].dtype());
}

// A shift that is out of range leaves nothing but the sign.
Tensor run_bit_shift(Call& call) {
  Tensor x = call[0].to(DType::int64);
  const Tensor given = call[1].to(DType::int64);
  const Tensor shift = where((given < 0) | (given > 64), 64, given);
  const bool is_left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  for (const Tensor& part : {clamp_max(shift, 32), relu(shift - 32)}) {
    const Tensor factor = pow(2, part);
    x = is_left ? x * factor : whole_quotient(x - remainder(x, factor), factor);
  }
  return x.to(call[0].dtype());
}

Tensor run_celu(Call& call) {
  const double alpha = call.real("alpha", 1);
  const Tensor x = call[0];
  return where(x > 0, x, alpha * expm1(clamp_max(x, 0) / alpha));
}

Tensor run_selu(Call& call) {
  return elu(call[0], call.real("alpha", 1.6732632423543772)) *
         call.real("gamma", 1.0507009873554805);
}

Tensor run_shrink(Call& call) {
  const Tensor x = call[0];
  const double bias = call.real("bias", 0);
  const double edge = call.real("lambd", 0.5);
  return where(x < -edge, x + bias, where(x > edge, x - bias, 0)).to(x.dtype());
}

// A second input, if there is one, is what the activation gates.
template <class Activation>
Tensor gated(const Call& call, Activation activation) {
  const auto steps = [&](const Tensor& x, const Tensor& value) {
    return value.defined() ? activation(x) * value : activation(x);
  };
  return in_float32(call[0].dtype(), steps, call[0], call.optional(1));
}

Tensor run_gelu(Call& call) {
  return gated(call, call.choice("approximate", {"none", "tanh"}) == "none" ? gelu : gelu_tanh);
}

Tensor run_swish(Call& call) {
  return gated(call, [&](const Tensor& x) { return x * sigmoid(x * call.real("alpha", 1)); });
}

constexpr Operator elementwise_table[] = {
    {"Add", "xx", "", [](Call& c) { return c[0] + c[1]; }},
    {"Sub", "xx", "", [](Call& c) { return c[0] - c[1]; }},
    {"Mul", "xx", "", [](Call& c) { return c[0] * c[1]; }}, {"Div", "xx", "", run_div},
    {"Mod", "xx", "fmod", run_mod}, {"Pow", "xx", "", run_pow}, {"Max", "x*", "", folded<maximum>},
    {"Min", "x*", "", folded<minimum>},
    {
        "Sum",
        "x*",
        "",
        folded < tapewind::operator+> },
        {"Mean", "x*", "",
         [](Call& c) { return folded < tapewind::operator+>(c) / c.node.inputs.size(); }},
        {"Clip", "x|xx", "min max", run_clip},
        {"Where", "xxx", "", [](Call& c) { return where(c[0], c[1], c[2]); }},
        {"Cast", "x", "to saturate round_mode",
         [](Call& c) { return c[0].to(c.dtype("to", c[0].dtype())); }, Site::with_inputs, 6},
        {"CastLike", "xx", "saturate round_mode", [](Call& c) { return c[0].to(c[1].dtype()); }},

        {"Equal", "xx", "", [](Call& c) { return eq(c[0], c[1]); }},
        {"Less", "xx", "", [](Call& c) { return c[0] < c[1]; }},
        {"LessOrEqual", "xx", "", [](Call& c) { return c[0] <= c[1]; }},
        {"Greater", "xx", "", [](Call& c) { return c[0] > c[1]; }},
        {"GreaterOrEqual", "xx", "", [](Call& c) { return c[0] >= c[1]; }},
        {"IsNaN", "x", "", unary<isnan>},
        {"IsInf", "x", "detect_negative detect_positive", run_is_inf},
        {"Not", "x", "", unary<logical_not>},
        {"And", "xx", "", [](Call& c) { return logical_and(c[0], c[1]); }},
        {"Or", "xx", "", [](Call& c) { return logical_or(c[0], c[1]); }},
        {"Xor", "xx", "", [](Call& c) { return logical_xor(c[0], c[1]); }},
        {"BitwiseNot", "x", "", [](Call& c) { return -c[0] - 1; }},
        {"BitwiseAnd", "xx", "", bitwise<logical_and>},
        {"BitwiseOr", "xx", "", bitwise<logical_or>},
        {"BitwiseXor", "xx", "", bitwise<logical_xor>},
        {"BitShift", "xx", "direction", run_bit_shift},

        {"Neg", "x", "", [](Call& c) { return -c[0]; }},
        {"Reciprocal", "x", "", [](Call& c) { return 1 / c[0]; }},
        {"Ceil", "x", "", [](Call& c) { return -floor(-c[0]); }},
        {"Floor", "x", "", unary<floor>},
        {"Round", "x", "", unary<round>},
        {"Abs", "x", "", unary<abs>},
        {"Sign", "x", "", unary<sign>},
        {"Sqrt", "x", "", unary<sqrt>},
        {"Exp", "x", "", unary<exp>},
        {"Log", "x", "", unary<log>},
        {"Expm1", "x", "", unary<expm1>},
        {"Log1p", "x", "", unary<log1p>},
        {"Erf", "x", "", [](Call& c) { return erf(c[0]).to(c[0].dtype()); }},
        {"Sin", "x", "", unary<sin>},
        {"Cos", "x", "", unary<cos>},
        {"Tan", "x", "", unary<tan>},
        {"Asin", "x", "", unary<asin>},
        {"Acos", "x", "", unary<acos>},
        {"Atan", "x", "", unary<atan>},
        {"Sinh", "x", "", unary<sinh>},
        {"Cosh", "x", "", unary<cosh>},
        {"Tanh", "x", "", unary<tanh>},
        {"Asinh", "x", "", composed_unary<inverse_sinh>},
        {"Acosh", "x", "", composed_unary<inverse_cosh>},
        {"Atanh", "x", "", composed_unary<inverse_tanh>},

        {"Relu", "x", "", unary<relu>},
        {"Sigmoid", "x", "", unary<sigmoid>},
        {"HardSwish", "x", "", unary<hardswish>},
        {"Gelu", "x", "approximate", run_gelu},
        {"Celu", "x", "alpha", run_celu},
        {"Selu", "x", "alpha gamma", run_selu},
        {"Shrink", "x", "bias lambd", run_shrink},
        {"Elu", "x", "alpha", [](Call& c) { return elu(c[0], c.real("alpha", 1)); }},
        {"LeakyRelu", "x", "alpha",
         [](Call& c) { return leaky_relu(c[0], c.real("alpha", 0.01)); }},
        {"PRelu", "xx", "", [](Call& c) { return where(c[0] > 0, c[0], c[0] * c[1]); },
         Site::with_inputs, 7},
        {"ThresholdedRelu", "x", "alpha",
         [](Call& c) { return where(c[0] > c.real("alpha", 1), c[0], 0); }},
        {"HardSigmoid", "x", "alpha beta",
         [](Call& c) { return clamp(c[0] * c.real("alpha", 0.2) + c.real("beta", 0.5), 0, 1); }},
        {"Softplus", "x", "", [](Call& c) { return softplus(c[0]); }},
        {"Softsign", "x", "", [](Call& c) { return c[0] / (1 + abs(c[0])); }},
        {"Mish", "x", "", [](Call& c) { return c[0] * tanh(softplus(c[0])); }},
        {"Swish", "x", "alpha", run_swish},
        {"SwiGLU", "xx", "alpha", run_swish},
        {"GeGLU", "xx", "approximate", run_gelu},
    };

}  // namespace

Operators elementwise_operators() { return elementwise_table; }

}  // namespace tapewind::detail::onnx::loading
