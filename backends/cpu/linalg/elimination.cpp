// Each algorithm halves its matrix until the kernels can take it, and joins the halves by a
// product.
#include "backends/cpu/linalg/elimination.hpp"

#include <cmath>
#include <numeric>

#include "core/instructions/small_matrices.hpp"

namespace tapewind::detail::cpu_backend::blocked {
namespace {

constexpr int64_t leaf_size = FactorKernels<float>::most_rows;

template <class T>
void substitute_by_halves(Given<T> a, bool is_upper, bool has_unit_diagonal, Matrix<T> x, int64_t n,
                          int64_t columns) {
  if (n <= leaf_size) {
    if (is_upper) {  // Backwards, it is a lower one.
      a = {a.at(n - 1, n - 1), -a.row_stride, -a.column_stride};
      x = {x.at(n - 1, 0), -x.row_stride, 1};
    }
    return kernels<T>().factors.substitute(a, has_unit_diagonal, x, n, columns);
  }
  Range first{0, first_half(n)};
  Range second{first.end, n};
  if (is_upper) std::swap(first, second);
  const auto solve_for = [&](Range rows) {
    substitute_by_halves(a.from(rows.begin, rows.begin), is_upper, has_unit_diagonal,
                         x.from(rows.begin, 0), rows.size(), columns);
  };
  solve_for(first);
  subtract_product(x.from(second.begin, 0), a.from(second.begin, first.begin),
                   x.from(first.begin, 0), second.size(), columns, first.size());
  solve_for(second);
}

// Replaces u's upper triangle by the factor's transpose.
template <class T>
void factor_upper(Matrix<T> u, int64_t n) {
  if (n <= leaf_size) {
    std::array<T, leaf_size> factors;
    for (int64_t k = 0; k < n; ++k) {
      T* const row = u.at(k, k);
      const int64_t rest = n - k - 1;
      for (int64_t i = 0; i < rest; ++i) factors[i] = row[i + 1] / row[0];
      kernels<T>().factors.subtract_outer(u.from(k + 1, k + 1), rest, rest, factors.data(),
                                          row + 1);
      row[0] = std::sqrt(row[0]);
      for (int64_t i = 0; i < rest; ++i) row[i + 1] = factors[i] * row[0];
    }
    return;
  }
  const int64_t half = first_half(n);
  const Matrix<T> corner = u.from(0, half);
  factor_upper(u, half);
  substitute<T>(u.transposed(), false, false, corner, half, n - half);
  subtract_upper_product(u.from(half, half), corner.transposed(), corner, n - half, half);
  factor_upper(u.from(half, half), n - half);
}

// Gauss's elimination with partial pivoting, in place.
template <class T>
class Elimination {
 public:
  Elimination(Matrix<T> a, int64_t n, int* order)
      : a_(a), n_(n), order_(order), panel_(leaf_size, n) {
    std::iota(order, order + n, 0);
  }

  void eliminate(Range columns) {
    if (columns.size() <= leaf_size) return eliminate_panel(columns.begin, columns.size());
    const int64_t first = columns.begin;
    const int64_t half = first_half(columns.size());
    const int64_t middle = first + half;
    const Matrix<T> corner = a_.from(first, middle);
    eliminate({first, middle});
    substitute<T>(a_.from(first, first), false, true, corner, half, columns.end - middle);
    subtract_product(a_.from(middle, middle), a_.from(middle, first), corner, n_ - middle,
                     columns.end - middle, half);
    eliminate({middle, columns.end});
  }

  T parity() const { return parity_; }

 private:
  // On a copy in which the columns are dense.
  void eliminate_panel(int64_t first, int64_t width) {
    const FactorKernels<T>& kernel = kernels<T>().factors;
    const int64_t height = n_ - first;
    assign(panel_.all(), a_.from(first, first).transposed(), width, height);
    std::array<T, leaf_size> pivot_row;
    for (int64_t k = 0; k < width; ++k) {
      T* const column = panel_[k];
      const T greatest = kernel.greatest_magnitude(column + k, height - k);
      if (greatest == 0) continue;
      int64_t best = k;
      while (std::abs(column[best]) < greatest) ++best;
      if (best != k) {
        for (int64_t j = 0; j < width; ++j) std::swap(panel_[j][k], panel_[j][best]);
        std::swap_ranges(a_.at(first + k, 0), a_.at(first + k, n_), a_.at(first + best, 0));
        std::swap(order_[first + k], order_[first + best]);
        parity_ = -parity_;
      }
      const T pivot = column[k];
      for (int64_t i = k + 1; i < height; ++i) column[i] /= pivot;
      for (int64_t j = k + 1; j < width; ++j) pivot_row[j - k - 1] = panel_[j][k];
      kernel.subtract_outer(panel_.from(k + 1, k + 1), width - k - 1, height - k - 1,
                            pivot_row.data(), column + k + 1);
    }
    assign(a_.from(first, first), panel_.all().transposed(), height, width);
  }

