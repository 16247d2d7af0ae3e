// Scalar functions over their whole range, against the C library in long double.
#include <array>
#include <limits>

#include "tests/backends/cpu/harness.hpp"
#include "tests/support/exact.hpp"

namespace tapewind::detail::cpu_test {
namespace {

struct Function {
  Fn fn;
  long double (*reference)(long double);
  double allowed_ulps;
};

constexpr std::array<Function, 12> functions{{
    {Fn::exp, [](long double x) { return std::exp(x); }, 1.5},
    {Fn::log, [](long double x) { return std::log(x); }, 1.5},
    {Fn::sqrt, [](long double x) { return std::sqrt(x); }, 0.501},
    {Fn::sin, TAPEWIND_EXACT(sin), 2},
    {Fn::cos, TAPEWIND_EXACT(cos), 2},
    {Fn::tanh, [](long double x) { return std::tanh(x); }, 3},
    {Fn::sigmoid, [](long double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {Fn::erf, [](long double x) { return std::erf(x); }, 2},
    {Fn::log1p, [](long double x) { return std::log1p(x); }, 3},
    {Fn::expm1, [](long double x) { return std::expm1(x); }, 3},
    {Fn::floor, [](long double x) { return std::floor(x); }, 0},
    {Fn::round, [](long double x) { return std::nearbyint(x); }, 0},
}};

// Both signs of: the special values, every binade, and a fine grid out to where exp overflows.
template <class T>
Array<T> arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, 1, Limits::infinity(), Limits::quiet_NaN(), Limits::max()};
  for (int e = Limits::min_exponent - Limits::digits; e < Limits::max_exponent; ++e) {
    for (const T fraction : {T{1}, T{1.1F}, T{1.42F}, T{1.93F}}) {
      values.push_back(std::ldexp(fraction, e));
    }
  }
  for (int i = 1; i < 10000; ++i) {
    for (const double end : {2.0, 20.0, Limits::max_exponent * 0.85}) {
      values.push_back(static_cast<T>(end * i / 10001));
    }
  }
  Array<T> array(Shape{2 * values.size()});
  for (std::size_t i = 0; i < array.memory.size(); ++i) {
    array.memory[i] = i % 2 == 0 ? values[i / 2] : -values[i / 2];
  }
  return array;
}

template <class T>
Array<T> apply(Fn fn, const Array<T>& x) {
  const Formula one_node(1, {Node{.fn = fn}}, {1});
  Array<T> y(x.layout);
  run({Map{}, dtype_of<T>(), &one_node}, {x}, {y});
  return y;
}

// In units in the last place. NaN, infinities and the sign of zero must be exactly right.
template <class T>
double error_of(T found, long double exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(found) ? 0 : HUGE_VAL;
  if (std::isnan(found) || std::signbit(found) != std::signbit(rounded)) return HUGE_VAL;
  if (std::isinf(rounded) || exact == 0) return found == rounded ? 0 : HUGE_VAL;
  const T ulp = std::nextafter(std::abs(rounded), T{HUGE_VALF}) - std::abs(rounded);
  return static_cast<double>(std::abs(found - exact) / ulp);
}

template <class T>
class CpuFunctions : public testing::Test {};
using FloatingTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(CpuFunctions, FloatingTypes, );

TYPED_TEST(CpuFunctions, AreAccurateEverywhere) {
  using T = TypeParam;
  const Array<T> x = arguments<T>();
  for (const Function& function : functions) {
    const Array<T> y = apply(function.fn, x);
    double worst = 0;
    T worst_at = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      // As in PyTorch, sigmoid is 0 once exp(-x) overflows.
      const bool is_flushed = function.fn == Fn::sigmoid && std::isinf(std::exp(-x[i]));
      const double error = error_of(y[i], is_flushed ? 0 : function.reference(x[i]));
      if (error > worst) std::tie(worst, worst_at) = std::pair(error, x[i]);
    }
    EXPECT_LE(worst, function.allowed_ulps)
        << "function " << static_cast<int>(function.fn) << " at " << worst_at;
  }
}

TYPED_TEST(CpuFunctions, OfTwoOperandsAreAccurateToo) {
  using T = TypeParam;
  using Limits = std::numeric_limits<T>;
  const Array<T> x = arguments<T>();
  Array<T> other(x.layout);
  Array<T> y(x.layout);
  for (const Fn fn : {Fn::pow, Fn::atan2}) {
    const Formula one_node(2, {Node{.fn = fn, .operands = {0, 1}}}, {2});
    for (const T size : {T{0}, T{0.5}, T{1}, T{1.7F}, T{2}, T{3}, T{4}, T{7}, T{30}, Limits::max(),
                         Limits::infinity(), Limits::quiet_NaN()}) {
      for (int64_t i = 0; i < x.size(); ++i) other[i] = i % 4 < 2 ? size : -size;
      run({Map{}, dtype_of<T>(), &one_node}, {x, other}, {y});
      for (int64_t i = 0; i < x.size(); ++i) {
        const long double a = x[i];
        const long double exact = fn == Fn::pow ? std::pow(a, other[i]) : std::atan2(a, other[i]);
        // The reciprocal of a whole power is only as good as that power's range.
        const bool is_at_edge =
            fn == Fn::pow && size <= 4 && other[i] < 0 &&
            (std::abs(exact) < Limits::min() || std::abs(exact) > 1 / Limits::min());
        if (is_at_edge && a != 0 && std::isfinite(a)) continue;
        ASSERT_LE(error_of(y[i], exact), 3.5)
            << function_name(fn) << " of " << x[i] << " and " << other[i];
      }
    }
  }
}

TYPED_TEST(CpuFunctions, SaturateExactly) {
  using T = TypeParam;
  Array<T> x(Shape{2});
  x.memory = {-800, 25};
  EXPECT_EQ(apply(Fn::tanh, x).memory, (std::vector<T>{-1, 1}));
  EXPECT_EQ(apply(Fn::erf, x).memory, (std::vector<T>{-1, 1}));
  EXPECT_EQ(apply(Fn::exp, x)[0], 0);
}

TYPED_TEST(CpuFunctions, GiveOneElementTheSameBitsAsMany) {
  using T = TypeParam;
  const Array<T> x = arguments<T>();
  for (const Function& function : functions) {
    const Array<T> y = apply(function.fn, x);
    for (int64_t i = 0; i < x.size(); i += 37) {
      Array<T> one(Shape{});
      one[0] = x[i];
      ASSERT_TRUE(holds(apply(function.fn, one), [&](int64_t) { return y[i]; }))
          << "function " << static_cast<int>(function.fn) << " at " << x[i];
    }
  }
}

}  // namespace
}  // namespace tapewind::detail::cpu_test
