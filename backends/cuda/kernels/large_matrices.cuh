// What comes before and after NVIDIA's factorisations, whose matrices are column-major, and the
// squarings of a large matrix.
#pragma once

#include "small_matrices.cuh"

template <class T>
using Matrices = small_matrices::Stack<const T>;

KERNEL Size thread_in_grid(unsigned block) { return Size(block) * default_threads + threadIdx.x; }

// A thread for each element of the contiguous result. A matrix with no data is the identity.
template <class T>
struct Rearrange {
  struct Arguments {
    Matrices<T> from;
    T* to;
    const T* scales;  // To divide each matrix by. It may be absent.
    const int* order;
    Size order_stride, how, items, rows, columns;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size at = thread_in_grid(block);
    const Size item = at / (a.rows * a.columns), row = at / a.columns % a.rows,
               column = at % a.columns;
    if (item >= a.items) return;
    const auto how = static_cast<Rearrangement>(a.how);
    const auto row_if = [&](Rearrangement permuting) {
      return how == permuting ? a.order[item * a.order_stride + row] : row;
    };
    const Size source = row_if(Rearrangement::gather_rows);
    T element = a.from.data != nullptr ? a.from(item, source, column) : T(source == column);
    if (a.scales != nullptr) element /= a.scales[item];
    if (how == Rearrangement::lower && column > row) element = 0;
    if (how == Rearrangement::upper && column < row) element = 0;
    a.to[(item * a.rows + row_if(Rearrangement::scatter_rows)) * a.columns + column] = element;
  }
};

// A thread for each pivot. cuSOLVER's `failures` count from 1, and may be absent.
template <class T>
struct CheckPivots {
  struct Arguments {
    Matrices<T> matrices;
    const int* failures;
    Faults* faults;
    Size fault, items, n;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size item = thread_in_grid(block) / a.n, i = thread_in_grid(block) % a.n;
    if (item >= a.items) return;
    const auto fault = static_cast<FaultKind>(a.fault);
    const int failure = a.failures != nullptr ? a.failures[item] : 0;
    if (failure <= 0) return check_pivot(a.matrices, item, i, fault, a.faults);
    if (i == 0) report(a.faults, fault, item, failure - 1);
  }
};

// Each thread follows one row back through the swaps, which count from 1.
template <class T>
struct OrderOfSwaps {
  struct Arguments {
    const int* swaps;
    int* order;
    T* parity;
    Size items, n;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size at = thread_in_grid(block), item = at / a.n;
    if (item >= a.items) return;
    int row = at % a.n;
    bool is_odd = false;
    for (int k = a.n - 1; k >= 0; --k) {
      const int other = least<unsigned>(a.swaps[item * a.n + k] - 1, a.n - 1);
      row = row == k ? other : row == other ? k : row;
      is_odd ^= other != k;
    }
    a.order[at] = row;
    if (at % a.n == 0) a.parity[item] = is_odd ? -1 : 1;
  }
};

// Of read(0) to read(count - 1), by a whole warp. Infinite if any is NaN.
template <class T, class Read>
KERNEL T greatest_in_warp(Size count, Read read) {
  T greatest = 0;
  for (Size i = threadIdx.x % warp_size; i < count; i += warp_size) {
    const T element = read(i);
    greatest = fmax(greatest, element == element ? fabs(element) : infinity<T>());
  }
  for (int distance = 1; distance < warp_size; distance *= 2) {
    greatest = fmax(greatest, __shfl_xor_sync(full_mask, greatest, distance));
  }
  return greatest;
}

// Two launches, with a warp for each column. The first measures them, and the second copies them,
// times the matrix's `balancing_scale`. If that is NaN it writes zeros, so that iterations end.
//
// A symmetric matrix is also shifted by a few roundings. Otherwise, what cuSOLVER's reflections
// leave of one as plain as all ones shrinks until it underflows, and its vectors are not
// orthogonal.
template <class T, bool Copies>
struct BalanceColumns {
  struct Arguments {
    Matrices<T> from;
    T *magnitudes, *to, *scales, *shifts;
    Size is_lower, items, m, n;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size warp = thread_in_grid(block) / warp_size, item = warp / a.n, column = warp % a.n;
    if (item >= a.items) return;
    const int lane = threadIdx.x % warp_size;
    const auto read = [&](Size row) {
      return a.is_lower != 0 && row < column ? T(0) : a.from(item, row, column);
    };
    if constexpr (Copies) {
      const T greatest =
          greatest_in_warp<T>(a.n, [&](Size i) { return a.magnitudes[item * a.n + i]; });
      const T scale = small_matrices::balancing_scale(greatest);
      const bool shifts = a.is_lower != 0 && greatest * scale > 0;
      const T shift = shifts ? ldexp(T(1), ilogb(greatest * scale) - 48) : 0;
      for (Size row = lane; row < a.m; row += warp_size) {
        a.to[warp * a.m + row] =
            scale == scale ? read(row) * scale + (row == column ? shift : 0) : 0;
      }
      if (column != 0 || lane != 0) return;
      a.scales[item] = scale;
      a.shifts[item] = shift;
    } else {
      const T magnitude = greatest_in_warp<T>(a.m, read);
      if (lane == 0) a.magnitudes[warp] = magnitude;
    }
  }
};

