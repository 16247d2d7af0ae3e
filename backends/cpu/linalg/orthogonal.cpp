// For a spectrum, reflections first bring the matrix down to two diagonals.
#include "backends/cpu/linalg/orthogonal.hpp"

#include <cmath>
#include <numeric>

#include "backends/cpu/linalg/divide.hpp"
#include "backends/cpu/linalg/reflections.hpp"
#include "core/instructions/small_matrices.hpp"

namespace tapewind::detail::cpu_backend::blocked {
namespace {

template <class T>
void scale_row(const T* from, T factor, T* to, int64_t length) {
  for (int64_t i = 0; i < length; ++i) to[i] = from[i] * factor;
}

// Returns what it was multiplied by.
template <class T>
T balance(const Sheet<T>& a, int64_t rows, int64_t columns) {
  const auto greatest = kernels<T>().factors.greatest_magnitude;
  const Scratch<T> by_row(rows);
  for (int64_t i = 0; i < rows; ++i) by_row.data()[i] = greatest(a[i], columns);
  const T scale = small_matrices::balancing_scale(greatest(by_row.data(), rows));
  for (int64_t i = 0; i < rows && scale != 1; ++i) scale_row(a[i], scale, a[i], columns);
  return scale;
}

// A square matrix, less some outer products that wait to be subtracted as one matrix product.
// Vectors and products cover only the rows and columns from given ones on.
template <class T>
class Remainder {
 public:
  static constexpr int64_t most_terms = 64;

  Remainder(const Sheet<T>& a, int64_t n, bool is_symmetric)
      : a_(a),
        n_(n),
        is_symmetric_(is_symmetric),
        downs_(most_terms, n),
        acrosses_(most_terms, n) {}

  void read_row(int64_t row, int64_t column, T* out) {
    std::copy(a_[row] + column, a_[row] + n_, out);
    for (int64_t term = 0; term < terms_; ++term) weights_[term] = downs_[term][row];
    subtract_terms(acrosses_, column, out);
  }
  void read_column(int64_t row, int64_t column, T* out) {
    for (int64_t i = row; i < n_; ++i) out[i - row] = a_[i][column];
    for (int64_t term = 0; term < terms_; ++term) weights_[term] = acrosses_[term][column];
    subtract_terms(downs_, row, out);
  }

  // out = scale * (the matrix times x)
  void times(int64_t row, int64_t column, const T* x, T scale, T* out) {
    is_symmetric_ ? multiply_symmetric(row, x, out)
                  : dot_rows<T>(a_.from(row, column), n_ - row, n_ - column, x, out);
    dot_rows<T>(acrosses_.from(0, column), terms_, n_ - column, x, weights_.data());
    subtract_terms(downs_, row, out);
    scale_row(out, scale, out, n_ - row);
  }
  void transpose_times(int64_t row, int64_t column, const T* x, T scale, T* out) {
    std::fill_n(out, n_ - column, T{0});
    add_rows<T>(a_.from(row, column), n_ - row, n_ - column, x, 1, out);
    dot_rows<T>(downs_.from(0, row), terms_, n_ - row, x, weights_.data());
    subtract_terms(acrosses_, column, out);
    scale_row(out, scale, out, n_ - column);
  }

  void subtract(int64_t row, int64_t column, const T* down, const T* across) {
    std::copy_n(down, n_ - row, downs_[terms_] + row);
    std::copy_n(across, n_ - column, acrosses_[terms_] + column);
    if (++terms_ < most_terms) return;
    const Matrix<T> rest = a_.from(row, column);
    const Matrix<T> downs = downs_.from(0, row).transposed();
    const Matrix<T> acrosses = acrosses_.from(0, column);
    is_symmetric_ ? subtract_upper_product(rest, downs, acrosses, n_ - row, terms_)
                  : subtract_product(rest, downs, acrosses, n_ - row, n_ - column, terms_);
    terms_ = 0;
  }

