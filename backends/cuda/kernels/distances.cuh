#pragma once

#include "common.cuh"

// Tiled as a product is. The threads stand in a square, and each has 4 by 4 results.
template <class T>
struct Distances {
  struct Arguments {
    const T *a, *b;
    T* result;
    Size m, n, width;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned across = ceil_div<Size>(a.n, side), down = ceil_div<Size>(a.m, side);
    const Size item = block / across / down;
    const Size top = Size{block / across % down} * side, left = Size{block % across} * side;
    const T* const points = a.a + (item * a.m + top) * a.width;
    const T* const others = a.b + (item * a.n + left) * a.width;
    const int rows = least<Size>(side, a.m - top), columns = least<Size>(side, a.n - left);
    const int row = threadIdx.x / threads_across * each, column = threadIdx.x % threads_across;

    T* const of_rows = shared_memory<T>();
    T* const of_columns = of_rows + depth * pitch;
    T squares[each][each] = {};
    for (Size first = 0; first < a.width; first += depth) {
      const int count = least<Size>(depth, a.width - first);
      stage(points + first, rows, count, a.width, of_rows);
      stage(others + first, columns, count, a.width, of_columns);
      __syncthreads();
#pragma unroll 4
      for (int k = 0; k < count; ++k) {
        const Pack<T, each> own = load_pack<each>(of_rows + k * pitch + row);
#pragma unroll
        for (int j = 0; j < each; ++j) {
          const T other = of_columns[k * pitch + column + j * threads_across];
#pragma unroll
          for (int i = 0; i < each; ++i)
            squares[i][j] = fma(own[i] - other, own[i] - other, squares[i][j]);
        }
      }
      __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < each; ++i) {
#pragma unroll
      for (int j = 0; j < each; ++j) {
        const int other = column + j * threads_across;
        if (row + i >= rows || other >= columns) continue;
        const bool is_lost = squares[i][j] < least_sum || isinf(squares[i][j]);
        a.result[(item * a.m + top + row + i) * a.n + left + other] =
            is_lost
                ? scaled_distance(points + (row + i) * a.width, others + other * a.width, a.width)
                : sqrt(squares[i][j]);
      }
    }
  }

 private:
  static constexpr int side = DistanceTile::side, depth = DistanceTile::depth,
                       pitch = DistanceTile::pitch;
  static constexpr int each = 4, threads_across = side / each;
  // Below this, terms that matter may have vanished.
  static constexpr T least_sum = is_same<T, float> ? 0x1p-103 : 0x1p-970;

  // Writes a tile as [coordinate, point].
  static KERNEL void stage(const T* points, int rows, int count, Size width, T* tile) {
    const int k = threadIdx.x % depth;
#pragma unroll
    for (int i = 0; i < side; i += default_threads / depth) {
      const int row = i + threadIdx.x / depth;
      tile[k * pitch + row] = row < rows && k < count ? points[row * width + k] : T{0};
    }
  }

  // For the few whose squares leave the range: they are measured in the greatest difference.
  static __noinline__ T scaled_distance(const T* a, const T* b, Size width) {
    T unit = 0;
    for (Size k = 0; k < width; ++k) unit = fmax(unit, fabs(a[k] - b[k]));
    if (unit == 0 || isinf(unit)) return unit;
    T squares = 0;
    for (Size k = 0; k < width; ++k) squares += (a[k] - b[k]) / unit * ((a[k] - b[k]) / unit);
    return unit * sqrt(squares);
  }
};
