// Scalar functions on vectors that are too long or too rare to be copied into every loop.
#pragma once

#include "backends/cpu/kernels/math.hpp"
#include "core/instructions/polygamma.hpp"

namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL {

// Stirling's series, 8 further on if x is small. Near the roots it is only good enough for floats.
inline Vector<double> stirling(Vector<double> x) {
  using V = Vector<double>;
  constexpr std::array series{1.0 / 156,  -691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                              1.0 / 1260, -1.0 / 360,      1.0 / 12};
  constexpr double log_of_root_two_pi = 0.91893853320467274;
  const V outer = x * (x + 7);
  const V skipped = x < 8 ? outer * (outer + 6) * (outer + 10) * (outer + 12) : constant<V>(1);
  const V far = x < 8 ? x + 8 : x;
  const V r = 1 / far;
  return (far - 0.5) * log(far) - far - log(skipped) + log_of_root_two_pi +
         r * polynomial(r * r, series);
}

template <class V>
[[gnu::noinline, gnu::flatten]] V lgamma(V x) {
  const auto exact = [](double value, double) {
#if defined(_WIN32)  // MinGW's cancels near the roots.
    return static_cast<double>(::lgammal(value));
#else
    int sign = 0;
#if defined(__linux__) && !defined(__GLIBC__)  // musl's cancels near the negative roots.
    if (value < 0) return static_cast<double>(::lgammal_r(value, &sign));
#endif
    return ::lgamma_r(value, &sign);  // Here std::lgamma writes to a global.
#endif
  };
  if constexpr (is_single<V>) {
    const V usual = through_doubles([](Vector<double> wide) { return stirling(wide); }, x);
    const auto is_root = (x == 1) | (x == 2);
    return with_exceptions(is_root ? V{} : usual, (x < 0) | (x > std::numeric_limits<float>::max()),
                           x, x, exact);
  } else {
    return lane_by_lane(x, x, exact);
  }
}

template <class V>
[[gnu::noinline, gnu::flatten]] V polygamma(V order, V x) {
  return lane_by_lane(order, x, [](auto n, auto at) {
    // Nearly always it is digamma, whose loops vanish when the order is known.
    return n == 0 ? special::polygamma(0, at) : special::polygamma(static_cast<int>(n), at);
  });
}

// With the sign of a.
template <class V>
V truncated_remainder(V a, V b) {
  if constexpr (is_integer<V>) {
    return lane_by_lane(a, b, [](int64_t x, int64_t y) { return y == 0 || y == -1 ? 0 : x % y; });
  } else {
    const auto exact = [](double x, double y) { return std::fmod(x, y); };
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    // This is exact while the quotient has a fraction, but that may have been rounded up.
    const V quotient = abs(a) / abs(b);
    const V rest = multiply_add(-floor(quotient), abs(b), abs(a));
    const auto is_exact = (quotient < constant<V>(is_single<V> ? 0x1p23 : 0x1p52)) &
                          (abs(b) <= std::numeric_limits<Element<V>>::max());
    return with_exceptions(with_sign_of(a, rest < 0 ? rest + abs(b) : rest), ~is_exact, a, b,
                           exact);
#else
    return lane_by_lane(a, b, exact);
#endif
  }
}

template <class V>
[[gnu::noinline, gnu::flatten]] V remainder(V a, V b) {
  const V rest = truncated_remainder(a, b);
  return (b < 0 ? rest > 0 : rest < 0) ? add(rest, b) : rest;
}

}  // namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL
