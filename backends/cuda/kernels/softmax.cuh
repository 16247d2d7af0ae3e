// A line that fits its group's registers is read once. A longer one is read again from the end,
// where the cache is warmest.
#pragma once

#include "lines.cuh"

template <class T, class X, class Gradient, class Out, class Index, bool Backward, bool Log,
          auto... Layout>
struct Softmax {
  using Fragment = lines::Fragment<T, Index, Layout...>;

  struct Arguments {
    const X* x;  // Going backward, the forward result.
    const Gradient* gradient;
    Out* out;
    Size lines, length, inner;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Fragment fragment(block, a.lines, a.length, a.inner);
    if constexpr (Backward) {
      backward(a, fragment);
    } else {
      forward(a, fragment);
    }
  }

 private:
  static KERNEL void forward(const Arguments& a, const Fragment& fragment) {
    lines::Exponentials<T, Fragment> line(fragment, a.x);
    const auto norm =
        Fragment::per_line([&](int i) { return Log ? log(line.sum[i]) : 1 / line.sum[i]; });
    for (Index round = fragment.last_round;; round -= Fragment::round_length) {
      Fragment::for_each(
          [&](int i, T& x) {
            x = Log ? (x - line.max[i]) - norm[i] : exp(x - line.max[i]) * norm[i];
          },
          line.held);
      fragment.store(a.out, round, line.held);
      if (round == 0) break;
      line.held = fragment.load(a.x, round - Fragment::round_length, 0);
    }
  }

  static KERNEL void backward(const Arguments& a, const Fragment& fragment) {
    typename Fragment::Round ys, gs;
    auto sum = Fragment::zeros();
    for (Index round = 0;; round += Fragment::round_length) {
      ys = fragment.load(a.x, round, 0);
      gs = fragment.load(a.gradient, round, 0);
      auto part = Fragment::zeros();
      Fragment::for_each([&](int i, T y, T g) { part[i] = Log ? part[i] + g : fma(g, y, part[i]); },
                         ys, gs);
      sum = Fragment::per_line([&](int i) { return sum[i] + part[i]; });
      if (round == fragment.last_round) break;
    }
    sum = Fragment::group_sum(sum);
    for (Index round = fragment.last_round;; round -= Fragment::round_length) {
      Fragment::for_each(
          [&](int i, T y, T& g) { g = Log ? g - exp(y) * sum[i] : y * (g - sum[i]); }, ys, gs);
      fragment.store(a.out, round, gs);
      if (round == 0) break;
      ys = fragment.load(a.x, round - Fragment::round_length, 0);
      gs = fragment.load(a.gradient, round - Fragment::round_length, 0);
    }
  }
};

// Many short rows that packs do not divide. A block moves its rows through shared memory in whole
// packs, and there each thread takes one row of at most `Packs` packs' length.
template <class T, bool Backward, bool Log, int Packs>
struct StagedSoftmax {
  static constexpr int width = 16 / sizeof(T);
  using Rows = Softmax<T, T, T, T, unsigned, Backward, Log, false, 1, Packs * width, 1, 1,
                       default_threads, 1>;
  using Arguments = typename Rows::Arguments;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size first_row = Size{block} * default_threads;
    const Size first = first_row * a.length;
    const int rows = least<Size>(default_threads, a.lines - first_row);
    const int count = rows * static_cast<int>(a.length);
    T* const x = shared_memory<T>();
    T* const gradient = x + default_threads * a.length;

    copy(a.x + first, x, count);
    if constexpr (Backward) copy(a.gradient + first, gradient, count);
    __syncthreads();
    Rows::run({x, gradient, x, rows, a.length, 1}, 0);
    __syncthreads();
    copy(x, a.out + first, count);
  }

 private:
  static KERNEL void copy(const T* source, T* destination, int count) {
    Pack<T, width> packs[Packs];
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      const int at = (p * default_threads + threadIdx.x) * width;
      if (at + width <= count) packs[p] = load_pack<width>(source + at);
    }
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      const int at = (p * default_threads + threadIdx.x) * width;
      if (at + width <= count) store_pack(destination + at, packs[p]);
    }
    const int leftover = count / width * width + threadIdx.x;
    if (leftover < count) destination[leftover] = source[leftover];
  }
};
