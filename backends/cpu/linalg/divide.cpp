// In the basis of its two halves' vectors, a tridiagonal matrix is diagonal plus z z^T, and a
// bidiagonal one is diagonal but for one row z. Either way, a secular equation joins the halves.
#include "backends/cpu/linalg/divide.hpp"

#include <cmath>
#include <limits>

#include "backends/cpu/linalg/secular.hpp"

namespace tapewind::detail::cpu_backend::blocked {
namespace {

// One value of a half, on its way through a merge.
struct Mode {
  enum class Reach : std::uint8_t { first_half, both, second_half };  // Of its vectors' nonzeros.

  int64_t row;
  double d;
  double z;
  Reach reach;
};

// Some vectors, of which a merge takes the columns [begin, end), cut at `middle`.
template <class T>
struct Basis {
  // p becomes cosine * p - sine * q.
  void rotate(int64_t p, int64_t q, double cosine, double sine) const {
    for (int64_t j = begin; j < end; ++j) {
      const double x = vectors[p][j];
      const double y = vectors[q][j];
      vectors[p][j] = static_cast<T>(cosine * x - sine * y);
      vectors[q][j] = static_cast<T>(sine * x + cosine * y);
    }
  }

  const Sheet<T>& vectors;
  int64_t begin, middle, end;
};

template <class T>
class Merge {
 public:
  // With a left basis the values are singular ones, and the first mode is that of the row z.
  Merge(Range rows, const Basis<T>& right, const Basis<T>* left, double tolerance)
      : rows_(rows), right_(right), left_(left), tolerance_(tolerance) {
    modes_.reserve(rows.size());
    settled_.reserve(rows.size());
  }

  void add(const Mode& mode) { modes_.push_back(mode); }

  void finish(double* values) {
    deflate();
    const int64_t count = std::ssize(modes_);
    for (int64_t i = count; const Mode& mode : settled_) values[rows_.begin + i++] = mode.d;
    if (count == 0) return combine(right_, {});

    PooledVector<double> d(count);
    PooledVector<double> z(count);
    for (int64_t i = 0; i < count; ++i) std::tie(d[i], z[i]) = std::pair(modes_[i].d, modes_[i].z);
    const SecularEquation equation(d, z, left_ != nullptr, sizeof(T) == 4 ? 0x1p-30 : 0x1p-51);
    group_by_reach();
    const Sheet<T> for_right(count, count);
    const Sheet<T> for_left(left_ != nullptr ? count : 0, count);
    parallel_for(count, 1, 20 * count * count, [&](Range part) {
      const Scratch<double> room(count);
      double* const vector = room.data();
      const auto give = [&](T* shares) {
        const double scale = 1 / std::sqrt(dot(vector, vector, count));
        for (int64_t i = 0; i < count; ++i) shares[i] = static_cast<T>(vector[grouped_[i]] * scale);
      };
      for (int64_t j = part.begin; j < part.end; ++j) {
        values[rows_.begin + j] = equation.value(j);
        equation.vector(j, vector);
        give(for_right[j]);
        if (left_ == nullptr) continue;
        for (int64_t i = 0; i < count; ++i) vector[i] *= d[i];
        vector[0] = -1;
        give(for_left[j]);
      }
    });
    combine(right_, for_right.all());
    if (left_ != nullptr) combine(*left_, for_left.all());
  }

 private:
  // Sets aside the modes that z leaves alone. Of two with one value, a rotation makes one such.
  void deflate() {
    const std::size_t first = left_ != nullptr ? 1 : 0;
    std::sort(modes_.begin() + first, modes_.end(),
              [](const Mode& a, const Mode& b) { return a.d < b.d; });
    double squares = 0;
    for (const Mode& mode : modes_) squares += mode.z * mode.z;
    const double weight = left_ != nullptr ? 1 : std::sqrt(squares);

    std::size_t kept = first;
    for (std::size_t i = first; i < modes_.size(); ++i) {
      Mode mode = modes_[i];
      if (std::abs(mode.z) * weight <= tolerance_) {
        settled_.push_back(mode);
        continue;
      }
      if (kept > first && absorbs(mode, modes_[kept - 1])) settled_.push_back(modes_[--kept]);
      modes_[kept++] = mode;
    }
    modes_.resize(kept);
    if (left_ == nullptr) return;
    // The first mode must stay, and apart from the next.
    if (std::abs(modes_[0].z) < tolerance_) modes_[0].z = tolerance_;
    if (kept > 1) modes_[1].d = std::max(modes_[1].d, tolerance_ / 2);
  }

  bool absorbs(Mode& mode, Mode& previous) const {
    const double norm = std::sqrt(mode.z * mode.z + previous.z * previous.z);
    const double cosine = mode.z / norm;
    const double sine = previous.z / norm;
    const double gap = mode.d - previous.d;
    if (gap * (left_ != nullptr ? 1 : std::abs(cosine * sine)) > tolerance_) return false;
    right_.rotate(previous.row, mode.row, cosine, sine);
    if (left_ != nullptr) {
      left_->rotate(previous.row, mode.row, cosine, sine);
    } else {
      previous.d += gap * sine * sine;
      mode.d -= gap * sine * sine;
    }
    mode.z = norm;
    if (mode.reach != previous.reach) mode.reach = Mode::Reach::both;
    return true;
  }