// A warp takes the shift and scale out of each value, and gives its vector the `orientation`, and
// so too the left one, if there is one. cuSOLVER leaves close eigenvalues out of order by a
// rounding or two, so none is given as less than one before it.
template <class T>
struct Orient {
  struct Arguments {
    T *values, *right, *left;
    const T *found, *scales, *shifts;
    Size items, m, n;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size warp = thread_in_grid(block) / warp_size, item = warp / a.n;
    if (item >= a.items) return;
    const int lane = threadIdx.x % warp_size;
    T* const vector = a.right + warp * a.n;
    const T greatest = greatest_in_warp<T>(a.n, [&](Size i) { return vector[i]; });
    T sign = 1;
    for (Size first = 0; first < a.n; first += warp_size) {
      const T element = first + lane < a.n ? vector[first + lane] : 0;
      const unsigned large =
          __ballot_sync(full_mask, fabs(element) >= greatest * T(small_matrices::near_tie));
      if (large == 0) continue;
      sign = __shfl_sync(full_mask, element, __ffs(large) - 1) < 0 ? -1 : 1;
      break;
    }

    sign += 0 * a.scales[item];
    T value = a.found[warp];
    for (Size i = item * a.n + lane; i < warp && a.left == nullptr; i += warp_size)
      value = a.found[i] > value ? a.found[i] : value;
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const T other = __shfl_xor_sync(full_mask, value, distance);
      value = other > value ? other : value;
    }
    if (lane == 0) a.values[warp] = (value - a.shifts[item]) / a.scales[item];
    for (Size i = lane; i < a.n; i += warp_size) vector[i] *= sign;
    for (Size i = lane; i < a.m && a.left != nullptr; i += warp_size)
      a.left[warp * a.m + i] *= sign;
  }
};

// One of as many launches as a matrix could need. The squares alternate between the result and
// spare memory, and end in the result.
template <class T>
struct SquareOnce {
  struct Arguments {
    Matrices<T> first, counts;
    T *result, *spare;
    Size step, n;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    constexpr int side = SquareTile::side, depth = SquareTile::depth, pitch = SquareTile::pitch;
    constexpr int each = 4, threads_across = side / each;
    const Size n = a.n, tiles = ceil_div<Size>(n, side), item = block / (tiles * tiles);
    const T count = a.counts(item, 0, 0);
    const int left = (count > 0 ? int(count) : 0) - a.step;
    if (left <= 0 && a.step != 0) return;
    const bool ends_in_result = left % 2 == 1 || left == 0;
    const Matrices<T> x =
        a.step == 0 ? a.first : Matrices<T>{ends_in_result ? a.spare : a.result, n * n, n, 1};
    const auto element = [&](Size i, Size j) { return i < n && j < n ? x(item, i, j) : T(0); };
    const Size top = block / tiles % tiles * side, leftmost = block % tiles * side;
    const int row = threadIdx.x / threads_across * each,
              column = threadIdx.x % threads_across * each;

    T* const downs = shared_memory<T>();
    T* const acrosses = downs + depth * pitch;
    T sums[each][each] = {};
    for (Size k = 0; k < n && left != 0; k += depth) {
      __syncthreads();
#pragma unroll
      for (int turn = 0; turn < side * depth / default_threads; ++turn) {
        const int i = turn * default_threads + threadIdx.x;
        downs[i % depth * pitch + i / depth] = element(top + i / depth, k + i % depth);
        acrosses[i / side * pitch + i % side] = element(k + i / side, leftmost + i % side);
      }
      __syncthreads();
#pragma unroll
      for (int term = 0; term < depth; ++term) {
        const Pack<T, each> down = load_pack<each>(downs + term * pitch + row);
        const Pack<T, each> across = load_pack<each>(acrosses + term * pitch + column);
#pragma unroll
        for (int i = 0; i < each * each; ++i) {
          sums[i / each][i % each] =
              fma(down[i / each], across[i % each], sums[i / each][i % each]);
        }
      }
    }
    T* const to = (ends_in_result ? a.result : a.spare) + item * n * n;
#pragma unroll
    for (int at = 0; at < each * each; ++at) {
      const Size i = top + row + at / each, j = leftmost + column + at % each;
      if (i < n && j < n) to[i * n + j] = left == 0 ? x(item, i, j) : sums[at / each][at % each];
    }
  }
};
