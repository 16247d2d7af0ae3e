// Products that are too thin or too small for register tiles. They read each factor as it lies.
#include <algorithm>

#include "backends/cpu/kernels/halves.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

// Of `width` of b's columns, which are dense, from `first` on.
template <class T, class From, int height, int width>
void dot_columns(const ThinGemm<T>& p, int64_t first) {
  const int64_t stride = p.b.column_stride;
  const From* const b = static_cast<const From*>(p.b.data) + first * stride;
  std::array<std::array<Vector<T>, width>, height> sums;
  unroll<height>([&](int i) { unroll<width>([&](int j) { sums[i][j] = Vector<T>{}; }); });
  const auto add_terms = [&](int64_t at, int64_t count) {
    unroll<width>([&](int j) {
      // Short columns end before the processor's prefetchers have caught up.
      prefetch(b, (j + width) * stride + at);
      const Vector<T> column = load_as<T>(b + j * stride + at, count);
      unroll<height>([&](int i) {
        sums[i][j] = multiply_add(load(p.a.at(i, 0) + at, count), column, sums[i][j]);
      });
    });
  };
  int64_t at = 0;
  for (; at + lanes<T> <= p.k; at += lanes<T>) add_terms(at, lanes<T>);
  if (at < p.k) add_terms(at, p.k - at);
  unroll<height>([&](int i) {
    unroll<width>([&](int j) { *p.c.at(i, first + j) = sum_of_lanes(sums[i][j]); });
  });
}

// Adds the terms of `depth` of b's rows, which are dense, from `first` on.
template <class T, class From, int height, int depth>
void add_rows(const ThinGemm<T>& p, int64_t first) {
  const int64_t stride = p.b.row_stride;
  const From* const b = static_cast<const From*>(p.b.data) + first * stride;
  std::array<std::array<T, depth>, height> factors;
  unroll<height>(
      [&](int i) { unroll<depth>([&](int j) { factors[i][j] = *p.a.at(i, first + j); }); });
  const Matrix<T> c = p.c;
  const auto add_terms = [&](int64_t at, int64_t count) {
    std::array<Vector<T>, height> sums;
    unroll<height>([&](int i) { sums[i] = Vector<T>{}; });
    unroll<depth>([&](int j) {
      prefetch(b, (j + depth) * stride + at);
      const Vector<T> row = load_as<T>(b + j * stride + at, count);
      unroll<height>([&](int i) { sums[i] = multiply_add(splat(factors[i][j]), row, sums[i]); });
    });
    unroll<height>(
        [&](int i) { store(c.at(i, 0) + at, load(c.at(i, 0) + at, count) + sums[i], count); });
  };
  const int64_t n = p.n;
  int64_t at = 0;
  for (; at + lanes<T> <= n; at += lanes<T>) add_terms(at, lanes<T>);
  if (at < n) add_terms(at, n - at);
}

template <class T, class From, int height>
[[gnu::flatten, gnu::noinline]] void multiply_rows(const ThinGemm<T>& p) {
  int64_t done = 0;
  if (p.b.column_stride != 1) {
    constexpr int width = height <= 2 || vector_bytes == 64 ? 4 : 2;
    for (; done + width <= p.n; done += width) dot_columns<T, From, height, width>(p, done);
    for (; done < p.n; ++done) dot_columns<T, From, height, 1>(p, done);
    return;
  }
  constexpr int depth = 8;
  unroll<height>([&](int i) { std::memset(p.c.at(i, 0), 0, p.n * sizeof(T)); });
  for (; done + depth <= p.k; done += depth) add_rows<T, From, height, depth>(p, done);
  for (; done < p.k; ++done) add_rows<T, From, height, 1>(p, done);
}

template <class T, class From>
void multiply_thin(const ThinGemm<T>& p) {
  static_assert(ThinGemm<T>::most_rows == 4);
  if (p.m == 1) return multiply_rows<T, From, 1>(p);
  if (p.m == 2) return multiply_rows<T, From, 2>(p);
  p.m == 3 ? multiply_rows<T, From, 3>(p) : multiply_rows<T, From, 4>(p);
}

template <class T>
[[gnu::flatten]] void multiply_small(const SmallGemms<T>& products) {
  SmallGemms<T> p = products;
  std::array<Vector<T>, SmallGemms<T>::most_terms> rows;
  for (; p.count > 0; --p.count, p.a.data += p.a_stride, p.b.data += p.b_stride) {
    for (int64_t term = 0; term < p.k; ++term) {
      Vector<T> row{};
      if (p.b.column_stride == 1) {
        row = load(p.b.at(term, 0), p.n);
      } else {
        for (int64_t j = 0; j < p.n; ++j) {
          row = first_lanes<T>(j) ? row : splat(*p.b.at(term, j));
        }
      }
      rows[term] = row;
    }
    for (int64_t i = 0; i < p.m; ++i, p.c += p.n) {
      Vector<T> sum{};
      for (int64_t term = 0; term < p.k; ++term) {
        sum = multiply_add(splat(*p.a.at(i, term)), rows[term], sum);
      }
      store(p.c, sum, p.n);
    }
  }
}

template <class T, class... Factors>
void add_thin_kernels(KernelsOf<T>& kernels) {
  ((kernels.multiply_thin[static_cast<std::size_t>(dtype_for<Factors>)] =
        multiply_thin<T, Factors>),
   ...);
  kernels.multiply_small = multiply_small<T>;
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_thin<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  TAPEWIND_LEVEL::add_thin_kernels<float, float, BFloat16, Float16>(kernels.float32);
  TAPEWIND_LEVEL::add_thin_kernels<double, double>(kernels.float64);
}

}  // namespace tapewind::detail::cpu_backend
