// Scalar functions on vectors. Eigen's exp, tanh and log are not used: version 3.4 never takes exp
// down to 0, and its tanh is several units in the last place off, as is version 5's log.
#pragma once

// These functions are long chains of dependent steps. Processors overlap several chains well only
// if their instructions alternate, which GCC on x86 arranges only when asked.
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/kernels/vector.hpp"
#include "core/platform/libm.hpp"

namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL {

template <class V>
inline constexpr bool is_single = std::is_same_v<Element<V>, float>;
template <class V>
inline constexpr bool is_integer = std::is_integral_v<Element<V>>;
template <class V>
inline constexpr int fraction_bits = std::numeric_limits<Element<V>>::digits - 1;
template <class V>
inline constexpr int exponent_bias = std::numeric_limits<Element<V>>::max_exponent - 1;

template <class V>
V constant(double value) {
  return splat(static_cast<Element<V>>(value));
}

// Integers as unsigned ones, whose arithmetic wraps; floating point as it is.
template <class V>
auto wrapping(V x) {
  return std::bit_cast<std::conditional_t<is_integer<V>, Bits<V>, V>>(x);
}

template <class V>
V add(V a, V b) {
  return std::bit_cast<V>(wrapping(a) + wrapping(b));
}
template <class V>
V subtract(V a, V b) {
  return std::bit_cast<V>(wrapping(a) - wrapping(b));
}
template <class V>
V multiply(V a, V b) {
  return std::bit_cast<V>(wrapping(a) * wrapping(b));
}
template <class V>
V negate(V x) {
  return std::bit_cast<V>(-wrapping(x));
}

template <class V>
V abs(V x) {
  if constexpr (is_integer<V>) {
    return x < 0 ? negate(x) : x;
  } else {
    return std::bit_cast<V>(eigen::pabs(packet(x)));
  }
}

// NaN if either is.
template <class V>
V maximum(V a, V b) {
  return a == a ? larger(a, b) : a;  // NOLINT(misc-redundant-expression)
}
template <class V>
V minimum(V a, V b) {
  return a == a ? smaller(a, b) : a;  // NOLINT(misc-redundant-expression)
}

template <class V, class Function>
V lane_by_lane(V a, V b, Function function) {
  for (int lane = 0; lane < lanes<Element<V>>; ++lane) a[lane] = function(a[lane], b[lane]);
  return a;
}

// `usual`, but function(a, b) in the lanes where the mask is set, which are expected to be few.
template <class V, class Mask, class Function>
V with_exceptions(V usual, Mask is_exception, V a, V b, Function function) {
  for (auto bits = nonzero_lanes(is_exception ? V{} + 1 : V{}); bits != 0; bits &= bits - 1) {
    const int lane = __builtin_ctzll(bits);
    usual[lane] = function(a[lane], b[lane]);
  }
  return usual;
}

// Coefficients run from the highest power down.
template <class V, std::size_t count>
V polynomial(V x, const std::array<double, count>& coefficients) {
  V sum = constant<V>(coefficients[0]);
  unroll<count - 1>([&](int i) { sum = multiply_add(sum, x, constant<V>(coefficients[i + 1])); });
  return sum;
}

// log(2) in two parts, the first so short that its product with an exponent is exact.
inline constexpr double log2_head = 0.693145751953125;
inline constexpr double log2_tail = 1.42860682030941723212e-6;

// exp(x) as 2^n (1 + excess), where n is the integer nearest to x / log(2).
template <class V>
struct Exponential {
  explicit Exponential(V x) {
    // Adding this rounds to an integer, and leaves that plus the bias in the lowest bits.
    const V shifter = constant<V>((is_single<V> ? 0x1.8p23 : 0x1.8p52) + exponent_bias<V>);
    const V shifted = multiply_add(x, constant<V>(1.4426950408889634), shifter);
    const V n = shifted - shifter;
    biased_n = std::bit_cast<Bits<V>>(shifted);
    V r = multiply_add(n, constant<V>(-log2_head), x);
    r = multiply_add(n, constant<V>(-log2_tail), r);
    excess = multiply_add(r * r, polynomial(r, series), r);
  }

  // For n up to the largest exponent. It is 0 for n one below the smallest.
  V power_of_two() const { return std::bit_cast<V>(biased_n << fraction_bits<V>); }

  // (exp(r) - 1 - r) / r^2: a minimax fit for float, and Taylor's series for double.
  static constexpr auto series = [] {
    if constexpr (is_single<V>) {
      return std::array{0.00138825097, 0.00836658012, 0.0416672006, 0.166665435, 0.49999997};
    } else {
      std::array<double, 12> terms{};
      double factorial = 1;
      for (std::size_t i = 0; i < terms.size(); ++i) {
        factorial *= static_cast<double>(i + 2);
        terms[terms.size() - 1 - i] = 1 / factorial;
      }
      return terms;
    }
  }();

  Bits<V> biased_n;
  V excess;
};

// For x <= 0, or NaN. Results too small to be normal numbers may be 0.
template <class V>
V exp_of_negative(V x) {
  const Exponential<V> parts(larger(constant<V>(is_single<V> ? -88 : -709), x));
  return multiply_add(parts.power_of_two(), parts.excess, parts.power_of_two());
}

template <class V>
V exp(V x) {
  const V limit = constant<V>(is_single<V> ? 105 : 746);
  const Exponential<V> parts(smaller(limit, larger(-limit, x)));
  // 2^n in two factors, since near the ends of the range it is no normal number itself.
  const Bits<V> both = parts.biased_n + exponent_bias<V>;
  const V first = std::bit_cast<V>(both >> 1 << fraction_bits<V>);
  const V second = std::bit_cast<V>((both - (both >> 1)) << fraction_bits<V>);
  return multiply_add(first, parts.excess, first) * second;
}

template <class V>
V with_sign_of(V x, V magnitude) {
  const auto sign = std::bit_cast<Bits<V>>(x) & std::bit_cast<Bits<V>>(constant<V>(-0.0));
  return std::bit_cast<V>(std::bit_cast<Bits<V>>(magnitude) | sign);
}

inline Vector<float> as_bfloat16(Vector<float> x) {
  const auto word = std::bit_cast<Bits<Vector<float>>>(x);
  const auto rounded = (word + 0x7FFFU + (word >> 16 & 1)) & 0xFFFF0000U;
  return x != x ? x : std::bit_cast<Vector<float>>(rounded);  // NOLINT(misc-redundant-*): NaN
}

// Adding a power of two whose floats are spaced as the wanted results are does the rounding.
inline Vector<float> as_float16(Vector<float> x) {
  using V = Vector<float>;
  const V size = abs(x);
  const V binade = std::bit_cast<V>(std::bit_cast<Bits<V>>(x) & 0x7F800000U);
  const V shift = larger(binade, constant<V>(0x1p-14)) * 0x1p13F;
  const V infinite = constant<V>(std::numeric_limits<double>::infinity());
  return with_sign_of(x, size >= 65520 ? infinite : size + shift - shift);
}

// e / (e + 2) with e = exp(2 |x|) - 1, which keeps its precision near 0.
template <class V>
V tanh(V x) {
  const Exponential<V> parts(smaller(constant<V>(40), abs(x + x)));
  const V e = multiply_add(parts.power_of_two(), parts.excess, parts.power_of_two() - 1);
  return with_sign_of(x, e / (e + 2));
}

template <class V>
V sigmoid(V x) {
  return 1 / (1 + exp(-x));
}

// With x = 2^n (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s), whose series is short.
template <class V>
V log(V x) {
  using Limits = std::numeric_limits<Element<V>>;
  const auto bits_of = [](double value) { return std::bit_cast<Bits<V>>(constant<V>(value)); };
  const auto subnormal = x < Limits::min();
  // Measured from the root of 1/2, the exponent leaves 1 + f within a factor of root 2 of 1.
  const Bits<V> lowest = bits_of(0.7071067811865476);
  const Bits<V> bits = std::bit_cast<Bits<V>>(subnormal ? x * constant<V>(0x1p64) : x);
  const Bits<V> biased_n = (bits + (bits_of(1) - lowest)) >> fraction_bits<V>;
  const V f = std::bit_cast<V>(bits + bits_of(1) - (biased_n << fraction_bits<V>)) - 1;
  constexpr double whole = is_single<V> ? 0x1p23 : 0x1p52;  // Its lowest bit is worth 1.
  const V n = std::bit_cast<V>(biased_n | bits_of(whole)) - constant<V>(whole + exponent_bias<V>) -
              (subnormal ? constant<V>(64) : V{});

  constexpr auto series = [] {
    std::array<double, is_single<V> ? 4 : 10> terms{};
    for (std::size_t i = 0; i < terms.size(); ++i) {
      terms[i] = 2 / static_cast<double>(2 * (terms.size() - i) + 1);
    }
    return terms;
  }();
  const V s = f / (2 + f);
  // 2 s is f - f s, which keeps the largest term exact.
  const V shortfall = s * multiply_add(-(s * s), polynomial(s * s, series), f);
  const V rest = f - multiply_add(n, constant<V>(-log2_tail), shortfall);
  const V result = multiply_add(n, constant<V>(log2_head), rest);
  const V at_or_below_zero = x == 0 ? splat(-Limits::infinity()) : splat(Limits::quiet_NaN());
  return x > 0 ? (x < Limits::infinity() ? result : x) : at_or_below_zero;
}

// The quotient undoes the rounding of 1 + x.
template <class V>
V log1p(V x) {
  const V sum = 1 + x;
  const V correction = sum == x ? constant<V>(1) : x / (sum - 1);
  return sum == 1 ? x : log(sum) * correction;
}

template <class V>
V expm1(V x) {
  const V limit = constant<V>(40);
  const Exponential<V> parts(smaller(limit, larger(-limit, x)));
  const V near = multiply_add(parts.power_of_two(), parts.excess, parts.power_of_two() - 1);
  return with_sign_of(x, x > limit ? exp(x) : near);
}

template <class V>
V round(V x) {
  const V whole =
      constant<V>(is_single<V> ? 0x1p23 : 0x1p52);  // From here on there is no fraction.
  return abs(x) < whole ? with_sign_of(x, abs(x) + whole - whole) : x;
}

template <class V>
V floor(V x) {
  const V nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <class V>
auto has_sign_bit(V x) {
  return with_sign_of(x, constant<V>(1)) < 0;
}

// By symmetry, from an angle within pi / 8 of an axis or a diagonal, where Taylor's series is
// short.
template <class V>
V atan2(V y, V x) {
  constexpr auto series = [] {
    std::array<double, is_single<V> ? 8 : 20> terms{};
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const std::size_t n = terms.size() - i;
      terms[i] = (n % 2 == 0 ? 1 : -1) / static_cast<double>(2 * n + 1);
    }
    return terms;
  }();
  const V eighth = constant<V>(std::numbers::pi / 4);
  const V shorter = minimum(abs(x), abs(y));
  const V longer = maximum(abs(x), abs(y));
  const auto is_steep = shorter > longer * constant<V>(std::numbers::sqrt2 - 1);
  const V t = (is_steep ? shorter - longer : shorter) /
              (is_steep ? shorter + longer : (longer == 0 ? constant<V>(1) : longer));
  V angle = multiply_add(t * (t * t), polynomial(t * t, series), t) + (is_steep ? eighth : V{});
  angle = abs(y) > abs(x) ? 2 * eighth - angle : angle;
  angle = has_sign_bit(x) ? 4 * eighth - angle : angle;
  return with_exceptions(with_sign_of(y, angle),
                         longer > std::numeric_limits<Element<V>>::max() / 2, y, x,
                         [](double a, double b) { return std::atan2(a, b); });
}

// sin(x + quarters pi / 2) in double precision, by Taylor's series within pi / 4 of an axis.
template <class V, class Exact>
V turned_sine(V x, std::uint64_t quarters, Exact exact) {
  // Of sin(r) / r - 1 if `first` is 3, and of cos(r) - 1 if it is 2, over r^2.
  constexpr auto series = [](int first) {
    std::array<double, 8> terms{};
    double term = first == 3 ? -1.0 / 6 : -0.5;
    for (int i = 7, power = first; i >= 0; --i, power += 2) {
      terms[i] = term;
      term /= -(power + 1) * (power + 2);
    }
    return terms;
  };
  constexpr auto of_sine = series(3);
  constexpr auto of_cosine = series(2);
  const V shifter = constant<V>(0x1.8p52);
  const V shifted = multiply_add(x, constant<V>(2 / std::numbers::pi), shifter);
  const V n = shifted - shifter;
  // pi / 2 in parts, so short that their products with n are exact.
  V r = x - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34;
  r -= n * 0x1.3198a2ep-69 + n * 0x1.b839a252049c1p-104;
  const V square = r * r;
  const V sine = r == 0 ? x : multiply_add(r * square, polynomial(square, of_sine), r);
  const V cosine = multiply_add(square, polynomial(square, of_cosine), constant<V>(1));
  const Bits<V> quadrant = std::bit_cast<Bits<V>>(shifted) + quarters;
  const V size = (quadrant & 1U) != 0 ? cosine : sine;
  return with_exceptions((quadrant & 2U) != 0 ? -size : size, abs(x) > 1e6, x, x, exact);
}

template <class V>
V sqrt(V x) {
  return std::bit_cast<V>(eigen::psqrt(packet(x)));
}

template <class V>
V sin(V x) {
  if constexpr (is_single<V>) {
    return std::bit_cast<V>(eigen::psin(packet(x)));
  } else {
    return turned_sine(x, 0, [](double angle, double) { return platform::sin(angle); });
  }
}

template <class V>
V cos(V x) {
  if constexpr (is_single<V>) {
    return std::bit_cast<V>(eigen::pcos(packet(x)));
  } else {
    return turned_sine(x, 1, [](double angle, double) { return platform::cos(angle); });
  }
}

template <class V>
V erf(V x) {
  if constexpr (is_single<V>) {
    // Minimax fits: of erf(x) / x - 1 in x^2 up to 1, and of log(1 - erf(x)) in x - 1 from there
    // to 4.
    constexpr std::array inner{7.85386146e-05, -0.000801019371, 0.00518832775, -0.0268538129,
                               0.112835854,    -0.37612626,     0.128379166};
    constexpr std::array outer{-1.80487914e-05, 0.000268137199, -0.00196583732, 0.0100007635,
                               -0.0415420681,   -0.843111455,   -2.63896728,    -1.84960556};
    const V size = smaller(constant<V>(4), abs(x));
    const V near_zero = multiply_add(size, polynomial(size * size, inner), size);
    const V further_out = 1 - exp_of_negative(polynomial(size - 1, outer));
    return with_sign_of(x, size < 1 ? near_zero : further_out);
  } else {
    return lane_by_lane(x, x, [](double value, double) { return std::erf(value); });
  }
}

inline int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto factor = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) result *= factor;
    factor *= factor;
  }
  return static_cast<int64_t>(result);
}

