// One unit of work, as a backend sees it: raw addresses and layouts, with no owners and no tape.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "core/instructions/formula.hpp"
#include "core/instructions/layout.hpp"
#include "core/instructions/operation.hpp"
#include "tapewind/dtype.hpp"

namespace tapewind::detail {

// An array, a number, or nothing.
struct Operand {
  enum class Kind : std::uint8_t { absent, number, array };

  static Operand array(const void* first, const Layout& layout, DType dtype) {
    return {Kind::array, dtype, true, &layout, std::bit_cast<std::uint64_t>(first)};
  }
  static Operand number(Number value) {
    return value.is_integer() ? Operand{Kind::number, DType::int64, true, nullptr,
                                        std::bit_cast<std::uint64_t>(value.integer())}
                              : Operand{Kind::number, DType::float64, true, nullptr,
                                        std::bit_cast<std::uint64_t>(value.real())};
  }

  bool is_array() const { return kind == Kind::array; }
  bool is_number() const { return kind == Kind::number; }
  bool is_absent() const { return kind == Kind::absent; }
  const Shape& shape() const { return layout->shape; }

  // The first element of an array; null if absent.
  template <class T = void>
  T* data() const {
    return std::bit_cast<T*>(word);
  }
  // A number's value. An instruction that computes in int64 is only given integers.
  template <class T>
  T as() const {
    return dtype == DType::int64 ? static_cast<T>(std::bit_cast<int64_t>(word))
                                 : static_cast<T>(std::bit_cast<double>(word));
  }

  Kind kind = Kind::absent;
  DType dtype = DType::float32;  // A number is int64 or float64.
  // If not, it may be aligned at one launch of a Schedule and not at the next.
  bool keeps_alignment = true;
  const Layout* layout = nullptr;
  std::uint64_t word = 0;  // The address, or the number's bits: all that varies between launches.
};

// What an instruction does, apart from what it does it to.
struct Action {
  Operation operation;
  DType compute = DType::float32;    // float32, float64 or int64
  const Formula* formula = nullptr;  // Of a Map or MapReduce, or an epilogue.
  // Most are maps, which have nothing more to compare.
  bool operator==(const Action& other) const {
    return formula == other.formula && compute == other.compute &&
           operation.index() == other.operation.index() &&
           (std::holds_alternative<Map>(operation) || operation == other.operation);
  }
};

struct Instruction : Action {
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
};

constexpr bool is_half(DType dtype) { return dtype == DType::bfloat16 || dtype == DType::float16; }

// The type in which elements of `dtype` are computed.
constexpr DType compute_type(DType dtype) {
  if (!is_floating(dtype)) return DType::int64;
  return dtype == DType::float64 ? DType::float64 : DType::float32;
}

}  // namespace tapewind::detail