 private:
  void subtract_terms(const Sheet<T>& vectors, int64_t first, T* out) const {
    add_rows<T>(vectors.from(0, first), terms_, n_ - first, weights_.data(), -1, out);
  }

  // Reads the upper triangle once: each band serves as rows, and from the cache as columns. Threads
  // take turns at the bands, and each has sums of its own.
  void multiply_symmetric(int64_t first, const T* x, T* out) const {
    constexpr int64_t band = 8;
    const int64_t size = n_ - first;
    const int64_t work = size * size / 2;
    const int pieces = piece_count(size / band + 1, work);
    const Sheet<T> sums(pieces, size);
    sums.clear();
    parallel_for(pieces, 1, work, [&](Range own) {
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        for (int64_t edge = (first / band + piece) * band; edge < n_; edge += pieces * band) {
          const int64_t top = std::max(edge, first);
          const int64_t bottom = std::min(edge + band, n_);
          const T* const part = x + (top - first);
          kernels<T>().dot_rows(a_[top] + top, a_.all().row_stride, bottom - top, n_ - top, part,
                                out + (top - first));
          kernels<T>().factors.add_rows(a_.from(top, bottom), bottom - top, n_ - bottom, part, 1,
                                        sums[piece] + (bottom - first));
        }
      }
    });
    for (int piece = 0; piece < pieces; ++piece) {
      std::transform(out, out + size, sums[piece], out, std::plus());
    }
  }

  const Sheet<T>& a_;
  int64_t n_;
  bool is_symmetric_;
  int64_t terms_ = 0;
  Sheet<T> downs_;
  Sheet<T> acrosses_;
  std::array<T, most_terms> weights_;
};

// Past a matrix's rank only rounding errors remain. Reflections of those may be nearly parallel, so
// that their own errors add up, and they are better left out.
template <class T>
class NoiseFloor {
 public:
  // Takes an element of the diagonals, which is at most the matrix's norm.
  double note(double element) {
    level_ = std::max(level_, small_matrices::epsilon<T> * std::abs(element));
    return element;
  }
  double level() const { return level_; }

 private:
  double level_ = 0;
};

template <class T>
void tridiagonalise(const Sheet<T>& a, int64_t n, Reflections<T>& q, double* d, double* e) {
  Remainder<T> rest(a, n, true);
  NoiseFloor<T> noise;
  const Scratch<T> room(n);
  T* const w = room.data();
  for (int64_t k = 0; k < n; ++k) {
    rest.read_row(k, k, w);
    d[k] = noise.note(w[0]);
    const int64_t length = n - k - 1;
    if (length == 0) return;
    e[k] = noise.note(q.make(k, w + 1, noise.level()));
    const T* const v = q.vector(k);
    rest.times(k + 1, k + 1, v, q.tau(k), w);
    const T excess = q.tau(k) / 2 * dot(v, w, length);
    for (int64_t i = 0; i < length; ++i) w[i] -= excess * v[i];
    rest.subtract(k + 1, k + 1, v, w);
    rest.subtract(k + 1, k + 1, w, v);
  }
}

template <class T>
void bidiagonalise(const Sheet<T>& a, int64_t n, Reflections<T>& left, Reflections<T>& right,
                   double* d, double* e) {
  Remainder<T> rest(a, n, false);
  NoiseFloor<T> noise;
  const Scratch<T> room(n);
  T* const w = room.data();
  for (int64_t k = 0; k < n; ++k) {
    rest.read_column(k, k, w);
    d[k] = noise.note(left.make(k, w, noise.level()));
    if (k + 1 == n) return;
    rest.transpose_times(k, k + 1, left.vector(k), left.tau(k), w);
    rest.subtract(k, k + 1, left.vector(k), w);
    rest.read_row(k, k + 1, w);
    e[k] = noise.note(right.make(k, w, noise.level()));
    rest.times(k + 1, k + 1, right.vector(k), right.tau(k), w);
    rest.subtract(k + 1, k + 1, w, right.vector(k));
  }
}

// The positions of the values, sorted by `direction` times themselves.
PooledVector<int64_t> ranking(const double* values, int64_t n, double direction) {
  PooledVector<int64_t> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
    return std::pair(direction * values[i], i) < std::pair(direction * values[j], j);
  });
  return order;
}

}  // namespace

