// The scalar functions of a formula, in C. Operands are names or literals.
#include <fmt/ranges.h>

#include <algorithm>

#include "compile/c/text.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::c {
namespace {

struct Helper {
  std::string_view name;
  bool needs_bits;
  std::string_view definition;  // In which $ stands for the file's prefix.
};

// Compilers vectorise these, which they cannot do with libm's. They clamp with integers, since
// comparing a float with a constant would become a branch.
constexpr std::string_view bit_helpers = R"(
static inline uint32_t $_bits_of(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline float $_float_of(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* For least < 0 < most. NaN becomes one of them. */
static inline float $_clamp(float x, float least, float most) {
  const int32_t given = (int32_t)$_bits_of(x), top = (int32_t)$_bits_of(most);
  const int32_t lesser = given < top ? given : top;
  const uint32_t capped = (uint32_t)lesser, bottom = $_bits_of(least);
  return $_float_of(capped < bottom ? capped : bottom);
}

/* The nearest whole number, for small x. */
static inline int32_t $_nearest(float x) { return (int32_t)($_bits_of(x + 12582912.0f) - 0x4B400000u); }

/* 2 to the n, or NaN if x is. */
static inline float $_power_of_two(int32_t n, float x) {
  return $_float_of((uint32_t)(n + 127) << 23 | (0u - !!isnan(x)));
}
)";

constexpr std::array all_helpers{
    Helper{"exp", true, R"(
static inline float $_exp(float x) {
  const float y = $_clamp(x, -105.0f, 105.0f);
  const int32_t n = $_nearest(y * 1.44269504f);
  const float r = (y - (float)n * 0.693145751953125f) - (float)n * 1.42860682e-6f, s = r * r;
  const float excess = r + s * ((0.49999997f + r * 0.166665435f) +
                                s * ((0.0416672006f + r * 0.00836658012f) + s * 0.00138825097f));
  return (1.0f + excess) * $_power_of_two(n / 2, x) * $_power_of_two(n - n / 2, x);
}
)"},
    Helper{"sigmoid", true, R"(
/* exp(-x) is 2 to the n, times (even - r odd) / (even + r odd). */
static inline float $_sigmoid(float x) {
  const float y = $_clamp(x, -88.5f, 40.0f);
  const int32_t n = $_nearest(y * -1.44269504f);
  const float r = y + (float)n * 0.693147181f;
  const float even = 1.0f + r * r * 0.1f, odd = 0.5f + r * r * 0.00833333333f;
  return (even + r * odd) / ((even + r * odd) + $_power_of_two(n, x) * (even - r * odd));
}
)"},
    Helper{"tanh", true, R"(
/* The ratio with the least relative error up to 9, from where tanh rounds to 1. */
static inline float $_tanh(float x) {
  const float y = $_clamp(x, -11.0f, 11.0f), s = y * y, t = s * s;
  const float p = fabsf(x) * ((1.0f + s * 0.133839801f) +
                              t * ((0.00349899614f + s * 2.0661264e-5f) + t * 1.34198253e-8f));
  const float q = (1.0f + s * 0.46717301f) +
                  t * ((0.0258902069f + s * 0.000329103845f) + t * 7.80473044e-7f);
  return (q < p ? q : p) / copysignf(q, x);
}
)"},
    Helper{"power", false, R"(
static inline int64_t $_power(int64_t base, int64_t exponent) {
  uint64_t result = 1, factor = (uint64_t)base, bits;
  if (exponent < 0 && base != 1 && base != -1) return 0;
  for (bits = (uint64_t)exponent; bits != 0; bits >>= 1, factor *= factor) {
    if (bits & 1) result *= factor;
  }
  return (int64_t)result;
}
)"},
    Helper{"modulo", false, R"(
static inline int64_t $_modulo(int64_t a, int64_t b) {
  const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
)"},
    Helper{"remainder", false, R"(
static inline double $_remainder(double a, double b) {
  const double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
)"},
    Helper{"lgamma", false, R"(
/* libm's lgamma writes to a global variable. */
static inline double $_lgamma(double x) {
  const double pi = 3.141592653589793, y = x < 0 ? 1 - x : x, s = 1 / (y * y);
  const double own = y < 100 ? log(tgamma(y + 1)) - log(y)
                             : y * (log(y) - 1) - log(y / (2 * pi)) / 2 + (1 - s / 30 + s * s / 105) / (12 * y);
  if (isinf(x)) return fabs(x);
  return x < 0 ? log(pi / fabs(sin(pi * (x - rint(x))))) - own : own;
}
)"},
    Helper{"whole", false, R"(
static inline int64_t $_whole(double x) { return fabs(x) < 9223372036854775808.0 ? (int64_t)x : INT64_MIN; }
)"},
};

std::string_view operator_of(Fn fn) {
  switch (fn) {
    case Fn::add:
      return "+";
    case Fn::subtract:
      return "-";
    case Fn::multiply:
      return "*";
    case Fn::divide:
      return "/";
    case Fn::less:
      return "<";
    case Fn::less_equal:
      return "<=";
    case Fn::equal:
      return "==";
    case Fn::not_equal:
      return "!=";
    default:
      return "";
  }
}

}  // namespace

std::string Code::helper(const std::string& name, const Index& operands) {
  used_helpers_.insert(name);
  return fmt::format("{}_{}({})", prefix_, name, fmt::join(operands, ", "));
}

std::string Code::helpers() const {
  std::string text;
  bool needs_bits = false;
  for (const Helper& each : all_helpers) {
    if (!used_helpers_.contains(std::string(each.name))) continue;
    text += each.definition;
    needs_bits |= each.needs_bits;
  }
  std::string named;
  for (const char letter : std::string(needs_bits ? bit_helpers : "") + text)
    letter == '$' ? named += prefix_ : named += letter;
  return named;
}

std::string Code::converted(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (to == DType::boolean) return fmt::format("(uint8_t)({} != 0)", value);
  const bool truncates = is_floating(from) && !is_floating(to);
  return fmt::format("({}){}", type_name(to), truncates ? helper("whole", {value}) : value);
}

std::string Code::call(Fn fn, DType dtype, const Index& operands) {
  const std::string& a = operands[0];
  const std::string& b = operands[operands.size() > 1 ? 1 : 0];
  const bool is_real = is_floating(dtype);
  const char* const type = type_name(dtype);
  if (is_comparison(fn)) {
    // Compilers warn of x == x.
    if (a == b)
      return fmt::format("({})({})", type,
                         fn == Fn::less ? "0"
                                        : fmt::format("{}{}", fn == Fn::not_equal ? "!!" : "!",
                                                      is_real ? fmt::format("isnan({})", a) : "0"));
    return fmt::format("({})({} {} {})", type, a, operator_of(fn), b);
  }
  if (const std::string_view sign = operator_of(fn); !sign.empty()) {
    return is_real ? fmt::format("{} {} {}", a, sign, b)
                   : fmt::format("(int64_t)((uint64_t){} {} (uint64_t){})", a, sign, b);
  }
  const auto from_libm = [&](std::string_view name) {
    return fmt::format("{}{}({})", name, dtype == DType::float32 ? "f" : "",
                       fmt::join(operands, ", "));
  };
  std::string negated =
      is_real ? fmt::format("-({})", a) : fmt::format("(int64_t)(0 - (uint64_t){})", a);
  switch (fn) {
    case Fn::negate:
      return negated;
    case Fn::abs:
      return is_real ? from_libm("fabs") : fmt::format("{0} < 0 ? {1} : {0}", a, negated);
    case Fn::sign:
      return fmt::format("({0})(({1} > 0) - ({1} < 0))", type, a);
    case Fn::relu:
      return fmt::format("{0} < 0 ? 0 : {0}", a);
    case Fn::maximum:
    case Fn::minimum:
      if (a == b) return a;
      return fmt::format("{0} {2} {1}{3} ? {0} : {1}", a, b, fn == Fn::maximum ? ">" : "<",
                         is_real ? fmt::format(" || isnan({})", a) : "");
    case Fn::commit:
      return fmt::format("((void){}, {})", b, a);
    case Fn::where:
      return fmt::format("{} != 0 ? {} : {}", a, b, operands[2]);
    case Fn::round:
      return from_libm("rint");
    case Fn::pow:
      return is_real ? from_libm("pow") : helper("power", operands);
    case Fn::remainder:
    case Fn::lgamma:
      return fmt::format("({}){}", type, helper(is_real ? function_name(fn) : "modulo", operands));
    case Fn::sigmoid:
      return dtype == DType::float32 ? helper("sigmoid", operands)
                                     : fmt::format("1.0 / (1.0 + exp(-({})))", a);
    case Fn::exp:
    case Fn::tanh:
      return dtype == DType::float32 ? helper(function_name(fn), operands)
                                     : from_libm(function_name(fn));
    case Fn::log:
    case Fn::sqrt:
    case Fn::sin:
    case Fn::cos:
    case Fn::log1p:
    case Fn::expm1:
    case Fn::erf:
    case Fn::floor:
    case Fn::atan2:
      return from_libm(function_name(fn));
    default:
      fail("save_c: {} has no form in C", function_name(fn));
  }
}

}  // namespace tapewind::detail::c
