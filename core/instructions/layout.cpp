#include "core/instructions/layout.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/support/fail.hpp"

namespace tapewind {

void Shape::insert(std::size_t axis, int64_t size) {
  if (axis > rank_) detail::fail("shape: cannot insert axis {} into {}", axis, *this);
  push_back(size);
  std::rotate(begin() + axis, end() - 1, end());
}

void Shape::erase(std::size_t axis) {
  if (axis >= rank_) detail::fail("shape: {} has no axis {} to erase", *this, axis);
  std::copy(begin() + axis + 1, end(), begin() + axis);
  sizes_[--rank_] = 0;
}

void Shape::refuse_axis(int64_t axis) const {
  detail::fail("shape: {} has no axis {}", *this, axis);
}

void Shape::refuse_another_axis() const {
  detail::fail("shape: a tensor has at most {} axes, and {} would get one more", max_rank, *this);
}

namespace detail {

int64_t whole_number(const char* caller, double number) {
  if (number == std::trunc(number) && std::abs(number) < 0x1p63)
    return static_cast<int64_t>(number);
  fail("{}: {} is not a whole number that int64 holds; round it first", caller, number);
}

Layout::Layout(const Shape& sizes) : shape(sizes) {
  // Leaves room to count bytes, and to round them up, without further checks.
  constexpr int64_t most_elements = std::numeric_limits<int64_t>::max() / 32;
  int64_t step = 1;
  for (std::size_t axis = rank(); axis-- > 0;) {
    const int64_t size = shape[axis];
    if (size < 0) fail("shape: {} has a negative size", shape);
    strides[axis] = size == 1 ? 0 : step;
    if (__builtin_mul_overflow(step, std::max<int64_t>(size, 1), &step) || step > most_elements) {
      fail("shape: {} has too many elements to address", shape);
    }
    numel *= size;
  }
}

Layout::Layout(const Shape& sizes, const Strides& steps) : Layout(sizes) {
  if (numel == 0) return;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1 || strides[axis] == steps[axis]) continue;
    strides[axis] = steps[axis];
    contiguous = false;
  }
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  int64_t* size = result.end() - shorter.size();
  for (const int64_t other : shorter) {
    if (*size == 1) *size = other;
    if (other != 1 && other != *size) return std::nullopt;
    ++size;
  }
  return result;
}

Strides broadcast_strides(const Layout& layout, std::size_t rank) {
  Strides strides{};
  std::copy_n(layout.strides.begin(), layout.rank(), strides.begin() + (rank - layout.rank()));
  return strides;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& shape) {
  if (layout.contiguous) return Layout(shape);
  Shape runs = layout.shape;
  Strides run_strides = layout.strides;
  coalesce(runs, {&run_strides, 1});

  // Each evenly spaced run must be covered exactly by some of the new axes.
  Strides strides{};
  std::size_t axis = shape.size();
  for (std::size_t run = runs.size(); run-- > 0;) {
    int64_t covered = 1;
    while (covered < runs[run]) {
      --axis;
      strides[axis] = run_strides[run] * covered;
      covered *= shape[axis];
    }
    if (covered != runs[run]) return std::nullopt;
  }
  return Layout(shape, strides);
}

Layout transposed(const Layout& layout, std::size_t axis_a, std::size_t axis_b) {
  Shape shape = layout.shape;
  Strides strides = layout.strides;
  std::swap(shape[axis_a], shape[axis_b]);
  std::swap(strides[axis_a], strides[axis_b]);
  return {shape, strides};
}

Layout permuted(const Layout& layout, std::span<const std::size_t> order) {
  Shape shape;
  Strides strides{};
  for (const std::size_t axis : order) {
    strides[shape.size()] = layout.strides[axis];
    shape.push_back(layout.shape[axis]);
  }
  return {shape, strides};
}

std::array<std::size_t, max_rank> order_in_memory(const Layout& layout) {
  const auto is_narrower = [&](std::size_t a, std::size_t b) {
    return layout.strides[a] != 0 &&
           (layout.strides[b] == 0 || layout.strides[a] < layout.strides[b]);
  };
  std::array<std::size_t, max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  auto* const end = order.begin() + layout.rank();
  for (auto* next = order.begin(); next != end; ++next) {
    auto* const widest = std::max_element(next, end, is_narrower);
    std::rotate(next, widest, widest + 1);
  }
  return order;
}

Layout with_channels_last(const Layout& images) {
  return permuted(images, std::array<std::size_t, 4>{0, 2, 3, 1});
}

Layout with_channels_second(const Layout& images) {
  return permuted(images, std::array<std::size_t, 4>{0, 3, 1, 2});
}

void coalesce(Shape& shape, std::span<Strides> arrays) {
  Shape merged;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    if (size == 1) continue;
    const auto continues_evenly = [&](const Strides& strides) {
      return strides[merged.size() - 1] == strides[axis] * size;
    };
    if (!merged.empty() && std::all_of(arrays.begin(), arrays.end(), continues_evenly)) {
      merged.back() *= size;
    } else {
      merged.push_back(size);
    }
    for (Strides& strides : arrays) strides[merged.size() - 1] = strides[axis];
  }
  for (Strides& strides : arrays) std::fill(strides.begin() + merged.size(), strides.end(), 0);
  shape = merged;
}

AxisSplit split_at(const Shape& shape, std::size_t axis) {
  AxisSplit split{.length = shape[axis]};
  for (std::size_t before = 0; before < axis; ++before) split.outer *= shape[before];
  for (std::size_t after = axis + 1; after < shape.size(); ++after) split.inner *= shape[after];
  return split;
}

}  // namespace detail
}  // namespace tapewind