template <class T>
void qr(Given<T> a, int64_t m, int64_t n, T* q, T* r) {
  const int64_t k = std::min(m, n);
  const Sheet<T> columns(n, m);
  assign(columns.all(), a.transposed(), n, m);
  const T scale = balance(columns, n, m);
  Reflections<T> reflections(k, m);
  reflections.triangularise(columns.all(), n);
  assign<T>({r, n, 1}, columns.all().transposed(), k, n);
  if (scale != 1) scale_row(r, 1 / scale, r, k * n);

  const Sheet<T> basis(k, m);
  reflections.expand(basis);
  assign<T>({q, k, 1}, basis.all().transposed(), m, k);
}

template <class T>
void eigh(Given<T> a, int64_t n, T* values, T* vectors) {
  const Sheet<T> w(n, n);
  assign(w.all(), a.transposed(), n, n);
  // Below the diagonal, only blocks of 16 on it are ever read.
  for (int64_t i = 0; i < n; ++i) {
    std::fill_n(w[i], i, T{0});
    for (int64_t j = i / 16 * 16; j < i; ++j) w[i][j] = w[j][i];
  }
  const T scale = balance(w, n, n);
  if (std::isnan(scale)) {
    std::fill_n(values, n, scale);
    std::fill_n(vectors, n * n, scale);
    return;
  }

  const Sheet<double> diagonals(2, n);
  Reflections<T> reflections(n - 1, n, 1);
  tridiagonalise(w, n, reflections, diagonals[0], diagonals[1]);
  diagonalise_symmetric(diagonals[0], diagonals[1], n, w);
  reflections.apply(w.all(), n);
  for (const int64_t i : ranking(diagonals[0], n, 1)) {
    *values++ = static_cast<T>(diagonals[0][i] / scale);
    scale_row(w[i], small_matrices::orientation(w[i], n), vectors, n);
    vectors += n;
  }
}

// It works on the transpose, or for a tall matrix on that of its QR's r, so the sides change
// places.
template <class T>
void svd(Given<T> a, int64_t m, int64_t n, T* values, T* right, T* left) {
  const Sheet<T> u(n, m);
  assign(u.all(), a.transposed(), n, m);
  const T scale = balance(u, n, m);
  if (std::isnan(scale)) {
    std::fill_n(values, n, scale);
    std::fill_n(right, n * n, scale);
    std::fill_n(left, n * m, scale);
    return;
  }
  Reflections<T> to_square(m > n ? n : 0, m);
  to_square.triangularise(u.all(), n);

  const Sheet<double> diagonals(2, n);
  const Sheet<T> v(n, n);
  Reflections<T> of_v(n, n);
  Reflections<T> of_u(n - 1, n, 1);
  bidiagonalise(u, n, of_v, of_u, diagonals[0], diagonals[1]);
  diagonalise_bidiagonal(diagonals[0], diagonals[1], n, v, u);
  of_v.apply(v.all(), n);
  of_u.apply(u.all(), n);
  to_square.apply(u.all(), n);
  for (const int64_t i : ranking(diagonals[0], n, -1)) {
    *values++ = static_cast<T>(diagonals[0][i] / scale);
    const T sign = small_matrices::orientation(v[i], n);
    scale_row(v[i], sign, right, n);
    scale_row(u[i], sign, left, m);
    right += n;
    left += m;
  }
}

template void qr(Given<float>, int64_t, int64_t, float*, float*);
template void qr(Given<double>, int64_t, int64_t, double*, double*);
template void eigh(Given<float>, int64_t, float*, float*);
template void eigh(Given<double>, int64_t, double*, double*);
template void svd(Given<float>, int64_t, int64_t, float*, float*, float*);
template void svd(Given<double>, int64_t, int64_t, double*, double*, double*);

}  // namespace tapewind::detail::cpu_backend::blocked