  // So that each half of the columns is one product, with no zeros in it.
  void group_by_reach() {
    grouped_.reserve(modes_.size());
    const auto append = [&](Mode::Reach reach) {
      for (int64_t i = 0; i < std::ssize(modes_); ++i) {
        if (modes_[i].reach == reach) grouped_.push_back(i);
      }
      return std::ssize(grouped_);
    };
    shared_.begin = append(Mode::Reach::first_half);
    shared_.end = append(Mode::Reach::both);
    append(Mode::Reach::second_half);
  }

  // The new vectors take the first rows, and the settled ones the rest.
  void combine(const Basis<T>& basis, Matrix<const T> shares) const {
    const auto& [vectors, begin, middle, end] = basis;
    const int64_t count = std::ssize(modes_);
    const Sheet<T> old(rows_.size(), end - begin);
    for (int64_t i = 0; i < rows_.size(); ++i) {
      const Mode& mode = i < count ? modes_[grouped_[i]] : settled_[i - count];
      std::copy_n(vectors[mode.row] + begin, end - begin, old[i]);
    }
    for (int64_t i = count; i < rows_.size(); ++i) {
      std::copy_n(old[i], end - begin, vectors[rows_.begin + i] + begin);
    }
    set_product(vectors.from(rows_.begin, begin), shares, old.all(), count, middle - begin,
                shared_.end);
    set_product(vectors.from(rows_.begin, middle), shares.from(0, shared_.begin),
                old.from(shared_.begin, middle - begin), count, end - middle,
                count - shared_.begin);
  }

  Range rows_;
  const Basis<T>& right_;
  const Basis<T>* left_;
  double tolerance_;
  PooledVector<Mode> modes_;
  PooledVector<Mode> settled_;
  PooledVector<int64_t> grouped_;
  Range shared_{};  // The positions in `grouped_` of the modes that reach both halves.
};

template <class T>
class Division {
 public:
  Division(double* d, const double* e, int64_t n, const Sheet<T>& right, const Sheet<T>* left)
      : d_(d), e_(e), n_(n), right_(right), left_(left) {
    const auto greatest = kernels<double>().factors.greatest_magnitude;
    tolerance_ = std::numeric_limits<T>::epsilon() * std::max(greatest(d, n), greatest(e, n - 1));
    right.set_to_identity();
    if (left != nullptr) left->set_to_identity();
    if (tolerance_ != 0) left != nullptr ? bidiagonal({0, n}) : symmetric({0, n});
  }

 private:
  void symmetric(Range rows) {
    if (rows.size() == 1) return;
    const int64_t middle = rows.begin + rows.size() / 2;
    const double link = e_[middle - 1];
    d_[middle - 1] -= std::abs(link);
    d_[middle] -= std::abs(link);
    symmetric({rows.begin, middle});
    symmetric({middle, rows.end});

    const Basis<T> basis{right_, rows.begin, middle, rows.end};
    Merge<T> merge(rows, basis, nullptr, tolerance_);
    const double root = std::sqrt(std::abs(link));
    add_half(merge, {rows.begin, middle}, middle - 1, root, Mode::Reach::first_half);
    add_half(merge, {middle, rows.end}, middle, std::copysign(root, link),
             Mode::Reach::second_half);
    merge.finish(d_);
  }

  // All blocks but the last have one more column than rows. The right vector that such a block
  // takes to 0 is in the row after its own.
  void bidiagonal(Range rows) {
    if (rows.size() == 0) return;
    const int64_t k = rows.begin + rows.size() / 2;
    const bool is_wide = rows.end < n_;
    bidiagonal({rows.begin, k});
    bidiagonal({k + 1, rows.end});

    const Basis<T> left{*left_, rows.begin, k + 1, rows.end};
    const Basis<T> right{right_, rows.begin, k + 1, rows.end + (is_wide ? 1 : 0)};
    double z = d_[k] * right_[k][k];
    if (const double other = is_wide ? e_[k] * right_[rows.end][k + 1] : 0; other != 0) {
      const double norm = std::hypot(z, other);
      right.rotate(rows.end, k, z / norm, other / norm);
      z = norm;
    }
    Merge<T> merge(rows, right, &left, tolerance_);
    merge.add({k, 0, z, Mode::Reach::both});
    add_half(merge, {rows.begin, k}, k, d_[k], Mode::Reach::first_half);
    if (k + 1 < rows.end)
      add_half(merge, {k + 1, rows.end}, k + 1, e_[k], Mode::Reach::second_half);
    merge.finish(d_);
  }

  void add_half(Merge<T>& merge, Range rows, int64_t column, double link, Mode::Reach reach) const {
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      merge.add({i, d_[i], link * right_[i][column], reach});
    }
  }

  double* d_;
  const double* e_;
  int64_t n_;
  const Sheet<T>& right_;
  const Sheet<T>* left_;
  double tolerance_;
};

}  // namespace

template <class T>
void diagonalise_symmetric(double* d, const double* e, int64_t n, const Sheet<T>& vectors) {
  const Division<T> division(d, e, n, vectors, nullptr);
}

template <class T>
void diagonalise_bidiagonal(double* d, const double* e, int64_t n, const Sheet<T>& left,
                            const Sheet<T>& right) {
  const Division<T> division(d, e, n, right, &left);
}

template void diagonalise_symmetric(double*, const double*, int64_t, const Sheet<float>&);
template void diagonalise_symmetric(double*, const double*, int64_t, const Sheet<double>&);
template void diagonalise_bidiagonal(double*, const double*, int64_t, const Sheet<float>&,
                                     const Sheet<float>&);
template void diagonalise_bidiagonal(double*, const double*, int64_t, const Sheet<double>&,
                                     const Sheet<double>&);

}  // namespace tapewind::detail::cpu_backend::blocked