  Matrix<T> a_;
  int64_t n_;
  int* order_;
  Sheet<T> panel_;
  T parity_ = 1;
};

// For one vector, which reads each element of a once, in the order in which they lie.
template <class T>
void substitute_vector(Given<T> a, bool is_upper, bool has_unit_diagonal, T* x, int64_t n) {
  std::array<T, leaf_size> sums;
  const int64_t blocks = ceil_div(n, leaf_size);
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = (is_upper ? blocks - 1 - block : block) * leaf_size;
    const int64_t size = std::min(leaf_size, n - first);
    const Range above{0, first};
    const Range below{first + size, n};
    if (a.column_stride == 1) {
      const Range solved = is_upper ? below : above;
      dot_rows<T>(a.from(first, solved.begin), size, solved.size(), x + solved.begin, sums.data());
      for (int64_t i = 0; i < size; ++i) x[first + i] -= sums[i];
    }
    for (int64_t step = 0; step < size; ++step) {
      const int64_t k = is_upper ? first + size - 1 - step : first + step;
      if (!has_unit_diagonal) x[k] /= *a.at(k, k);
      const Range rest = is_upper ? Range{first, k} : Range{k + 1, first + size};
      for (int64_t i = rest.begin; i < rest.end; ++i) x[i] -= *a.at(i, k) * x[k];
    }
    if (a.column_stride != 1) {
      const Range rest = is_upper ? above : below;
      add_rows<T>(a.from(rest.begin, first).transposed(), size, rest.size(), x + first, -1,
                  x + rest.begin);
    }
  }
}

}  // namespace

template <class T>
void substitute(Given<T> a, bool is_upper, bool has_unit_diagonal, Matrix<T> x, int64_t n,
                int64_t columns) {
  if (columns == 1 && x.row_stride == 1 && (a.row_stride == 1 || a.column_stride == 1)) {
    return substitute_vector(a, is_upper, has_unit_diagonal, x.data, n);
  }
  // Threads that have columns of their own never wait for each other.
  constexpr int64_t granule = 64;
  const int64_t work = n * n * columns / 8;
  const bool is_wide = columns >= granule * piece_count(columns, work);
  parallel_for(columns, granule, is_wide ? work : 0, [&](Range part) {
    substitute_by_halves(a, is_upper, has_unit_diagonal, x.from(0, part.begin), n, part.size());
  });
}

template <class T>
void cholesky(Given<T> a, int64_t n, Matrix<T> l) {
  const Sheet<T> u(n, n);
  assign(u.all(), a.transposed(), n, n);
  factor_upper(u.all(), n);
  assign(l, u.all().transposed(), n, n);
  for (int64_t i = 0; i < n; ++i) std::fill(l.at(i, i + 1), l.at(i, n), T{0});
}

template <class T>
T lu(Given<T> a, int64_t n, Matrix<T> factors, int* order) {
  const Sheet<T> w(n, n);
  assign(w.all(), a, n, n);
  Elimination<T> elimination(w.all(), n, order);
  elimination.eliminate({0, n});
  assign(factors, w.all(), n, n);
  return elimination.parity();
}

template <class T>
void solve(Factored factored, Given<T> a, const int* order, Given<T> b, int64_t n, int64_t columns,
           Matrix<T> x) {
  const Sheet<T> room(columns == 1 ? 1 : n, columns == 1 ? n : columns);
  const Matrix<T> w = columns == 1 ? Matrix<T>{room[0], 1, 1} : room.all();
  const auto copy_row = [&](Matrix<T> to, Given<T> from) {
    for (int64_t j = 0; j < columns; ++j) to.data[j] = *from.at(0, j);
  };
  const auto source_of = [&](int64_t i) { return factored == Factored::lu ? order[i] : i; };
  if (b.data == nullptr) {
    room.clear();
    for (int64_t i = 0; i < n; ++i) *w.at(i, source_of(i)) = 1;
  } else if (factored == Factored::lu) {
    for (int64_t i = 0; i < n; ++i) copy_row(w.from(i, 0), b.from(order[i], 0));
  } else {
    assign(w, b, n, columns);
  }
  for (int step = 0; step < small_matrices::Substitution::count(factored); ++step) {
    const small_matrices::Substitution how(factored, step);
    substitute<T>(how.is_transposed ? a.transposed() : a, how.is_upper, how.has_unit_diagonal, w, n,
                  columns);
  }
  if (factored != Factored::lu_transposed) return assign(x, w, n, columns);
  for (int64_t i = 0; i < n; ++i) copy_row(x.from(order[i], 0), w.from(i, 0));
}

template void substitute(Given<float>, bool, bool, Matrix<float>, int64_t, int64_t);
template void substitute(Given<double>, bool, bool, Matrix<double>, int64_t, int64_t);
template void cholesky(Given<float>, int64_t, Matrix<float>);
template void cholesky(Given<double>, int64_t, Matrix<double>);
template float lu(Given<float>, int64_t, Matrix<float>, int*);
template double lu(Given<double>, int64_t, Matrix<double>, int*);
template void solve(Factored, Given<float>, const int*, Given<float>, int64_t, int64_t,
                    Matrix<float>);
template void solve(Factored, Given<double>, const int*, Given<double>, int64_t, int64_t,
                    Matrix<double>);

}  // namespace tapewind::detail::cpu_backend::blocked