inline std::array<Vector<double>, 2> as_doubles(Vector<float> x) {
  using Doubles [[gnu::vector_size(2 * vector_bytes)]] = double;
  const Doubles wide = __builtin_convertvector(x, Doubles);
  std::array<Vector<double>, 2> halves;
  std::memcpy(halves.data(), &wide, sizeof wide);
  return halves;
}

// `function` of float vectors, worked out in double precision.
template <class Function, class... Floats>
Vector<float> through_doubles(Function function, Floats... operands) {
  using HalfVector [[gnu::vector_size(vector_bytes / 2)]] = float;
  std::array<HalfVector, 2> halves;
  unroll<2>([&](int i) {
    halves[i] = __builtin_convertvector(function(as_doubles(operands)[i]...), HalfVector);
  });
  return std::bit_cast<Vector<float>>(halves);
}

template <class V>
V pow(V base, V exponent) {
  if constexpr (is_integer<V>) {
    return lane_by_lane(base, exponent, integer_power);
  } else {
    // Roots and small whole powers are the usual ones, and need no logarithm.
    const V size = abs(exponent);
    const V square = base * base;
    V result = size >= 3 ? square * (size == 3 ? base : square) : (size == 2 ? square : base);
    const auto is_root = (size == 0.5F) & (base > 0);
    if (nonzero_lanes(is_root ? size : V{}) != 0) result = is_root ? sqrt(base) : result;
    if (nonzero_lanes(exponent < 0 ? size : V{}) != 0) result = exponent < 0 ? 1 / result : result;
    result = size == 0 ? constant<V>(1) : result;
    const auto is_whole = round(size) == size;
    auto is_known = is_root | (is_whole & (size <= 4));
    if (nonzero_lanes(is_known ? V{} : V{} + 1) == 0) return result;

    if constexpr (is_single<V>) {
      // Double precision hides the rounding of the logarithm.
      const V magnitude =
          through_doubles([](auto a, auto b) { return exp(b * log(a)); }, abs(base), exponent);
      const auto is_odd = is_whole & (round(size / 2) != size / 2);
      result = is_known ? result : (is_odd ? with_sign_of(base, magnitude) : magnitude);
      is_known |= (size < 0x1p100F) & (is_whole | (base >= 0));
    }
    return with_exceptions(result, ~is_known, base, exponent,
                           [](auto a, auto b) { return platform::pow(a, b); });
  }
}

}  // namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL
