#include "io/elements.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "ops/common/common.hpp"

namespace tapewind::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class To, class From>
void decode_each(std::span<const std::byte> stored, std::byte* elements) {
  for (std::size_t i = 0; i < stored.size() / sizeof(From); ++i) {
    From element;
    std::memcpy(&element, &stored[i * sizeof(From)], sizeof(From));
    if constexpr (std::same_as<From, std::uint64_t>) {
      if (element > INT64_MAX) fail("holds the unsigned integer {}, which int64 cannot", element);
    }
    const auto converted = static_cast<To>(element);  // NOLINT(bugprone-signed-char-misuse)
    std::memcpy(elements + i * sizeof(To), &converted, sizeof(To));
  }
}

constexpr float no_number = std::numeric_limits<float>::quiet_NaN();

// A byte of sign, exponent and mantissa. The 8-bit formats differ in which bytes are not finite.
float finite_float8(std::uint8_t byte, int mantissa_bits, int bias) {
  const int exponent = (byte & 0x7F) >> mantissa_bits;
  const int unit = 1 << mantissa_bits;
  const int significand = byte % unit + (exponent > 0 ? unit : 0);
  const float size =
      std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - mantissa_bits);
  return byte < 0x80 ? size : -size;
}

float e4m3(std::uint8_t byte) {
  return (byte & 0x7F) == 0x7F ? no_number : finite_float8(byte, 3, 7);
}
float e4m3_fnuz(std::uint8_t byte) { return byte == 0x80 ? no_number : finite_float8(byte, 3, 8); }
float e5m2_fnuz(std::uint8_t byte) { return byte == 0x80 ? no_number : finite_float8(byte, 2, 16); }
float e8m0(std::uint8_t byte) { return byte == 0xFF ? no_number : std::ldexp(1.0F, byte - 127); }

float e5m2(std::uint8_t byte) {
  constexpr int infinity = 0x7C;
  if ((byte & 0x7F) > infinity) return no_number;
  const float number = finite_float8(byte, 2, 15);
  return (byte & 0x7F) == infinity ? number * std::numeric_limits<float>::infinity() : number;
}

template <float (*widen)(std::uint8_t)>
void decode_float8(std::span<const std::byte> stored, std::byte* elements) {
  std::array<float, 256> table{};
  for (std::size_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = widen(static_cast<std::uint8_t>(byte));
  }
  for (std::size_t i = 0; i < stored.size(); ++i) {
    std::memcpy(elements + i * sizeof(float), &table[std::to_integer<std::size_t>(stored[i])],
                sizeof(float));
  }
}

constexpr std::array<ElementFormat, 18> known_formats{{
    {"BOOL", "b1", "bool", 1, DType::boolean, decode_each<bool, std::uint8_t>},
    {"U8", "u1", "uint8", 1, DType::uint8, nullptr},
    {"I32", "i4", "int32", 4, DType::int32, nullptr},
    {"I64", "i8", "int64", 8, DType::int64, nullptr},
    {"BF16", "", "bfloat16", 2, DType::bfloat16, nullptr},
    {"F16", "f2", "float16", 2, DType::float16, nullptr},
    {"F32", "f4", "float32", 4, DType::float32, nullptr},
    {"F64", "f8", "float64", 8, DType::float64, nullptr},
    {"I8", "i1", "int8", 1, DType::int32, decode_each<std::int32_t, std::int8_t>},
    {"I16", "i2", "int16", 2, DType::int32, decode_each<std::int32_t, std::int16_t>},
    {"U16", "u2", "uint16", 2, DType::int32, decode_each<std::int32_t, std::uint16_t>},
    {"U32", "u4", "uint32", 4, DType::int64, decode_each<int64_t, std::uint32_t>},
    {"U64", "u8", "uint64", 8, DType::int64, decode_each<int64_t, std::uint64_t>},
    {"F8_E4M3", "", "float8_e4m3fn", 1, DType::float32, decode_float8<e4m3>},
    {"F8_E4M3FNUZ", "", "float8_e4m3fnuz", 1, DType::float32, decode_float8<e4m3_fnuz>},
    {"F8_E5M2", "", "float8_e5m2", 1, DType::float32, decode_float8<e5m2>},
    {"F8_E5M2FNUZ", "", "float8_e5m2fnuz", 1, DType::float32, decode_float8<e5m2_fnuz>},
    {"F8_E8M0", "", "float8_e8m0fnu", 1, DType::float32, decode_float8<e8m0>},
}};

}  // namespace

std::span<const ElementFormat> element_formats() { return known_formats; }

const ElementFormat& format_of(DType dtype) {
  for (const ElementFormat& format : known_formats) {
    if (format.dtype == dtype) return format;
  }
  fail("cannot hold a tensor of {}", dtype);
}

std::uint64_t stored_bytes(const Shape& shape, const ElementFormat& format) {
  return static_cast<std::uint64_t>(Layout(shape).numel) * format.bytes;
}

Tensor read_elements(SizedInput& file, const Shape& shape, const ElementFormat& format,
                     bool big_endian) {
  ValueRef value = new_value(shape, format.dtype, cpu());
  value->buffer->allocate();
  const auto count = static_cast<std::size_t>(value->numel());
  constexpr std::size_t per_chunk = std::size_t{1} << 16;
  std::vector<std::byte> scratch(format.decode ? std::min(count, per_chunk) * format.bytes : 0);

  for (std::size_t done = 0; done < count; done += per_chunk) {
    std::byte* elements = value->data() + done * size_of(format.dtype);
    const std::span stored(format.decode ? scratch.data() : elements,
                           std::min(count - done, per_chunk) * format.bytes);
    file.read(stored);
    for (std::size_t at = 0; big_endian && at < stored.size(); at += format.bytes) {
      std::reverse(&stored[at], &stored[at] + format.bytes);
    }
    if (format.decode) format.decode(stored, elements);
  }
  return make_tensor(std::move(value));
}

void write_elements(AtomicFile& file, const Tensor& tensor) {
  const ValueRef on_host = downloaded(value_of("save", tensor));
  file.write({reinterpret_cast<const char*>(on_host->data()),
              stored_bytes(on_host->shape(), format_of(on_host->dtype))});
}

std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof(number)));
  return number;
}

std::string to_little_endian(std::uint64_t number, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&number), std::min(bytes, sizeof(number))};
}

}  // namespace tapewind::detail
