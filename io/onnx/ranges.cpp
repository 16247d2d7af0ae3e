#include "io/onnx/ranges.hpp"

#include <cmath>
#include <map>

#include "ops/common/common.hpp"

namespace tapewind::detail::onnx {
namespace {

constexpr int64_t endless = int64_t{1} << 30;  // A bound beyond this means "to the end".
constexpr int64_t largest_corner = 1024;       // Beyond it, a trace would take too much memory.
constexpr std::size_t most_ranges = 32;

bool same_work(const Captured& a, const Captured& b) {
  const auto both_arrays = [](const Captured::Argument& x, const Captured::Argument& y) {
    return !x.array == !y.array;
  };
  return a.operation == b.operation && a.compute == b.compute && a.formula == b.formula &&
         std::equal(a.inputs.begin(), a.inputs.end(), b.inputs.begin(), b.inputs.end(),
                    both_arrays);
}

void require_same_work(const Run& a, const Run& b) {
  const auto [left, right] = std::mismatch(a.instructions.begin(), a.instructions.end(),
                                           b.instructions.begin(), b.instructions.end(), same_work);
  const char* where = "its outputs";
  if (left != a.instructions.end() || right != b.instructions.end()) {
    where = (left != a.instructions.end() ? left : right)->op.c_str();
  } else if (a.outputs.size() == b.outputs.size()) {
    return;
  }
  fail("save_onnx: from {} on, the model does other work at another size; {}", where, remedy);
}

// While none of these changes its sign, a slice is clamped in the same way and takes whole steps
// alike.
std::array<int64_t, 7> margins_of(const SliceBounds& slice) {
  const auto is_endless = [](int64_t bound) { return bound >= endless || bound <= -endless; };
  const auto sign = [&](int64_t bound) { return is_endless(bound) ? 0 : bound; };
  const auto room = [&](int64_t bound) {
    return is_endless(bound) ? 0 : slice.size - std::abs(bound);
  };
  const auto clamped = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + slice.size : bound, 0, slice.size);
  };
  const int64_t span = clamped(slice.stop) - clamped(slice.start);
  const int64_t step = std::min(slice.step, endless);
  const int64_t past_last = span > 0 ? (span - 1) % step : 0;
  return {sign(slice.start),
          sign(slice.stop),
          room(slice.start),
          room(slice.stop),
          span,
          past_last,
          step < endless ? step - 1 - past_last : 0};
}

// The numbers that say how a run's slices were cut. Each hangs on none but those before it.
std::vector<int64_t> all_margins(const Run& run) {
  std::vector<int64_t> all;
  for (const SliceBounds& slice : run.slices) {
    for (const int64_t margin : margins_of(slice)) all.push_back(margin);
  }
  return all;
}

std::vector<int64_t> output_sizes(const Run& run) {
  std::vector<int64_t> all;
  for (const ValueRef& output : run.outputs)
    all.insert(all.end(), output->shape().begin(), output->shape().end());
  return all;
}

template <class NumbersOf>
Sizes side_by_side(const Range& range, NumbersOf numbers_of) {
  const auto lists = each_run(range.each(), [&](const Run* run) { return numbers_of(*run); });
  const auto lengths = each_run(lists, [](const auto& list) { return list.size(); });
  Sizes sizes;
  for (std::size_t at = 0; at < *std::min_element(lengths.begin(), lengths.end()); ++at) {
    sizes.emplace_back(each_run(lists, [at](const auto& list) { return list[at]; }));
  }
  return sizes;
}

// A range must be cut after this size of this axis.
struct Corner {
  std::size_t axis;
  int64_t size;
};

// Its extremes lie where each axis is at an end.
bool changes_sign(const Polynomial& margin, const Bounds& bounds) {
  bool is_below = false, is_above = false;
  for (std::size_t ends = 0; ends < last_run; ++ends) {
    Extents extents = bounds.first;
    for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
      if (has_axis(ends, axis)) extents[axis] = bounds.last[axis];
    }
    is_below = is_below || margin.at<double>(extents) < 0;
    is_above = is_above || margin.at<double>(extents) > 0;
  }
  return is_below && is_above;
}

Corner zero_of(const Polynomial& margin, const Range& range) {
  const auto is_used = [](int64_t factor) { return factor != 0; };
  const bool has_one_term =
      std::count_if(margin.factors.begin() + 1, margin.factors.end(), is_used) == 1;
  for (std::size_t axis = 0; has_one_term && axis < most_free_axes; ++axis) {
    const int64_t slope = margin.factors[std::size_t{1} << axis];
    if (slope == 0) continue;
    // At the zero both sides agree, so it goes to the one that is known to work.
    const double zero = -static_cast<double>(margin.factors[0]) / static_cast<double>(slope);
    const bool is_ahead = zero > static_cast<double>(range.sizes[axis].runs[0]);
    return {axis, static_cast<int64_t>(is_ahead ? std::floor(zero) : std::ceil(zero) - 1)};
  }
  fail(
      "save_onnx: whether a slice is clamped hangs on several free axes at once; fix one, or pick "
      "with index_select and an input of positions");
}

// A curve, such as batch × batch, is trusted only where it has been seen to leave zero behind.
std::optional<Corner> corner_of_curve(const Size& margin, const Range& range) {
  const int64_t low = margin.runs[0], middle = margin.runs[last_run - 1],
                high = margin.runs[last_run];
  const bool leaves_zero = (0 <= low && low <= middle && middle <= high) ||
                           (0 >= low && low >= middle && middle >= high);
  for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
    const Size& size = range.sizes[axis];
    if (size.is_fixed() || (low != middle && !margin.follows(axis))) continue;
    const int64_t first = range.bounds.first[axis];
    if (!leaves_zero) {
      return Corner{axis,
                    size.runs[last_run] < range.bounds.last[axis] ? size.runs[last_run] : first};
    }
    if (first == 1) return Corner{axis, size.runs[0] - 1};
  }
  return {};
}

