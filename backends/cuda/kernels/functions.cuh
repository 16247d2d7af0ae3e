// The scalar functions of core/instructions/formula.hpp, under their names there.
#pragma once

#include "core/instructions/polygamma.hpp"
#include "halves.cuh"

// As on the CPU: a real number that no integer holds gives the lowest one.
template <class To, class From>
KERNEL To convert(From x) {
  if constexpr (!is_floating<From> || is_floating<To> || is_half<To> || is_same<To, bool>) {
    return static_cast<To>(x);
  } else if constexpr (is_same<To, unsigned char>) {
    return static_cast<To>(convert<Size>(x));
  } else {
    constexpr Word bound = Word{1} << (8 * sizeof(To) - 1);
    return fabs(x) < static_cast<From>(bound) ? static_cast<To>(x) : static_cast<To>(bound);
  }
}

template <class To, class From, int Width>
KERNEL Pack<To, Width> convert_pack(const Pack<From, Width>& pack) {
  Pack<To, Width> converted;
#pragma unroll
  for (int i = 0; i < Width; ++i) converted[i] = convert<To>(pack[i]);
  return converted;
}

// A sum that underflows may be -0, until the next product with padding: this hides whether one
// came.
template <class T>
KERNEL T without_negative_zero(T sum) {
  return sum + T{0};
}

namespace fn {

// Integer arithmetic wraps.
KERNEL Size negate(Size x) { return -static_cast<Word>(x); }
KERNEL Size add(Size a, Size b) { return static_cast<Word>(a) + b; }
KERNEL Size subtract(Size a, Size b) { return static_cast<Word>(a) - b; }
KERNEL Size multiply(Size a, Size b) { return static_cast<Word>(a) * b; }
KERNEL Size abs(Size x) { return x < 0 ? negate(x) : x; }

KERNEL Size pow(Size base, Size exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Size result = 1;
  for (Word bits = exponent; bits != 0; bits >>= 1) {
    if (bits & 1) result = multiply(result, base);
    base = multiply(base, base);
  }
  return result;
}

// Roots and small whole powers are the usual ones, and need no logarithm.
template <class T>
KERNEL T pow(T base, T exponent) {
  const T size = fabs(exponent);
  T result = base * base;
  if (size == T{0.5} && base > 0) {
    result = ::sqrt(base);
  } else if (size == 1 || size == 3 || size == 4) {
    result = size == 1 ? base : result * (size == 3 ? base : result);
  } else if (size != 2) {
    return ::pow(base, exponent);
  }
  return exponent < 0 ? 1 / result : result;
}

template <class T>
KERNEL T remainder(T a, T b) {
  T rest = 0;
  if constexpr (is_floating<T>) {
    rest = ::fmod(a, b);
  } else if (b != 0 && b != -1) {
    rest = a % b;
  }
  return (b < 0 ? rest > 0 : rest < 0) ? rest + b : rest;
}

KERNEL float as_bfloat16(float x) { return BFloat16(x); }
KERNEL float as_float16(float x) { return Float16(x); }

#define FORMULA_FUNCTION(name, parameters, result) \
  template <class T>                               \
  KERNEL T name parameters {                       \
    return result;                                 \
  }

FORMULA_FUNCTION(negate, (T x), -x)
FORMULA_FUNCTION(abs, (T x), ::fabs(x))
FORMULA_FUNCTION(sign, (T x), (x > 0) - (x < 0))
FORMULA_FUNCTION(relu, (T x), x < 0 ? 0 : x)
FORMULA_FUNCTION(exp, (T x), ::exp(x))
FORMULA_FUNCTION(log, (T x), ::log(x))
FORMULA_FUNCTION(sqrt, (T x), ::sqrt(x))
FORMULA_FUNCTION(sin, (T x), ::sin(x))
FORMULA_FUNCTION(cos, (T x), ::cos(x))
FORMULA_FUNCTION(tanh, (T x), ::tanh(x))
FORMULA_FUNCTION(sigmoid, (T x), 1 / (1 + ::exp(-x)))
FORMULA_FUNCTION(erf, (T x), ::erf(x))
FORMULA_FUNCTION(log1p, (T x), ::log1p(x))
FORMULA_FUNCTION(expm1, (T x), ::expm1(x))
FORMULA_FUNCTION(lgamma, (T x), ::lgamma(x))
FORMULA_FUNCTION(floor, (T x), ::floor(x))
FORMULA_FUNCTION(round, (T x), ::rint(x))
FORMULA_FUNCTION(add, (T a, T b), a + b)
FORMULA_FUNCTION(subtract, (T a, T b), a - b)
FORMULA_FUNCTION(multiply, (T a, T b), (a * b))
FORMULA_FUNCTION(divide, (T a, T b), a / b)
FORMULA_FUNCTION(polygamma, (T order, T x), special::polygamma(static_cast<int>(order), x))
FORMULA_FUNCTION(atan2, (T a, T b), ::atan2(a, b))
FORMULA_FUNCTION(maximum, (T a, T b), a > b || a != a ? a : b)
FORMULA_FUNCTION(minimum, (T a, T b), a < b || a != a ? a : b)
FORMULA_FUNCTION(less, (T a, T b), a < b)
FORMULA_FUNCTION(less_equal, (T a, T b), a <= b)
FORMULA_FUNCTION(equal, (T a, T b), a == b)
FORMULA_FUNCTION(not_equal, (T a, T b), a != b)
FORMULA_FUNCTION(commit, (T fresh, T old, bool faulted), faulted ? old : fresh)
FORMULA_FUNCTION(where, (T condition, T a, T b), condition != 0 ? a : b)

#undef FORMULA_FUNCTION

}  // namespace fn
