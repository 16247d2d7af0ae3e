// A line that fits its team's registers is read once. A longer one is read again from the end,
// where the cache is warmest.
#pragma once

#include "lines.cuh"

template <class T, class Index, bool Backward, bool Log, auto... Layout>
struct Softmax {
  using Share = lines::Share<T, Index, Layout...>;

  struct Arguments {
    const T* x;  // Going backward, the forward result.
    const T* gradient;
    T* out;
    Size lines, length, inner;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Share share(block, a.lines, a.length, a.inner);
    if constexpr (Backward) {
      backward(a, share);
    } else {
      forward(a, share);
    }
  }

 private:
  static KERNEL void forward(const Arguments& a, const Share& share) {
    lines::Exponentials<T, Share> line(share, a.x);
    const auto norm =
        Share::per_line([&](int i) { return Log ? log(line.sum[i]) : 1 / line.sum[i]; });
    for (Index round = share.last_round;; round -= Share::round_length) {
      Share::for_each(
          [&](int i, T& x) {
            x = Log ? (x - line.max[i]) - norm[i] : exp(x - line.max[i]) * norm[i];
          },
          line.held);
      share.store(a.out, round, line.held);
      if (round == 0) break;
      line.held = share.load(a.x, round - Share::round_length, 0);
    }
  }

  static KERNEL void backward(const Arguments& a, const Share& share) {
    typename Share::Round ys, gs;
    auto sum = Share::zeros();
    for (Index round = 0;; round += Share::round_length) {
      ys = share.load(a.x, round, 0);
      gs = share.load(a.gradient, round, 0);
      auto part = Share::zeros();
      Share::for_each([&](int i, T y, T g) { part[i] = Log ? part[i] + g : fma(g, y, part[i]); },
                      ys, gs);
      sum = Share::per_line([&](int i) { return sum[i] + part[i]; });
      if (round == share.last_round) break;
    }
    sum = Share::team_sum(sum);
    for (Index round = share.last_round;; round -= Share::round_length) {
      Share::for_each([&](int i, T y, T& g) { g = Log ? g - exp(y) * sum[i] : y * (g - sum[i]); },
                      ys, gs);
      share.store(a.out, round, gs);
      if (round == 0) break;
      ys = share.load(a.x, round - Share::round_length, 0);
      gs = share.load(a.gradient, round - Share::round_length, 0);
    }
  }
};

// Many short rows that packs do not divide. A block moves its rows through shared memory in whole
// packs, and there each thread takes one row of at most `Packs` packs' length.
template <class T, bool Backward, bool Log, int Packs>
struct StagedSoftmax {
  static constexpr int width = 16 / sizeof(T);
  using Rows = Softmax<T, unsigned, Backward, Log, false, 1, Packs * width, 1, 1, usual_threads, 1>;
  using Arguments = typename Rows::Arguments;

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size first_row = Size{block} * usual_threads;
    const Size first = first_row * a.length;
    const int rows = least<Size>(usual_threads, a.lines - first_row);
    const int count = rows * static_cast<int>(a.length);
    T* const x = shared_memory<T>();
    T* const gradient = x + usual_threads * a.length;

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
      const int at = (p * usual_threads + threadIdx.x) * width;
      if (at + width <= count) packs[p] = load_pack<width>(source + at);
    }
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      const int at = (p * usual_threads + threadIdx.x) * width;
      if (at + width <= count) store_pack(destination + at, packs[p]);
    }
    const int leftover = count / width * width + threadIdx.x;
    if (leftover < count) destination[leftover] = source[leftover];
  }
};
