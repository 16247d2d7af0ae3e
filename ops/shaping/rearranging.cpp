// Shaping ops that are made of views, joins and indexing.
#include <algorithm>

#include "ops/common/precision.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/indexing.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

int64_t length_to_split(const char* op, const Tensor& x, int64_t axis) {
  const Shape& shape = value_of(op, x).shape();
  if (shape.empty()) fail("{}: x has no axes", op);
  return shape[axis_index(op, axis, shape)];
}

Tensor positions_for(const Tensor& x, int64_t start, int64_t stop, int64_t step = 1) {
  return arange(start, stop, step, {.device = x.device()});
}

// Zeroes what lies on one side of a diagonal.
Tensor triangle(const char* op, const Tensor& x, int64_t diagonal, bool is_lower) {
  const Value& value = value_of(op, x);
  if (value.rank() < 2) fail("{}: x is {}, but needs two axes", op, x.shape());
  constexpr int64_t farthest = int64_t{1} << 60;
  diagonal = std::clamp(diagonal, -farthest, farthest);
  if (const int64_t width = x.size(-1); width > 4 * x.size(-2) + 1024 && !wants_definitions) {
    // Few columns cross the diagonal. The others are kept or dropped whole.
    const int64_t first = std::clamp<int64_t>(diagonal, 0, width);
    const int64_t last = std::clamp<int64_t>(diagonal + x.size(-2), 0, width);
    const Tensor nothing = expand(zeros({}, options_of(x)), x.shape());
    return cat({slice(is_lower ? x : nothing, -1, 0, first),
                triangle(op, slice(x, -1, first, last), diagonal - first, is_lower),
                slice(is_lower ? nothing : x, -1, last, width)},
               -1);
  }
  const bool is_long = is_floating(value.dtype) && std::max(x.size(-2), x.size(-1)) > (1 << 23);
  const TensorOptions exact{is_long ? DType::float64 : compute_type(value.dtype), value.device};
  const Tensor rows = unsqueeze(arange(x.size(-2), exact), 1) + diagonal;
  const Tensor columns = arange(x.size(-1), exact);
  const Formula& mask =
      formula([](Term a, Term low, Term high) { return where(high < low, 0, a); });
  return record(
      op,
      compute(map(mask, *exact.dtype),
              {value, input_of(is_lower ? columns : rows), input_of(is_lower ? rows : columns)},
              value),
      {x}, [=](Backward& step) { return triangle(op, step.grad(), diagonal, is_lower); });
}

// For an op that repeats elements, axis by axis. Only its gradient adds anything up.
template <class Steps>
Tensor repeated_by(const Steps& steps, const Tensor& x) {
  return recording && has_edge(x) ? in_float32(x.dtype(), steps, x) : steps(x);
}

// What is left of an axis once negative widths have been cut off.
Tensor cropped(const Tensor& x, int64_t axis, int64_t before, int64_t after) {
  return slice(x, axis, std::max<int64_t>(-before, 0), x.size(axis) + std::min<int64_t>(after, 0));
}

void check_widths(const Shape& shape, const std::vector<int64_t>& widths) {
  if (widths.size() % 2 != 0 || widths.size() > 2 * shape.size()) {
    fail("pad: there are {} widths for {}; give two for each axis, from the last one backwards",
         widths.size(), shape);
  }
  constexpr int64_t widest = int64_t{1} << 60;
  const auto cut = [](int64_t width) { return -std::clamp<int64_t>(width, -widest, 0); };
  Shape padded = shape;
  for (std::size_t pair = 0; 2 * pair < widths.size(); ++pair) {
    const std::size_t axis = shape.size() - 1 - pair;
    const int64_t before = widths[2 * pair];
    const int64_t after = widths[2 * pair + 1];
    if (std::max(before, after) > widest || cut(before) + cut(after) > shape[axis]) {
      fail("pad: axis {} of {} cannot take the widths {} and {}", axis, shape, before, after);
    }
    padded[axis] += before + after;
  }
  require_addressable(padded);
}

Tensor stretched(const Tensor& x, Shape shape, int64_t axis, int64_t width) {
  shape[static_cast<std::size_t>(axis)] = std::max<int64_t>(width, 0);
  return expand(x, shape);
}

