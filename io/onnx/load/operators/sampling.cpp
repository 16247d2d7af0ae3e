// Operators that read images between their pixels, and choose among boxes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "io/onnx/load/call.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// The weight of a pixel at some distance from a point.
struct Filter {
  int64_t reach() const { return is_cubic ? 2 : 1; }
  Tensor operator()(const Tensor& offset) const {
    const Tensor d = abs(offset);
    if (!is_cubic) return relu(1 - d);
    const Tensor inner = ((a + 2) * d - (a + 3)) * d * d + 1;
    return where(d <= 1, inner, where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0));
  }

  bool is_cubic;
  double a = -0.75;
};

// Of one axis.
struct Resizing {
  int64_t axis, size;
  double scale;
  double first = 0, last = 1;  // The part that is kept, for tf_crop_and_resize.
};

std::string_view transformation_of(const Call& call) {
  return call.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

// Upsample and the first Resize have no attributes but the mode.
bool is_first_resize(const Call& call) { return call.node.opset < 11; }

// Where each pixel of the result lies on an axis of `length`.
Tensor source_points(const Call& call, const Resizing& how, double length) {
  const std::string_view mode = is_first_resize(call) ? "asymmetric" : transformation_of(call);
  Tensor i = arange(how.size, {DType::float64, call[0].device()});
  const auto size = static_cast<double>(how.size);
  const double exact = how.scale * length;
  if (mode == "asymmetric") return i / how.scale;
  if (mode == "tf_half_pixel_for_nn") return (i + 0.5) / how.scale;
  if (mode == "tf_crop_and_resize") {
    const Tensor share = how.size > 1 ? i * (length - 1) / (size - 1) : i + (length - 1) / 2;
    return how.first * (length - 1) + share * (how.last - how.first);
  }
  if (how.size == 1 && (mode == "align_corners" || mode == "pytorch_half_pixel")) return i;
  if (mode == "align_corners") {
    if (std::abs(exact - size) > 1e-6 * size && !call.has(3)) {
      fail(
          "ONNX's releases disagree on align_corners where a scale gives a size of {:g}; export "
          "with "
          "sizes",
          exact);
    }
    return i * (length - 1) / (size - 1);
  }
  const double shift = mode == "half_pixel_symmetric" ? length / 2 * (1 - size / exact) : 0;
  return shift + (i + 0.5) / how.scale - 0.5;
}

Tensor nearest_pixels(const Call& call, const Tensor& points) {
  const std::string_view mode =
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (mode == "floor" || is_first_resize(call)) return floor(points);
  if (mode == "ceil") return -floor(-points);
  return mode == "round_prefer_ceil" ? floor(points + 0.5) : -floor(0.5 - points);
}

Tensor resized_along(const Call& call, const Tensor& x, const Resizing& how) {
  const int64_t length = x.size(how.axis);
  const Tensor points = source_points(call, how, static_cast<double>(length));
  const auto picked = [&](const Tensor& pixels) {
    return index_select(x, how.axis, clamp(pixels, 0, length - 1).to(DType::int64));
  };
  const auto is_inside = [&](const Tensor& places) {
    return (places >= 0) & (places <= length - 1);
  };
  const std::string_view mode = call.choice("mode", {"nearest", "linear", "cubic"});
  Tensor y;
  if (mode == "nearest") {
    y = picked(nearest_pixels(call, points));
  } else {
    const Filter filter{mode == "cubic", call.real("cubic_coeff_a", -0.75)};
    const double narrowing = call.flag("antialias") ? std::min(how.scale, 1.0) : 1;
    const auto reach =
        static_cast<int64_t>(std::ceil(static_cast<double>(filter.reach()) / narrowing));
    const Tensor pixels =
        floor(points) + unsqueeze(arange(1 - reach, reach + 1, 1, {.device = x.device()}), 1);
    Tensor weights = filter((pixels - points) * narrowing);
    if (call.flag("exclude_outside")) weights = weights * is_inside(pixels);
    weights = (weights / sum(weights, 0)).to(x.dtype());
    for (int64_t tap = 0; tap < 2 * reach; ++tap) {
      const Tensor term = picked(pixels[tap]) * laid_along(weights[tap], how.axis, x.ndim());
      y = tap == 0 ? term : y + term;
    }
  }
  if (transformation_of(call) != "tf_crop_and_resize") return y;
  return where(laid_along(is_inside(points), how.axis, x.ndim()), y,
               call.real("extrapolation_value", 0));
}

int64_t whole_size(double size) {
  if (!(size >= 0 && size < 0x1p40)) fail("a scale gives a size of {}", size);
  return static_cast<int64_t>(size);
}

std::vector<Resizing> resizings_of(const Call& call, const Shape& shape) {
  const Integers axes = axes_or_all(call.integers("axes"), std::ssize(shape));
  const Integers sizes = call.integers(3);
  const std::vector<double> scales = call.reals(is_first_resize(call) ? 1 : 2);
  require_count("scales or sizes", sizes.empty() ? scales.size() : sizes.size(), axes.size());
  std::vector<Resizing> all;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto length = static_cast<double>(shape[axes[i]]);
    // Scales are float32, and so is this product: 0.7 of 10 is 7.
    all.push_back(
        sizes.empty()
            ? Resizing{axes[i], whole_size(static_cast<float>(scales[i] * length)), scales[i]}
            : Resizing{axes[i], sizes[i], static_cast<double>(sizes[i]) / length});
  }
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && !sizes.empty()) {
    const auto [least, greatest] =
        std::minmax_element(all.begin(), all.end(),
                            [](const Resizing& a, const Resizing& b) { return a.scale < b.scale; });
    const double scale = (policy == "not_larger" ? least : greatest)->scale;
    for (Resizing& how : all)
      how = {how.axis, whole_size(scale * static_cast<double>(shape[how.axis]) + 0.5), scale};
  }
  if (transformation_of(call) == "tf_crop_and_resize") {
    const std::vector<double> region = call.reals(1);
    require_count("bounds in its region", region.size(), 2 * all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i].first = region[i];
      all[i].last = region[all.size() + i];
    }
  }
  return all;
}

