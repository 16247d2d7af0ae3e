// The derivatives of lgamma, for both backends. GPU kernels compile this file with no other
// headers.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace tapewind::detail::special {

#ifndef __CUDACC_RTC__
using std::ceil, std::floor, std::log;
#endif

// Hurwitz's sum of (x + k)^-(order + 1) over all k from 0, for an x that is not negative. At order
// 0, where that diverges, it is -digamma(x).
template <class T>
T zeta(int order, T x) {
  const auto power = [order](T base) {
    T result = 1;
    for (int i = 0; i < order; ++i) result *= base;
    return result;
  };
  T first_terms = 0;
  for (const T far = (sizeof(T) == 4 ? 4 : 10) + order; x < far; x += 1)
    first_terms += power(1 / x) * (1 / x);

  // The rest by Euler and Maclaurin, with the Bernoulli numbers B(2j) over (2j)!.
  constexpr double bernoulli[] = {1.0 / 12,         -1.0 / 720,     1.0 / 30240,
                                  -1.0 / 1209600,   1.0 / 47900160, -691.0 / 1307674368000,
                                  1.0 / 74724249600};
  const T r = 1 / x;
  T series = 0;
  for (int j = 6; j >= 0; --j) {
    const T rise = order + 2 * j + 2;
    series = static_cast<T>(bernoulli[j]) + series * (rise * (rise + 1) * (r * r));
  }
  const T integral = order == 0 ? -log(x) : power(r) / order;
  return first_terms + (integral + power(r) * r * (T{0.5} + (order + 1) * r * series));
}

template <class T>
T polygamma(int order, T x) {
  const T mirror = order % 2 == 0 ? -1 : 1;
  T factor = mirror;
  for (int i = 2; i <= order; ++i) factor *= i;
  if (!(x < 0)) return factor * zeta(order, x);
  // The sum over every whole k has period 1. Those below 0 are taken out of it.
  return factor *
         (zeta(order, x - floor(x)) + mirror * (zeta(order, ceil(x) - x) - zeta(order, 1 - x)));
}

}  // namespace tapewind::detail::special
