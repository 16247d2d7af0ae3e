// Convolutions in which each channel has one filter to itself. Neighbouring threads take neighbours
// in memory. The window and the strides are compiled in.
#pragma once

#include "images.cuh"

template <class Element, class Int, bool ChannelsLast, int Height, int Width, int StrideDown,
          int StrideAcross>
struct DepthwiseImages {
  static constexpr int weights = Height * Width, width = Width;

  Element *x, *filters, *y;
  Size batch, channels;
  ImageAxis<Int> given_down, given_across;

  KERNEL ImageAxis<Int> down() const { return with(given_down, Height, StrideDown); }
  KERNEL ImageAxis<Int> across() const { return with(given_across, Width, StrideAcross); }
  KERNEL Element& pixel(Int image, Int channel, Int row, Int column) const {
    return x[image_offset<ChannelsLast, Int>(image, channel, row * Int(across().size) + column,
                                             channels, down().size * across().size)];
  }
  KERNEL Element& response(Int image, Int channel, Int row, Int column) const {
    return y[image_offset<ChannelsLast, Int>(image, channel, row * Int(across().windows) + column,
                                             channels, down().windows * across().windows)];
  }

 private:
  static KERNEL ImageAxis<Int> with(ImageAxis<Int> axis, Size window, Size stride) {
    axis.window = window;
    axis.stride = stride;
    return axis;
  }
};

// Finds the responses, or with `OfImages` the images. A thread takes `Rows` elements of one column.
template <class Element, class T, class Int, bool OfImages, int Rows, bool ChannelsLast, int Height,
          int Width, auto... Strides>
struct Depthwise {
  using Arguments = DepthwiseImages<Element, Int, ChannelsLast, Height, Width, Strides...>;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const ImageAxis<Int> down = a.down(), across = a.across();
    const Int height = OfImages ? down.size : down.windows,
              width = OfImages ? across.size : across.windows;
    Int rest = Int(block) * default_threads + Int(threadIdx.x);
    const auto take = [&](Int size) {
      const Int position = rest % size;
      rest /= size;
      return position;
    };
    Int channel = ChannelsLast ? take(a.channels) : 0;
    const Int column = take(width), first_row = take(ceil_div<Int>(height, Rows)) * Rows;
    if constexpr (!ChannelsLast) channel = take(a.channels);
    if (rest >= Int(a.batch)) return;

    T sums[Rows] = {};
#pragma unroll(Height* Width <= 49 ? Width : 1)
    for (int j = 0; j < Width; ++j) {
      const Int from = OfImages ? across.window_with(column, j) : across.position(column, j);
      if (OfImages ? from < 0 : !across.holds(from)) continue;
#pragma unroll(Height <= 7 ? Height : 1)
      for (int i = 0; i < Height; ++i) {
        const T weight = a.filters[(channel * Height + i) * Width + j];
#pragma unroll
        for (int r = 0; r < Rows; ++r) {
          const Int row =
              OfImages ? down.window_with(first_row + r, i) : down.position(first_row + r, i);
          if (OfImages ? row < 0 : !down.holds(row)) continue;
          const T factor =
              OfImages ? a.response(rest, channel, row, from) : a.pixel(rest, channel, row, from);
          sums[r] = fma(weight, factor, sums[r]);
        }
      }
    }
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      if (first_row + r >= height) continue;
      (OfImages ? a.pixel(rest, channel, first_row + r, column)
                : a.response(rest, channel, first_row + r, column)) = Element(sums[r]);
    }
  }
};

// Sums `Taken` weights' gradients over one of `chunks` shares of the windows, into `partials`,
// which is [chunks, channels, weights]. That takes a thread, or a warp if channels are not last.
template <class Element, class T, class Int, int Taken, bool ChannelsLast, auto... Geometry>
struct DepthwiseFilters {
  using Images = DepthwiseImages<Element, Int, ChannelsLast, Geometry...>;
  static constexpr int lanes = ChannelsLast ? 1 : warp_size;
  struct Arguments {
    Images images;
    T* partials;
    Size chunks, chunk_length;
  };

  static KERNEL void run(const Arguments& all, unsigned block) {
    const Images& a = all.images;
    const ImageAxis<Int> down = a.down(), across = a.across();
    constexpr int shares = ceil_div(Images::weights, Taken);
    const Size worker = (Size{block} * default_threads + threadIdx.x) / lanes;
    const Int channel = worker % a.channels, chunk = worker / a.channels / shares;
    const int first = worker / a.channels % shares * Taken;
    if (chunk >= Int(all.chunks)) return;

    T sums[Taken] = {};
    const Int end =
        least<Int>((chunk + 1) * all.chunk_length, a.batch * down.windows * across.windows);
    for (Int window = chunk * Int(all.chunk_length) + threadIdx.x % lanes; window < end;
         window += lanes) {
      const Int line = window / Int(across.windows), image = line / Int(down.windows);
      const Int at_row = line % Int(down.windows), at_column = window % Int(across.windows);
      const T factor = a.response(image, channel, at_row, at_column);
#pragma unroll
      for (int i = 0; i < Taken; ++i) {
        const Int row = down.position(at_row, (first + i) / Images::width);
        const Int column = across.position(at_column, (first + i) % Images::width);
        const bool is_inside = down.holds(row) && across.holds(column);
        sums[i] = fma(factor, is_inside ? T(a.pixel(image, channel, row, column)) : 0, sums[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < Taken; ++i) {
#pragma unroll
      for (int half = lanes / 2; half != 0; half /= 2)
        sums[i] += __shfl_down_sync(full_mask, sums[i], half);
      if (threadIdx.x % lanes == 0 && first + i < Images::weights) {
        all.partials[(chunk * a.channels + channel) * Images::weights + first + i] = sums[i];
      }
    }
  }
};
