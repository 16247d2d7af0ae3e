#pragma once

#include <array>
#include <optional>
#include <span>

#include "tapewind/shape.hpp"

namespace tapewind::detail {

// In elements, and never negative. Entries past the rank are zero.
using Strides = std::array<int64_t, max_rank>;

// Where each element of an array lies, relative to its first.
struct Layout {
  Layout() = default;
  // Row-major. Refuses negative sizes, and sizes whose product overflows.
  explicit Layout(const Shape& sizes);
  Layout(const Shape& sizes, const Strides& steps);

  std::size_t rank() const { return shape.size(); }
  bool operator==(const Layout&) const = default;

  Shape shape;
  Strides strides{};  // Zero along every axis of size 1, so that equal layouts compare equal.
  int64_t numel = 1;
  bool contiguous = true;
};

// The shape that both broadcast to, if there is one.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

// The strides that read `layout` as if it had been broadcast to `rank` axes.
Strides broadcast_strides(const Layout& layout, std::size_t rank);

// The layout that shows the same elements in the same order under `shape`, if no copy is needed.
std::optional<Layout> reshaped(const Layout& layout, const Shape& shape);

Layout transposed(const Layout& layout, std::size_t axis_a, std::size_t axis_b);

// Axis i of the result is axis order[i] of the layout.
Layout permuted(const Layout& layout, std::span<const std::size_t> order);

// Its axes from the widest stride down. Those that it only repeats along come first.
std::array<std::size_t, max_rank> order_in_memory(const Layout& layout);

// [n, c, height, width] seen as [n, height, width, c], and the way back.
Layout with_channels_last(const Layout& images);
Layout with_channels_second(const Layout& images);

// Shortens a loop nest over several arrays: drops axes of size 1, and merges neighbours that every
// array steps through evenly. One element leaves no axes.
void coalesce(Shape& shape, std::span<Strides> arrays);

// An array seen as [outer, length, inner] around one axis.
struct AxisSplit {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};
AxisSplit split_at(const Shape& shape, std::size_t axis);

}  // namespace tapewind::detail