Tensor run_resize(Call& call) {
  const DType dtype = call[0].dtype();
  Tensor x = as_real(call[0]);
  for (const Resizing& how : resizings_of(call, x.shape())) {
    if (within("a size", how.size, 0, to_the_end) == 0) {
      x = slice(x, how.axis, 0, 0);
    } else if (within("a resized axis", x.size(how.axis), 1, to_the_end) != how.size ||
               how.scale != 1 || how.first != 0 || how.last != 1) {
      x = resized_along(call, x, how);
    }
  }
  if (is_floating(dtype)) return x;
  return round(dtype == DType::uint8 ? clamp(x, 0, 255) : x).to(dtype);
}

// A pixel on one axis for each of some points, and its weight.
struct Tap {
  Tensor pixels, weights;
};
using Taps = std::vector<Tap>;

// The weighted sum over all ways to take a tap from each axis. Images are [n, c, ...], taps
// [n, 1, points], and the result [n, c, points].
Tensor sampled(const Tensor& images, const std::vector<Taps>& by_axis) {
  Taps corners = by_axis[0];
  for (std::size_t axis = 1; axis < by_axis.size(); ++axis) {
    for (const Tap& corner : std::exchange(corners, {})) {
      for (const Tap& tap : by_axis[axis]) {
        corners.push_back(
            {corner.pixels * images.shape()[axis + 2] + tap.pixels, corner.weights * tap.weights});
      }
    }
  }
  const Tensor flat = flatten(images, 2);
  Tensor total;
  for (const auto& [pixels, weights] : corners) {
    const Tensor term =
        gather(flat, 2, expand(pixels, {-1, images.size(1), -1})) * weights.to(images.dtype());
    total = total.defined() ? total + term : term;
  }
  return total;
}

// What lies outside the axis is not picked, and weighs nothing.
Tap tap_within(const Tensor& pixels, const Tensor& weights, int64_t size) {
  const Tensor is_inside = (pixels >= 0) & (pixels <= size - 1);
  return {where(is_inside, pixels, 0).to(DType::int64), where(is_inside, weights, 0)};
}

