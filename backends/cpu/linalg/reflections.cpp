#include "backends/cpu/linalg/reflections.hpp"

#include "backends/cpu/linalg/elimination.hpp"
#include "core/instructions/small_matrices.hpp"

namespace tapewind::detail::cpu_backend::blocked {

template <class T>
Reflections<T>::Reflections(int64_t count, int64_t length, int64_t offset)
    : count_(count), length_(length), offset_(offset), vectors_(count, length), taus_(count) {}

template <class T>
T Reflections<T>::make(int64_t k, const T* x, double noise) {
  const int64_t first = k + offset_;
  const int64_t length = length_ - first;
  const T tail_squared = dot(x + 1, x + 1, length - 1);
  const small_matrices::Reflection<T> reflection(x[0],
                                                 tail_squared <= noise * noise ? 0 : tail_squared);
  T* const v = std::fill_n(vectors_[k], first, T{0});
  v[0] = 1;
  for (int64_t i = 1; i < length; ++i) v[i] = x[i] * reflection.scale;
  taus_.data()[k] = reflection.tau;
  return reflection.image;
}

template <class T>
void Reflections<T>::triangularise(Matrix<T> x, int64_t rows) {
  for_each_piece(count_, block_size(), [&](Range panel) {
    triangularise_panel(x, panel);
    apply_block(panel, Order::ascending, x.from(panel.end, 0), rows - panel.end);
  });
}

template <class T>
void Reflections<T>::triangularise_panel(Matrix<T> x, Range panel) {
  constexpr int64_t narrowest = 16;
  if (panel.size() > narrowest) {
    const int64_t middle = panel.begin + first_half(panel.size());
    triangularise_panel(x, {panel.begin, middle});
    apply_block({panel.begin, middle}, Order::ascending, x.from(middle, 0), panel.end - middle);
    return triangularise_panel(x, {middle, panel.end});
  }
  std::array<T, narrowest> weights;
  for (int64_t k = panel.begin; k < panel.end; ++k) {
    *x.at(k, k) = make(k, x.at(k, k));
    std::fill(x.at(k, k + 1), x.at(k, count_), T{0});
    const int64_t rest = panel.end - k - 1;
    dot_rows<T>(x.from(k + 1, k), rest, length_ - k, vector(k), weights.data());
    for (int64_t i = 0; i < rest; ++i) weights[i] *= tau(k);
    kernels<T>().factors.subtract_outer(x.from(k + 1, k), rest, length_ - k, weights.data(),
                                        vector(k));
  }
}

// The block's product is I - v^T t v, where t is upper triangular. Its inverse is the upper
// triangle of v v^T, with 1 / tau on the diagonal.
template <class T>
void Reflections<T>::apply_block(Range block, Order order, Matrix<T> x, int64_t rows) const {
  if (rows == 0) return;
  const int64_t size = block.size();
  const int64_t first = block.begin + offset_;
  const int64_t length = length_ - first;
  const Matrix<const T> v = vectors_.from(block.begin, first);
  const Sheet<T> columns(length, size);
  assign(columns.all(), v.transposed(), length, size);

  const Sheet<T> overlaps(size, size);
  const Sheet<T> t(size, size);
  set_product(overlaps.all(), v, columns.all(), size, size, length);
  t.clear();
  for (int64_t i = 0; i < size; ++i) {
    const T own_tau = t[i][i] = tau(block.begin + i);
    for (int64_t j = i + 1; j < size; ++j) overlaps[i][j] *= own_tau;
  }
  substitute<T>(overlaps.all(), true, true, t.all(), size, size);

  const Sheet<T> shares(rows, size);
  const Sheet<T> weights(rows, size);
  set_product(shares.all(), x.from(0, first), columns.all(), rows, size, length);
  set_product(weights.all(), shares.all(),
              order == Order::ascending ? t.all() : t.all().transposed(), rows, size, size);
  subtract_product(x.from(0, first), weights.all(), v, rows, length, size);
}

template <class T>
void Reflections<T>::apply(Matrix<T> x, int64_t rows) const {
  for (int64_t end = count_; end > 0; end -= block_size()) {
    apply_block({std::max<int64_t>(end - block_size(), 0), end}, Order::descending, x, rows);
  }
}

template <class T>
void Reflections<T>::expand(const Sheet<T>& q) const {
  q.set_to_identity();
  for (int64_t end = count_; end > 0; end -= block_size()) {
    const int64_t first = std::max<int64_t>(end - block_size(), 0);
    apply_block({first, end}, Order::descending, q.from(first, 0), count_ - first);
  }
}

template class Reflections<float>;
template class Reflections<double>;

}  // namespace tapewind::detail::cpu_backend::blocked
