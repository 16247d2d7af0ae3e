#include <algorithm>

#include "ops/common/precision.hpp"
#include "ops/network/windows.hpp"
#include "ops/shaping/indexing.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

Windows pooling_windows(const char* op, Pair size, const PoolOptions& options) {
  const Pair stride(options.stride.height != 0 ? options.stride.height : size.height,
                    options.stride.width != 0 ? options.stride.width : size.width);
  const Windows windows(op, size, stride, options.padding);
  if (2 * options.padding.height > size.height || 2 * options.padding.width > size.width) {
    fail("{}: the padding may be at most half of the window", op);
  }
  return windows;
}

Tensor window_maxima(const Images& images, Pair size, const PoolOptions& options) {
  const Windows windows = pooling_windows(images.op, size, options);
  const Pair count = windows.count_on(images);
  const Value& x = value_of(images.op, images.all);
  const Shape shape{x.shape()[0], x.shape()[1], count.height, count.width};
  ValueRef maxima = new_value(shape, x.dtype, x.device);
  const Tensor positions = make_tensor(new_value(shape, DType::int64, x.device));
  const MaxPool kind{static_cast<std::uint16_t>(size.height),
                     static_cast<std::uint16_t>(size.width), windows.down, windows.across};
  submit({kind, compute_type(x.dtype)}, std::array<Input, 1>{contiguous(x)},
         std::array{maxima.get(), &value_of(images.op, positions)});

  const auto rule = [](Backward& step) {
    const Shape& whole = step.input_shape(0);
    return reshape(scatter_into_zeros(flatten(step.grad(), 2), 2, flatten(step.input(1), 2),
                                      {whole[0], whole[1], whole[2] * whole[3]}),
                   whole);
  };
  return images.restored(record(images.op, std::move(maxima), {images.all, kept(positions)}, rule));
}

// Of windows that lie side by side from the corner on.
Tensor tile_means(const Tensor& images, Pair size, Pair count) {
  const Tensor covered =
      slice(slice(images, 2, 0, count.height * size.height), 3, 0, count.width * size.width);
  return mean(reshape(covered, {images.size(0), images.size(1), count.height, size.height,
                                count.width, size.width}),
              {3, 5});
}

Tensor window_means(const Images& images, Pair size, const PoolOptions& options) {
  const Windows windows = pooling_windows(images.op, size, options);
  const Pair count = windows.count_on(images);
  const auto tiles = [](Sliding sliding, int64_t window) {
    return sliding.stride == window && sliding.padding == 0;
  };
  if (tiles(windows.down, size.height) && tiles(windows.across, size.width)) {
    return images.restored(tile_means(images.all, size, count));
  }
  const auto steps = [&](const Tensor& x) {
    const int64_t channels = x.size(1);
    const Tensor filters = ones({channels, 1, size.height, size.width}, options_of(x));
    const ConvOptions sliding{.stride = {windows.down.stride, windows.across.stride},
                              .padding = options.padding,
                              .groups = channels};
    return conv2d(x, filters, {}, sliding) / (size.height * size.width);
  };
  return images.restored(in_float32(steps, images.all));
}

// Part i runs from floor(i length / count) to ceil((i + 1) length / count).
Tensor part_means(const Tensor& x, int64_t axis, int64_t count) {
  const int64_t length = x.size(axis);
  // The product i * length could overflow.
  const auto edge = [&](int64_t i, int64_t rounding) {
    return i * (length / count) + (i * (length % count) + rounding) / count;
  };
  std::vector<Tensor> parts;
  for (int64_t i = 0; i < count; ++i) {
    parts.push_back(mean(slice(x, axis, edge(i, 0), edge(i + 1, count - 1)), axis, true));
  }
  return cat(parts, axis);
}

Tensor adaptive_means(const Images& images, Pair count) {
  if (count.height < 1 || count.width < 1) fail("{}: the size must be at least 1", images.op);
  const auto [height, width] = images.size();
  if (height % count.height == 0 && width % count.width == 0) {
    return images.restored(
        tile_means(images.all, {height / count.height, width / count.width}, count));
  }
  require_few_parts(images.op, std::max(count.height, count.width));
  const auto steps = [&](const Tensor& x) {
    // An axis that grows comes last, so that nothing in between outgrows both x and the result.
    if (count.height > x.size(2)) return part_means(part_means(x, 3, count.width), 2, count.height);
    return part_means(part_means(x, 2, count.height), 3, count.width);
  };
  return images.restored(in_float32(steps, images.all));
}

PoolOptions along_one_row(const Pool1dOptions& options) {
  return {{1, options.stride}, {0, options.padding}};
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Pair window, const PoolOptions& options) {
  return window_maxima({"max_pool2d", x, Images::Kind::pictures}, window, options);
}

Tensor avg_pool2d(const Tensor& x, Pair window, const PoolOptions& options) {
  return window_means({"avg_pool2d", x, Images::Kind::pictures}, window, options);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Pair size) {
  return adaptive_means({"adaptive_avg_pool2d", x, Images::Kind::pictures}, size);
}

Tensor max_pool1d(const Tensor& x, int64_t window, const Pool1dOptions& options) {
  return window_maxima({"max_pool1d", x, Images::Kind::signals}, {1, window},
                       along_one_row(options));
}

Tensor avg_pool1d(const Tensor& x, int64_t window, const Pool1dOptions& options) {
  return window_means({"avg_pool1d", x, Images::Kind::signals}, {1, window},
                      along_one_row(options));
}

Tensor adaptive_avg_pool1d(const Tensor& x, int64_t size) {
  return adaptive_means({"adaptive_avg_pool1d", x, Images::Kind::signals}, {1, size});
}

}  // namespace tapewind
