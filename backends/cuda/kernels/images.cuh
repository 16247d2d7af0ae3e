// Kernels that slide windows over images. `Int` is signed, since padding lies before position 0.
#pragma once

#include "functions.cuh"

// One axis of an image; lowering/images.hpp writes it.
template <class Int>
struct ImageAxis {
  Size size, window, windows, stride, padding, dilation;

  KERNEL Int position(Int number, Int element) const {
    return number * Int(stride) + element * Int(dilation) - Int(padding);
  }
  KERNEL bool holds(Int position) const { return position >= 0 && position < Int(size); }
  // The window whose given element lies at `position`, or -1.
  KERNEL Int window_with(Int position, Int element) const {
    const Int start = position + Int(padding) - element * Int(dilation);
    const Int number = start / Int(stride);
    return start >= 0 && number * Int(stride) == start && number < Int(windows) ? number : -1;
  }
};

template <bool ChannelsLast, class Int>
KERNEL Int image_offset(Int image, Int channel, Int pixel, Int channels, Int area) {
  return ChannelsLast ? (image * area + pixel) * channels + channel
                      : (image * channels + channel) * area + pixel;
}

template <class T, class Int>
struct MaxPool {
  struct Arguments {
    const T* x;
    T* maxima;
    Size* positions;
    Size count;
    ImageAxis<Int> down, across;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Int result = Int(block) * default_threads + Int(threadIdx.x);
    if (result >= Int(a.count)) return;
    const Int line = result / Int(a.across.windows);
    const T* image = a.x + line / Int(a.down.windows) * Int(a.down.size * a.across.size);
    Int best = -1;
    T greatest{};
    for (Int i = 0; i < Int(a.down.window); ++i) {
      for (Int j = 0; j < Int(a.across.window); ++j) {
        const Int row = a.down.position(line % Int(a.down.windows), i);
        const Int column = a.across.position(result % Int(a.across.windows), j);
        if (!a.down.holds(row) || !a.across.holds(column)) continue;
        const Int position = row * Int(a.across.size) + column;
        const T value = image[position];
        if (best >= 0 && (greatest != greatest || value <= greatest)) continue;
        best = position;
        greatest = value;
      }
    }
    a.maxima[result] = greatest;
    a.positions[result] = best;
  }
};

// Each group is a matrix product whose factors are gathered as they are needed:
//
//   result    m            n                      k
//   y         out channel  image, window          in channel, weight
//   x         in channel   image, pixel           out channel, weight
//   filters   out channel  in channel, weight     image, window
//
// A block takes a tile of the result over one chunk of k; each chunk has a whole result of its own.
template <class T, class Int, convolution_role::Role Result, int RowsEach, bool ChannelsLast>
struct Convolution : ConvolutionTile {
  using Role = convolution_role::Role;
  static constexpr int block_m = side * RowsEach;
  static constexpr int a_pitch = pitch(block_m), b_pitch = pitch(block_n);
  static constexpr int a_loads = block_m * block_k / default_threads;
  static constexpr int b_loads = block_n * block_k / default_threads;

  struct Arguments {
    T *x, *filters, *y;
    Size m, n, k, chunk_length, groups, in_channels, out_channels;
    ImageAxis<Int> down, across;
  };

  // An element of a stack of planes.
  struct Place {
    KERNEL Place(Int number, Size height, Size width)
        : plane(number / Int(height * width)),
          row(number / Int(width) % Int(height)),
          column(number % Int(width)) {}
    Int plane, row, column;
  };

  // The three arrays, as one group sees them.
  struct Group {
    KERNEL Place weight(Int i) const { return {i, a.down.window, a.across.window}; }
    KERNEL Place window(Int i) const { return {i, a.down.windows, a.across.windows}; }
    KERNEL Place pixel(Int i) const { return {i, a.down.size, a.across.size}; }

    KERNEL T& x(Int image, Int channel, Int row, Int column) const {
      const Int pixel = row * Int(a.across.size) + column;
      return a.x[image_offset<ChannelsLast, Int>(image, number * Int(a.in_channels) + channel,
                                                 pixel, a.groups * a.in_channels,
                                                 a.down.size * a.across.size)];
    }
    KERNEL T& y(Int image, Int channel, Int row, Int column) const {
      const Int pixel = row * Int(a.across.windows) + column;
      return a.y[image_offset<ChannelsLast, Int>(image, number * Int(a.out_channels) + channel,
                                                 pixel, a.groups * a.out_channels,
                                                 a.down.windows * a.across.windows)];
    }
    KERNEL T& filter(Int channel, Int weight) const {
      const Int area = a.down.window * a.across.window;
      if constexpr (ChannelsLast) weight = weight % area * Int(a.in_channels) + weight / area;
      return a
          .filters[(number * Int(a.out_channels) + channel) * Int(a.in_channels) * area + weight];
    }

    KERNEL T left(Int m, Int k) const {
      if constexpr (Result == Role::y) return filter(m, k);
      const Int area = a.down.window * a.across.window;
      if constexpr (Result == Role::x) return filter(k / area, m * area + k % area);
      const Place at = window(k);
      return y(at.plane, m, at.row, at.column);
    }

