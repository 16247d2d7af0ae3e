// Products of two matrices: how they are cut up for the caches and the threads.
#pragma once

#include "backends/cpu/kernels/table.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/support/scratch.hpp"

namespace tapewind::detail::cpu_backend {

// c = scale * (a b) + addend, where a is [m, k] and b is [k, n].
template <class T>
struct Gemm {
  Gemm part(Range rows, Range columns) const {
    Gemm part = *this;
    part.m = rows.size();
    part.n = columns.size();
    part.a = a.from(rows.begin, 0);
    part.b = b.from(0, columns.begin);
    if (c.data != nullptr) part.c = c.from(rows.begin, columns.begin);
    if (addend.data != nullptr) part.addend = addend.from(rows.begin, columns.begin);
    return part;
  }
  // In the units of parallel_for. Reading b costs as much as a few rows do.
  int64_t work() const { return (m + 4) * n * k / 4; }

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix<const T> a{};
  Matrix<const T> b{};
  Matrix<T> c{};  // It and `addend`, which may be c or absent, have column stride 1.
  T scale = 1;
  Matrix<const T> addend{};
};

// Takes a product's values in place of c, a block at a time, while they are still in the cache.
template <class T>
class Consumer {
 public:
  virtual void consume(Range rows, Range columns, Matrix<T> values) = 0;

 protected:
  ~Consumer() = default;
};

// Makes a product's left-hand factor, a block at a time, just before that is needed.
template <class T>
class Producer {
 public:
  virtual void produce(Range rows, Range terms, Matrix<T> values) const = 0;

  bool makes_columns = false;  // Whether `values` is to have dense columns, or dense rows.

 protected:
  ~Producer() = default;
};

// On this thread alone, with no a.
template <class T>
void multiply_here(const Producer<T>& producer, const Gemm<T>& product);

// On this thread alone. With a consumer there is no c, scale or addend.
template <class T>
void multiply_here(const Gemm<T>& product, Consumer<T>* consumer = nullptr);

// How many of `pieces` threads are to share out the rows, at most `most`, if the others share out
// the columns. The squarer their parts, the less each reads.
inline int threads_down(int pieces, int64_t rows, int64_t columns, int64_t most) {
  const auto edges = [&](int down) { return rows / down + columns / (pieces / down); };
  int best = 1;
  for (int down = 2; down <= std::min<int64_t>(pieces, most); ++down) {
    if (pieces % down == 0 && edges(down) <= edges(best)) best = down;
  }
  return best;
}

// Calls body(rows, columns) on `down` by `across` threads.
template <class Body>
void for_each_tile(int64_t rows, int down, int64_t columns, int across, const Body& body) {
  constexpr int64_t line = 16;
  const int64_t tiles = int64_t{down} * across;
  parallel_for(tiles, 1, tiles * least_work_per_thread, [&](Range own) {
    for (int64_t tile = own.begin; tile < own.end; ++tile) {
      const auto edge = [&](int64_t i) {
        return std::min(columns, ceil_div(columns, line) * i / across * line);
      };
      const Range some_rows{rows * (tile / across) / down, rows * (tile / across + 1) / down};
      const Range some_columns{edge(tile % across), edge(tile % across + 1)};
      if (some_rows.size() > 0 && some_columns.size() > 0) body(some_rows, some_columns);
    }
  });
}

// Calls body(rows, columns) for each thread's part of the result. In both x w^T and g^T x, a thread
// gets the same rows of a large w, which so stay in its cache from step to step.
template <class T, class Body>
void for_each_part(const Gemm<T>& product, const Body& body) {
  const Range rows{0, product.m};
  const Range columns{0, product.n};
  if (const int pieces = piece_count(product.m * product.n, product.work()); pieces >= 4) {
    const int down = threads_down(pieces, product.m, product.n, product.m);
    if (down > 1 && down < pieces)
      return for_each_tile(product.m, down, product.n, pieces / down, body);
  }
  const bool b_is_transposed = product.b.column_stride > 1;
  // Threads that share out the rows each read all of b, which takes a good many rows to repay.
  const bool rows_are_few = product.m < 64 * int64_t{piece_count(product.m, product.work())};
  if (product.n > product.m && (b_is_transposed || rows_are_few)) {
    const int64_t granule = b_is_transposed ? 2 : 16;
    parallel_for(product.n, granule, product.work(), [&](Range part) { body(rows, part); });
  } else {
    parallel_for(product.m, 2, product.work(), [&](Range part) { body(part, columns); });
  }
}

template <class T>
void multiply(const Gemm<T>& product) {
  for_each_part(product,
                [&](Range rows, Range columns) { multiply_here(product.part(rows, columns)); });
}

// A right-hand factor laid out as the tile kernel reads it best.
template <class T>
class Panels {
 public:
  // With room for a [k, n] matrix.
  Panels(int64_t k, int64_t n) : memory_(k * round_up(n, kernels<T>().panel_width)) {}

  void pack(Matrix<const T> b, int64_t k, int64_t n);
  // The product's b is taken from what was packed, starting at the first column of some panel.
  void multiply(const Gemm<T>& product, int64_t first_column = 0) const;

 private:
  Scratch<T> memory_;
};

// A [k, n] right-hand factor of many products. It is packed once, if they will repay that.
template <class T>
class PackedFactor {
 public:
  PackedFactor(Matrix<const T> b, int64_t k, int64_t n, int64_t usual_rows, int64_t uses);

  // c = a b + addend, where a has `rows` rows.
  void multiply(Matrix<const T> a, int64_t rows, Matrix<T> c, Matrix<const T> addend) const {
    multiply({.m = rows, .n = n_, .a = a, .c = c, .addend = addend});
  }
  // It supplies the product's k and b, of which that may use only the first columns.
  void multiply(Gemm<T> product) const;

 private:
  Matrix<const T> b_;
  int64_t k_;
  int64_t n_;
  bool is_packed_;
  Panels<T> panels_;
};

}  // namespace tapewind::detail::cpu_backend
