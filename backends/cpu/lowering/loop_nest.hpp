// A formula's operands, seen as stacks of planes of one size.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "backends/cpu/kernels/table.hpp"
#include "core/instructions/instruction.hpp"
#include "core/support/pool.hpp"

namespace tapewind::detail::cpu_backend {

// One operand within one plane.
struct Stream {
  Plane from(int64_t row, int64_t column) const {
    const int64_t offset = row * plane.row_stride + column * plane.column_stride;
    return {static_cast<std::byte*>(plane.data) + offset * element_bytes, plane.row_stride,
            plane.column_stride};
  }

  Plane plane;
  DType dtype;
  std::uint8_t element_bytes;
  bool is_uniform;  // It has one value, in every plane.
};

inline constexpr std::size_t max_streams = Formula::max_inputs + Formula::max_results;

// A formula's inputs, then its outputs.
using Streams = std::array<Stream, max_streams>;

// Where a number, or an array's first element, lies.
inline const void* address_of(const Operand& operand) {
  return operand.is_array() ? operand.data() : &operand.word;
}

class LoopNest {
 public:
  // For a Map: axes are merged, to make rows as long as they can be.
  static LoopNest merged(std::span<const Operand> inputs, std::span<const Operand> outputs) {
    return {std::nullopt, inputs, outputs};
  }
  // For an epilogue: the planes are the last two axes, and stream 0 is the caller's to point at
  // each block of results.
  static LoopNest for_epilogue(DType result, std::span<const Operand> inputs,
                               std::span<const Operand> outputs) {
    return {result, inputs, outputs};
  }

  int64_t planes() const { return planes_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

  // Those of the first plane.
  const Streams& streams() const { return streams_; }
  // The operands' streams as they are at one element.
  void locate(int64_t plane, int64_t row, int64_t column, Streams& streams) const;

 private:
  LoopNest(std::optional<DType> result, std::span<const Operand> inputs,
           std::span<const Operand> outputs);
  void stack(std::span<const Layout* const> layouts, Shape shape, bool merges);

  Streams streams_;
  std::size_t first_operand_ = 0;
  std::size_t stream_count_ = 0;
  int64_t planes_ = 1;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  // Only if there are several planes: each axis before the last two is a size, then a stride for
  // each stream, and the fastest comes first.
  PooledVector<int64_t> outer_axes_;
};

}  // namespace tapewind::detail::cpu_backend
