#include "backends/cpu/sparse.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/convert.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

constexpr int64_t most_listed = 1 << 19;
constexpr int64_t panel_bytes = 24 * 1024;

// The nonzeros of a: for each run of `depth` terms, row after row.
template <class T>
class Nonzeros {
 public:
  Nonzeros(Matrix<const T> a, int64_t rows, int64_t terms, int64_t depth, int64_t panel_width)
      : rows_(rows),
        depth_(depth),
        list_(rows * terms),
        starts_(divide_up(terms, depth) * rows + 1) {
    Nonzero<T>* next = list_.data();
    const Nonzero<T>** start = starts_.data();
    const auto step = static_cast<std::uint32_t>(panel_width);
    for_each_piece(terms, depth, [&](Range run) {
      const auto end = static_cast<std::uint32_t>(run.size()) * step;
      for (int64_t row = 0; row < rows; ++row) {
        *start++ = next;
        const T* const first = a.at(row, run.begin);
        int64_t at = 0;
#pragma GCC unroll 4
        for (std::uint32_t offset = 0; offset != end; offset += step, at += a.column_stride) {
          const T factor = first[at];
          *next = {factor, offset};
          next += is_zero(factor) ? 0 : 1;
        }
      }
    });
    *start = next;
  }

  const Nonzero<T>* const* rows_of(Range run) const {
    return starts_.data() + run.begin / depth_ * rows_;
  }

 private:
  // Comparing integers is twice as quick.
  static bool is_zero(T x) {
    return std::bit_cast<std::conditional_t<sizeof x == 4, std::uint32_t, std::uint64_t>>(x)
               << 1U ==
           0;
  }

  int64_t rows_;
  int64_t depth_;
  Scratch<Nonzero<T>> list_;
  Scratch<const Nonzero<T>*> starts_;
};

}  // namespace

template <class T>
bool repays_skipping_zeros(const Multiplication<T>& p) {
  constexpr int64_t samples = 64;
  constexpr int64_t most_nonzeros = 40;
  // Copying b takes many rows to repay, and listing a's nonzeros many columns.
  const int64_t fewest_rows = p.b.column_stride == 1 ? 48 : 128;
  const int64_t fewest_columns = 2 * SparseKernels<T>::most_vectors * kernels<T>().lanes;
  if (p.m < fewest_rows || p.n < fewest_columns || p.k < 8 || p.k * fewest_rows > most_listed ||
      !std::isfinite(p.scale)) {
    return false;
  }
  int64_t nonzeros = 0;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t shuffled = i * 27 % samples;
    nonzeros += *p.a.at(i * p.m / samples, shuffled * p.k / samples) != 0 ? 1 : 0;
  }
  return nonzeros <= most_nonzeros;
}

template <class T>
void multiply_skipping_zeros(const Multiplication<T>& product, Consumer<T>* consumer) {
  using Sparse = SparseKernels<T>;
  const KernelsOf<T>& table = kernels<T>();
  const int64_t vectors = even_piece(divide_up(product.n, table.lanes), Sparse::most_vectors);
  const int64_t width = vectors * table.lanes;
  const int64_t depth = even_piece(product.k, panel_bytes / (width * int64_t{sizeof(T)}));
  const int64_t height = even_piece(product.m, std::min<int64_t>(384, most_listed / product.k));
  const Scratch<T> panel(depth * width);
  const Scratch<T> results(consumer != nullptr ? height * width : 0);

  for_each_piece(product.m, height, [&](Range rows) {
    const Nonzeros<T> nonzeros(product.a.from(rows.begin, 0), rows.size(), product.k, depth, width);
    for_each_piece(product.n, width, [&](Range columns) {
      Multiplication<T> p = product.part(rows, columns);
      const auto multiply_nonzeros =
          table.sparse
              .multiply[std::max<int64_t>(divide_up(p.n, table.lanes) - Sparse::fewest_vectors, 0)];
      if (consumer != nullptr) p.c = {results.data(), p.n, 1};
      for_each_piece(p.k, depth, [&](Range terms) {
        Matrix<const T> b = p.b.from(terms.begin, 0);
        if (b.column_stride != 1) {
          copy<T>(b, {panel.data(), width, 1}, terms.size(), p.n);
          b = {panel.data(), width, 1};
        }
        const TileProduct<T> block{p.m,
                                   p.n,
                                   terms.size(),
                                   p.a.from(0, terms.begin),
                                   panel.data(),
                                   width,
                                   table.panel_width,
                                   p.c.data,
                                   p.c.row_stride,
                                   p.scale,
                                   p.addend.data,
                                   p.addend.row_stride};
        if (table.sparse.pack(b.data, b.row_stride, terms.size(), p.n, panel.data(), width)) {
          multiply_nonzeros(block, nonzeros.rows_of(terms));
        } else {
          table.multiply_tiles(block);
        }
        p.addend = p.c;
      });
      if (consumer != nullptr) consumer->consume(rows, columns, p.c);
    });
  });
}

template bool repays_skipping_zeros(const Multiplication<float>&);
template bool repays_skipping_zeros(const Multiplication<double>&);
template void multiply_skipping_zeros(const Multiplication<float>&, Consumer<float>*);
template void multiply_skipping_zeros(const Multiplication<double>&, Consumer<double>*);

}  // namespace tapewind::detail::cpu_backend