Tensor padded_with(const Tensor& x, int64_t axis, int64_t before, int64_t after, Number value) {
  const Tensor filler = scalar(value, options_of(x));
  const auto margin = [&](int64_t width) { return stretched(filler, x.shape(), axis, width); };
  return cat({margin(before), cropped(x, axis, before, after), margin(after)}, axis);
}

Tensor padded_from_itself(const Tensor& x, int64_t axis, int64_t before, int64_t after,
                          PadMode mode) {
  if (mode == PadMode::circular && std::min(before, after) < 0) {
    return padded_from_itself(cropped(x, axis, before, after), axis, std::max<int64_t>(before, 0),
                              std::max<int64_t>(after, 0), mode);
  }
  const int64_t length = x.size(axis);
  const int64_t last = length - 1;
  const int64_t widest = std::max(before, after);
  const bool fits = mode == PadMode::replicate
                        ? length > 0
                        : widest <= (mode == PadMode::reflect ? last : length);
  if (!fits)
    fail("pad: axis {} of {} is too short to give a margin of {}", axis, x.shape(), widest);
  const auto margin = [&](int64_t width, bool is_first) {
    const auto part = [&](int64_t count, int64_t skipped, bool from_first) {
      const int64_t start = from_first ? skipped : length - skipped - count;
      return slice(x, axis, start, start + count);
    };
    if (width <= 0) return part(0, 0, true);
    if (mode == PadMode::circular) return part(width, 0, !is_first);
    if (mode == PadMode::reflect) return flip(part(width, 1, is_first), axis);
    return stretched(part(1, 0, is_first), x.shape(), axis, width);
  };
  return cat({margin(before, true), cropped(x, axis, before, after), margin(after, false)}, axis);
}

}  // namespace

Tensor squeeze(const Tensor& x) {
  Shape shape;
  for (const int64_t size : value_of("squeeze", x).shape()) {
    if (size != 1) shape.push_back(size);
  }
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, int64_t axis) {
  Shape shape = value_of("squeeze", x).shape();
  const std::size_t index = axis_index("squeeze", axis, shape);
  if (!shape.empty() && shape[index] == 1) shape.erase(index);
  return reshape(x, shape);
}

Tensor flatten(const Tensor& x, int64_t first_axis, int64_t last_axis) {
  Shape shape = value_of("flatten", x).shape();
  const std::size_t first = axis_index("flatten", first_axis, shape);
  const std::size_t last = axis_index("flatten", last_axis, shape);
  if (first > last)
    fail("flatten: axis {} of {} comes after axis {}", first_axis, shape, last_axis);
  if (shape.empty()) shape.push_back(1);
  for (std::size_t axis = last; axis > first; --axis) {
    shape[axis - 1] *= shape[axis];
    shape.erase(axis);
  }
  return reshape(x, shape);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t axis) {
  const int64_t length = length_to_split("split", x, axis);
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > length - start) break;
    parts.push_back(slice(x, axis, start, start + size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != length) {
    fail("split: axis {} of {} needs sizes from 0 up that sum to {}", axis, x.shape(), length);
  }
  return parts;
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t axis) {
  const int64_t length = length_to_split("split", x, axis);
  if (size < 1) fail("split: size is {}, but must be at least 1", size);
  require_few_parts("split", (length - 1) / size + 1);
  std::vector<Tensor> parts;
  for (int64_t start = 0; parts.empty() || start < length; start += size) {
    parts.push_back(slice(x, axis, start, start + size));
  }
  return parts;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t count, int64_t axis) {
  const int64_t length = length_to_split("chunk", x, axis);
  if (count < 1) fail("chunk: count is {}, but must be at least 1", count);
  require_few_parts("chunk", length == 0 ? count : std::min(count, length));
  if (length == 0) return split(x, std::vector<int64_t>(static_cast<std::size_t>(count)), axis);
  return split(x, (length - 1) / count + 1, axis);
}