std::optional<Corner> corner_in(const Range& range) {
  for (const Size& margin : side_by_side(range, all_margins)) {
    if (const std::optional<Polynomial> fit = polynomial_of(margin, range.sizes)) {
      if (changes_sign(*fit, range.bounds)) return zero_of(*fit, range);
    } else if (const std::optional<Corner> corner = corner_of_curve(margin, range)) {
      return corner;
    }
  }
  return {};
}

class Ranges {
 public:
  Ranges(const io::Forward& forward, const std::vector<io::OnnxInput>& inputs, const FreeAxes& axes)
      : forward_(forward), inputs_(inputs), axes_(axes) {
    Bounds bounds{};
    std::fill_n(bounds.first.begin(), axes.names.size(), 1);
    std::fill_n(bounds.last.begin(), axes.names.size(), endless);
    cover(bounds, true);
  }

  std::vector<Range> all;

 private:
  void cut(const Bounds& bounds, Corner corner) {
    Bounds below = bounds, above = bounds;
    below.last[corner.axis] = corner.size;
    above.first[corner.axis] = corner.size + 1;
    cover(below, false);
    cover(above, false);
  }

  // The model may refuse all of a range's sizes, unless it `must_work`, but not only some.
  void cover(const Bounds& bounds, bool must_work) {
    Range range{bounds};
    for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
      const int64_t first = bounds.first[axis], last = bounds.last[axis];
      if (first > largest_corner + 1) return add(range);
      Size& size = range.sizes[axis] = first;
      if (first == last) continue;
      // Small, for the sake of memory, but away from the ends: an axis of size 1 hides its stride.
      const int64_t given = axes_.of_examples[axis];
      size.runs[last_run] = std::max(first + 6, given <= last - 3 ? given : 0);
      if (size.runs[last_run] > last - 3) return cut(bounds, {axis, first});
      for (std::size_t run = 0; run < last_run; ++run)
        size.runs[run] = first + (has_axis(run, axis) ? 4 : 3);
    }
    if (!must_work && !works_at(extents_in(range.sizes, 0)) &&
        !works_at(extents_in(range.sizes, last_run))) {
      return refuse(range);
    }
    run_all(range);
    if (const std::optional<Corner> corner = corner_in(range)) {
      range = {};
      return cut(bounds, *corner);
    }
    for (const auto& other : range.runs) require_same_work(*range.runs[0], *other);
    check_further_out(range);
    add(range);
  }

  // A corner itself may be the last size that the model takes.
  void refuse(const Range& range) {
    for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
      Extents extents = extents_in(range.sizes, 0);
      extents[axis] = range.bounds.first[axis];
      if (!range.sizes[axis].is_fixed() && works_at(extents))
        return cut(range.bounds, {axis, extents[axis]});
    }
    add(range);
  }

  // Nothing if the model itself refuses such sizes.
  std::optional<Run> attempt(const Extents& extents) const try {
    return watch(forward_, inputs_, axes_, extents, Keep::outputs_and_slices);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return {};
  }
  bool works_at(const Extents& extents) const { return attempt(extents).has_value(); }

  void run_all(Range& range) const {
    std::map<Extents, std::shared_ptr<const Run>> done;
    for (std::size_t run = 0; run <= last_run; ++run) {
      const Extents extents = extents_in(range.sizes, run);
      std::shared_ptr<const Run>& known = done[extents];
      // With no free axis, further runs still show what changes without being an input.
      if (!known || (axes_.names.empty() && run >= last_run - 1)) {
        known = std::make_shared<const Run>(watch(forward_, inputs_, axes_, extents));
      }
      range.runs[run] = known;
    }
  }

  // The model's own arithmetic, such as batch / 4, may look like a line in runs that lie so close.
  void check_further_out(const Range& range) const {
    Extents extents{};
    bool is_further = false;
    for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
      extents[axis] = std::min(range.sizes[axis].runs[0] + 31, range.bounds.last[axis]);
      is_further = is_further || extents[axis] > range.sizes[axis].runs[last_run];
    }
    const std::optional<Run> further = is_further ? attempt(extents) : std::nullopt;
    if (!further) return;
    for (const auto numbers_of : {output_sizes, all_margins}) {
      const Sizes expected = side_by_side(range, numbers_of);
      const std::vector<int64_t> actual = numbers_of(*further);
      for (std::size_t at = 0; actual.size() == expected.size() && at < actual.size(); ++at) {
        const std::optional<Polynomial> fit = polynomial_of(expected[at], range.sizes);
        if (!fit || fit->at(extents) == actual[at]) continue;
        fail(
            "save_onnx: a slice or an output has a size that is not a × batch + b, as {} shows; {}",
            axes_.describe(extents), remedy);
      }
    }
  }

  void add(const Range& range) {
    if (all.size() == most_ranges) {
      fail(
          "save_onnx: slice cuts differently in more than {} ranges of sizes, as steps and splits "
          "along a free axis do; {}",
          most_ranges, remedy);
    }
    all.push_back(range);
  }

  const io::Forward& forward_;
  const std::vector<io::OnnxInput>& inputs_;
  const FreeAxes& axes_;
};

}  // namespace

std::vector<Range> trace(const io::Forward& forward, const std::vector<io::OnnxInput>& inputs,
                         const FreeAxes& axes) {
  return Ranges(forward, inputs, axes).all;
}

}  // namespace tapewind::detail::onnx