// Of coordinates from -1 to 1.
Taps grid_taps(const Call& call, const Tensor& coordinates, int64_t size) {
  const std::string_view mode =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const double edge = call.flag("align_corners") ? 0 : -0.5;
  const double span = static_cast<double>(size - 1) - 2 * edge;
  const auto brought_inside = [&](Tensor x) {
    if (padding == "reflection" && span > 0) {
      const Tensor turns = (x - edge) / (2 * span);
      x = edge + abs(turns - round(turns)) * (2 * span);
    }
    return padding == "zeros" ? x : clamp(x, 0, size - 1);
  };
  const Filter filter{mode.ends_with("cubic")};
  Tensor points = (coordinates + 1) * (span / 2) + edge;
  if (!filter.is_cubic) points = brought_inside(points);
  if (mode == "nearest") return {tap_within(round(points), ones_like(points), size)};
  Taps taps;
  for (int64_t step = 1 - filter.reach(); step <= filter.reach(); ++step) {
    const Tensor pixels = floor(points) + step;
    taps.push_back(tap_within(round(brought_inside(pixels)), filter(pixels - points), size));
  }
  return taps;
}

Tensor run_grid_sample(Call& call) {
  const Tensor x = call[0];
  const Tensor grid = call[1].to(compute_type(call[1].dtype()));
  require_rank("the input", x, 3, 5);
  require_rank("the grid", grid, x.ndim(), x.ndim());
  const Tensor points = unsqueeze(flatten(grid, 1, -2), 1);
  std::vector<Taps> by_axis;
  for (int64_t axis = 2; axis < x.ndim(); ++axis) {
    by_axis.push_back(grid_taps(call, select(points, -1, x.ndim() - 1 - axis), x.size(axis)));
  }
  return reshape(sampled(as_real(x), by_axis).to(x.dtype()),
                 joined(part_of(x.shape(), 0, 2), part_of(grid.shape(), 1, x.ndim() - 1)));
}

Tensor run_affine_grid(Call& call) {
  const Tensor theta = call[0];
  const Shape sizes = part_of(call.integers(1), 2);
  const int64_t rank = std::ssize(sizes);
  require_rank("theta", theta, 3, 3);
  // The grid is [n, sizes..., rank], and its coordinates begin with the last axis.
  Shape column{theta.size(0)};
  while (std::ssize(column) <= rank) column.push_back(1);
  column.push_back(rank);
  Tensor grid = reshape(select(theta, 2, rank), column);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const double end = call.flag("align_corners") ? 1 : 1 - 1 / static_cast<double>(sizes[axis]);
    const Tensor line = linspace(-end, end, sizes[axis], {theta.dtype(), theta.device()});
    grid = grid +
           laid_along(line, axis, rank + 1) * reshape(select(theta, 2, rank - 1 - axis), column);
  }
  return grid;
}

// Along one axis, the taps of `bins` bins from `start` to `stop`. Each bin has `count` points.
Taps region_taps(const Tensor& image, int64_t axis, double start, double stop, int64_t count,
                 int64_t bins) {
  const int64_t size = image.size(axis);
  const double gap = (stop - start) / static_cast<double>(bins * count);
  const Tensor points =
      start + (arange(bins * count, {DType::float64, image.device()}) + 0.5) * gap;
  const Tensor is_near = (points >= -1) & (points <= size);
  const Tensor inside = clamp(points, 0, size - 1);
  const Tensor low = floor(inside);
  return {tap_within(low, (1 - (inside - low)) * is_near, size),
          tap_within(low + 1, (inside - low) * is_near, size)};
}

