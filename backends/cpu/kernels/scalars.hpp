// The 16-bit floating-point types, as storage, and conversions between all element types. Narrowing
// rounds to the nearest, ties to even.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tapewind/dtype.hpp"

namespace tapewind::detail::cpu_backend {

// The upper half of a float.
struct BFloat16 {
  static BFloat16 nearest(float x) {
    const auto word = std::bit_cast<std::uint32_t>(x);
    const std::uint32_t rounded = (word + 0x7FFFU + (word >> 16U & 1U)) >> 16U;
    return {static_cast<std::uint16_t>(x != x ? 0x7FC0U : rounded)};
  }
  float widened() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

  std::uint16_t bits;
};

// IEEE 754's binary16.
struct Float16 {
  static Float16 nearest(float x) {
    const auto word = std::bit_cast<std::uint32_t>(x);
    const std::uint32_t size_word = word & ~float_sign;
    const auto size = std::bit_cast<float>(size_word);
    const std::uint32_t normal =
        (size_word - bias_gap + 0xFFFU + (word >> dropped & 1U)) >> dropped;
    // Floats just above a half are as far apart as subnormals are, so the addition rounds.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(size + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
    const std::uint32_t finite = size < 0x1p-14F ? subnormal : normal;
    const std::uint32_t other = x != x ? exponent | 0x200U : exponent;
    return {
        static_cast<std::uint16_t>((word & float_sign) >> 16U | (size < 65520 ? finite : other))};
  }
  float widened() const {
    const std::uint32_t size = bits & 0x7FFFU;
    const std::uint32_t normal = (size << dropped) + (size >= exponent ? 2 : 1) * bias_gap;
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(size) * 0x1p-24F);
    return std::bit_cast<float>((bits & 0x8000U) << 16U | (size < 0x400U ? subnormal : normal));
  }

  std::uint16_t bits;

 private:
  static constexpr std::uint32_t exponent = 0x7C00U;
  static constexpr std::uint32_t dropped = 13;  // Of a float's fraction bits.
  static constexpr std::uint32_t bias_gap = (127U - 15U) << 23U;
  static constexpr std::uint32_t float_sign = 1U << 31U;
};

template <class T>
concept Half = std::same_as<T, BFloat16> || std::same_as<T, Float16>;

template <class T>
inline constexpr DType dtype_for = dtype_of<T>();
template <>
inline constexpr DType dtype_for<BFloat16> = DType::bfloat16;
template <>
inline constexpr DType dtype_for<Float16> = DType::float16;

// Narrowing an integer wraps. A real number that no integer holds, which C++ leaves undefined,
// gives the lowest one, as it does in PyTorch on x86; uint8 is reached through int64.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (Half<From>) {
    return convert<To>(value.widened());
  } else if constexpr (Half<To>) {
    return To::nearest(static_cast<float>(value));
  } else if constexpr (!std::is_floating_point_v<From> || std::is_floating_point_v<To> ||
                       std::is_same_v<To, bool>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_unsigned_v<To>) {
    return static_cast<To>(convert<std::int64_t>(value));
  } else {
    constexpr To lowest = std::numeric_limits<To>::lowest();
    constexpr auto bound = -static_cast<From>(lowest);
    return value >= -bound && value < bound ? static_cast<To>(value) : lowest;
  }
}

}  // namespace tapewind::detail::cpu_backend