    KERNEL T right(Int k, Int n) const {
      const Place within = weight(Result == Role::filters ? n : k);
      if constexpr (Result == Role::x) {
        const Place at = pixel(n);
        const Int row = a.down.window_with(at.row, within.row);
        const Int column = a.across.window_with(at.column, within.column);
        return row >= 0 && column >= 0 ? y(at.plane, within.plane, row, column) : 0;
      } else {
        const Place at = window(Result == Role::filters ? k : n);
        const Int row = a.down.position(at.row, within.row);
        const Int column = a.across.position(at.column, within.column);
        const bool is_inside = a.down.holds(row) && a.across.holds(column);
        return is_inside ? x(at.plane, within.plane, row, column) : 0;
      }
    }

    KERNEL T& result(Int m, Int n) const {
      if constexpr (Result == Role::filters) return filter(m, n);
      const Place at = Result == Role::x ? pixel(n) : window(n);
      return Result == Role::x ? x(at.plane, m, at.row, at.column)
                               : y(at.plane, m, at.row, at.column);
    }

    const Arguments& a;
    Int number;
  };

  // Which element of a tile a thread moves. Neighbouring threads take neighbours in memory.
  struct TileCoord {
    KERNEL TileCoord(int load, int breadth, bool along_k) {
      constexpr unsigned threads = default_threads;
      const unsigned run = along_k ? block_k : breadth;
      const int near = threadIdx.x % run, far = threadIdx.x / run + load * (threads / run);
      k = along_k ? near : far;
      outer = along_k ? far : near;
    }
    int k, outer;
  };
  static KERNEL TileCoord a_coord(int load) { return {load, block_m, true}; }
  static KERNEL TileCoord b_coord(int load) { return {load, block_n, Result == Role::filters}; }

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned tiles_m = ceil_div<Int>(a.m, block_m), tiles_n = ceil_div<Int>(a.n, block_n);
    const Int first_n = Int(block % tiles_n) * block_n;
    const Int first_m = Int(block / tiles_n % tiles_m) * block_m;
    const Group group{a, Int(block / tiles_n / tiles_m % unsigned(a.groups))};
    const Int chunk = block / tiles_n / tiles_m / unsigned(a.groups);
    const Int first_k = chunk * Int(a.chunk_length);
    const Int end_k = least<Int>(first_k + Int(a.chunk_length), a.k);

    T next_a[a_loads], next_b[b_loads];
    const auto fetch = [&](Int start) {
#pragma unroll
      for (int load = 0; load < a_loads; ++load) {
        const Int m = first_m + a_coord(load).outer, k = start + a_coord(load).k;
        next_a[load] = m < Int(a.m) && k < end_k ? group.left(m, k) : 0;
      }
#pragma unroll
      for (int load = 0; load < b_loads; ++load) {
        const Int n = first_n + b_coord(load).outer, k = start + b_coord(load).k;
        next_b[load] = n < Int(a.n) && k < end_k ? group.right(k, n) : 0;
      }
    };

    T* const tile_a = shared_memory<T>();
    T* const tile_b = tile_a + block_k * a_pitch;
    const int own_m = threadIdx.x / side * RowsEach, own_n = threadIdx.x % side * columns_each;
    T sums[RowsEach][columns_each] = {};
    fetch(first_k);
#pragma unroll 1
    for (Int start = first_k; start < end_k; start += block_k) {
      __syncthreads();
#pragma unroll
      for (int load = 0; load < a_loads; ++load) {
        tile_a[a_coord(load).k * a_pitch + a_coord(load).outer] = next_a[load];
      }
#pragma unroll
      for (int load = 0; load < b_loads; ++load) {
        tile_b[b_coord(load).k * b_pitch + b_coord(load).outer] = next_b[load];
      }
      __syncthreads();
      if (start + block_k < end_k) fetch(start + block_k);
      accumulate(tile_a + own_m, tile_b + own_n, sums);
    }

    const Int chunk_offset = chunk * Int(a.groups * a.m * a.n);
#pragma unroll
    for (int i = 0; i < RowsEach; ++i) {
#pragma unroll
      for (int j = 0; j < columns_each; ++j) {
        const Int m = first_m + own_m + i, n = first_n + own_n + j;
        if (m < Int(a.m) && n < Int(a.n)) (&group.result(m, n))[chunk_offset] = sums[i][j];
      }
    }
  }

  static KERNEL void accumulate(const T* rows, const T* columns,
                                T (&sums)[RowsEach][columns_each]) {
#pragma unroll
    for (int k = 0; k < block_k; ++k) {
      const auto left = load_pack<RowsEach>(rows + k * a_pitch);
      const auto right = load_pack<columns_each>(columns + k * b_pitch);
#pragma unroll
      for (int i = 0; i < RowsEach; ++i) {
#pragma unroll
        for (int j = 0; j < columns_each; ++j) sums[i][j] = fma(left[i], right[j], sums[i][j]);
      }
    }
  }
};