Tensor run_roi_align(Call& call) {
  const Tensor x = call[0];
  require_rank("the input", x, 4, 4);
  const std::vector<double> corners = call.reals(1);
  const Integers images = call.integers(2);
  require_count("coordinates", corners.size(), 4 * images.size());
  const bool is_centred =
      call.node.opset >= 16 && call.choice("coordinate_transformation_mode",
                                           {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Shape bins{within("output_height", call.integer("output_height", 1), 1, 1 << 15),
                   within("output_width", call.integer("output_width", 1), 1, 1 << 15)};
  const int64_t asked = within("sampling_ratio", call.integer("sampling_ratio"), 0);
  Tensors regions{zeros(joined({0, x.size(1)}, bins), {x.dtype(), x.device()})};
  for (std::size_t region = 0; region < images.size(); ++region) {
    Tensor y = unsqueeze(x[images[region]], 0);
    for (const int64_t axis : {2, 3}) {
      const auto corner = [&](std::size_t first) {
        return corners[4 * region + first + 3 - axis] * call.real("spatial_scale", 1) -
               (is_centred ? 0.5 : 0);
      };
      const double stop = is_centred ? corner(2) : std::max(corner(2), corner(0) + 1);
      const double per_bin = std::ceil((stop - corner(0)) / static_cast<double>(bins[axis - 2]));
      const int64_t count = asked > 0 ? asked : whole_size(std::max(per_bin, 1.0));
      const Taps taps = region_taps(y, axis, corner(0), stop, count, bins[axis - 2]);
      const auto term = [&](const Tap& tap) {
        return index_select(y, axis, tap.pixels) * laid_along(tap.weights.to(x.dtype()), axis, 4);
      };
      Shape split = y.shape();
      split[axis] = count;
      split.insert(axis, bins[axis - 2]);
      y = mean(reshape(term(taps[0]) + term(taps[1]), split), axis + 1);
    }
    regions.push_back(y);
  }
  return cat(regions);
}

// The share of the area of two boxes that both cover.
double overlap_of(const double* a, const double* b, bool is_by_centre) {
  const auto bounds = [&](const double* box, int axis) -> std::pair<double, double> {
    if (!is_by_centre) return std::minmax(box[axis], box[axis + 2]);
    return {box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2};
  };
  double both = 1, area_a = 1, area_b = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = bounds(a, axis);
    const auto [b_low, b_high] = bounds(b, axis);
    both *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
  }
  return both / (area_a + area_b - both);
}

// Each choice hangs on those before it, so the host makes them.
Tensor run_non_max_suppression(Call& call) {
  require_rank("scores", call[1], 3, 3);
  const Shape shape = call[1].shape();
  const int64_t count = shape[2];
  const std::vector<double> boxes = call.reals(0);
  const std::vector<double> scores = call.reals(1);
  require_count("coordinates", boxes.size(), static_cast<std::size_t>(4 * shape[0] * count));
  const int64_t most = call.integer(2);
  const double most_overlap = call.real(3);
  const double least_score = call.real(4, -infinity);
  const bool is_by_centre = call.flag("center_point_box");
  Integers chosen;
  for (int64_t list = 0; list * count < std::ssize(scores); ++list) {
    const double* score = &scores[list * count];
    const double* box = &boxes[list / shape[1] * count * 4];
    Integers candidates, kept;
    for (int64_t i = 0; i < count; ++i) {
      if (score[i] > least_score) candidates.push_back(i);
    }
    std::stable_sort(candidates.begin(), candidates.end(),
                     [&](int64_t a, int64_t b) { return score[a] > score[b]; });
    for (const int64_t i : candidates) {
      if (std::ssize(kept) >= most) break;
      const auto hides = [&](int64_t j) {
        return overlap_of(box + 4 * i, box + 4 * j, is_by_centre) > most_overlap;
      };
      if (std::any_of(kept.begin(), kept.end(), hides)) continue;
      kept.push_back(i);
      chosen.insert(chosen.end(), {list / shape[1], list % shape[1], i});
    }
  }
  return tensor(chosen, {chosen.size() / 3, 3}, call.options(DType::int64));
}

constexpr Operator sampling_table[] = {
    {"Resize", "x|hhh",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     run_resize},
    {"Upsample", "x|h", "mode", run_resize},
    {"GridSample", "xx", "align_corners mode padding_mode", run_grid_sample},
    {"AffineGrid", "xh", "align_corners", run_affine_grid, Site::device},
    {"RoiAlign", "xhh",
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     run_roi_align},
    {"NonMaxSuppression", "hh|hhh", "center_point_box", run_non_max_suppression},
};

}  // namespace

Operators sampling_operators() { return sampling_table; }

}  // namespace tapewind::detail::onnx::loading
