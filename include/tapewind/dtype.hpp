#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace tapewind {

using std::int64_t;

/// The type of a tensor's elements. The two 16-bit types are computed in float32, and rounded when
/// stored.
enum class DType : std::uint8_t {
  boolean,
  uint8,
  int32,
  int64,
  bfloat16,
  float16,
  float32,
  float64
};

constexpr bool is_floating(DType dtype) { return dtype >= DType::bfloat16; }

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::uint8:
      return 1;
    case DType::bfloat16:
    case DType::float16:
      return 2;
    case DType::int32:
    case DType::float32:
      return 4;
    default:
      return 8;
  }
}

/// The element type that holds values of the C++ type `T`.
template <class T>
requires std::is_arithmetic_v<T>
constexpr DType dtype_of() {
  if constexpr (std::same_as<std::remove_cv_t<T>, bool>) {
    return DType::boolean;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == sizeof(float) ? DType::float32 : DType::float64;
  } else if constexpr (std::is_unsigned_v<T>) {
    return sizeof(T) == 1 ? DType::uint8 : DType::int64;
  } else {
    return sizeof(T) <= sizeof(std::int32_t) ? DType::int32 : DType::int64;
  }
}

/// As "float32".
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A plain number beside a tensor, as in `x * 2`. It remembers whether it was written as an
/// integer, because an integer tensor times 2 stays integer and times 2.0 does not.
class Number {
 public:
  constexpr Number() = default;
  template <std::integral T>
  constexpr Number(T value)
      : real_(static_cast<double>(value)), integer_(static_cast<int64_t>(value)) {}
  template <std::convertible_to<double> T>
  requires(!std::integral<T>) constexpr Number(T value)
      : real_(static_cast<double>(value)), is_integer_(false) {}

  constexpr bool is_integer() const { return is_integer_; }
  constexpr double real() const { return real_; }
  /// The exact value, if `is_integer()`.
  constexpr int64_t integer() const { return integer_; }

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  bool is_integer_ = true;
};

}  // namespace tapewind