Tensor pad(const Tensor& x, const std::vector<int64_t>& widths, const PadOptions& options) {
  check_widths(value_of("pad", x).shape(), widths);
  const auto steps = [&](const Tensor& plain) {
    Tensor result = plain.to(plain.dtype());
    for (std::size_t pair = 0; 2 * pair < widths.size(); ++pair) {
      const int64_t axis = x.ndim() - 1 - static_cast<int64_t>(pair);
      const int64_t before = widths[2 * pair];
      const int64_t after = widths[2 * pair + 1];
      if (before == 0 && after == 0) continue;
      result = options.mode == PadMode::constant
                   ? padded_with(result, axis, before, after, options.value)
                   : padded_from_itself(result, axis, before, after, options.mode);
    }
    return result;
  };
  return options.mode == PadMode::constant ? steps(x) : repeated_by(steps, x);
}

Tensor tile(const Tensor& x, const Shape& counts) {
  Shape shape = value_of("tile", x).shape();
  while (shape.size() < counts.size()) shape.insert(0, 1);
  const std::size_t first = shape.size() - counts.size();
  Shape tiled = shape;
  for (std::size_t axis = first; axis < shape.size(); ++axis) {
    const int64_t count = counts[axis - first];
    if (count < 0) fail("tile: the counts are {}, but none may be negative", counts);
    if (__builtin_mul_overflow(shape[axis], count, &tiled[axis])) {
      fail("tile: {} copies of {} have too many elements to address", counts, x.shape());
    }
  }
  if (Layout(tiled).numel == 0) return reshape(slice(flatten(x), 0, 0, 0), tiled);

  // One axis at a time, since all at once would take twice as many axes as x has.
  const auto steps = [&](Tensor result) {
    for (std::size_t axis = first; axis < shape.size(); ++axis) {
      const auto [outer, length, inner] = split_at(shape, axis);
      result = expand(reshape(result, {outer, 1, length * inner}), {-1, counts[axis - first], -1});
      shape[axis] = tiled[axis];
    }
    return reshape(result, tiled);
  };
  return repeated_by(steps, x);
}

Tensor repeat_interleave(const Tensor& x, int64_t count, int64_t axis) {
  constexpr const char* op = "repeat_interleave";
  Shape shape = value_of(op, x).shape();
  if (shape.empty()) shape.push_back(1);
  const std::size_t along = axis_index(op, axis, shape);
  const AxisSplit split = split_at(shape, along);
  if (count < 0) fail("{}: count is {}, but must not be negative", op, count);
  if (__builtin_mul_overflow(split.length, count, &shape[along])) {
    fail("{}: {} copies of {} have too many elements to address", op, count, x.shape());
  }
  const auto steps = [&](const Tensor& plain) {
    const Tensor lines = reshape(plain, {split.outer, split.length, 1, split.inner});
    return reshape(expand(lines, {-1, -1, count, -1}), shape);
  };
  return repeated_by(steps, x);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  const Shape& shape = value_of("flip", x).shape();
  Tensor result = x.detach();
  std::array<bool, max_rank> is_flipped{};
  for (const int64_t axis : axes) {
    if (std::exchange(is_flipped[axis_index("flip", axis, shape)], true)) {
      fail("flip: {} names an axis of {} twice", axes, shape);
    }
    if (shape.empty()) continue;
    result = index_select(result, axis, positions_for(x, x.size(axis) - 1, -1, -1));
  }
  return record("flip", value_or_null(result), {x},
                [axes](Backward& step) { return flip(step.grad(), axes); });
}

Tensor roll(const Tensor& x, int64_t shift, int64_t axis) {
  const Shape& shape = value_of("roll", x).shape();
  const std::size_t along = axis_index("roll", axis, shape);
  const int64_t length = shape.empty() ? 1 : shape[along];
  shift = length != 0 ? shift % length : 0;
  Tensor result = x.detach();
  if (shift != 0)
    result = cat({slice(result, axis, -shift, INT64_MAX), slice(result, axis, 0, -shift)}, axis);
  return record("roll", value_or_null(result), {x},
                [shift, axis](Backward& step) { return roll(step.grad(), -shift, axis); });
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", x, diagonal, true); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", x, diagonal, false); }

}  // namespace tapewind
