// Elimination on many small matrices at once. Each element is a vector, with a lane for each item.
#include "backends/cpu/kernels/math.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

using small_matrices::Operands;

// Up to a vector's worth of consecutive items.
struct Items {
  int64_t first, count;
};

template <class T, class Body>
void for_each_group(int64_t first, int64_t end, Body body) {
  for (; first < end; first += lanes<T>) body(Items{first, std::min(lanes<T>, end - first)});
}

template <class T>
class Interleaved {
 public:
  Interleaved(int64_t rows, int64_t columns) : size_(rows * columns), row_stride_(columns) {}

  [[gnu::flatten, gnu::noinline]] Interleaved(const small_matrices::Stack<const T>& stack,
                                              Items items, int64_t rows, int64_t columns)
      : Interleaved(rows, columns) {
    const T* const first = &stack(items.first, 0, 0);
    const auto is_dense = [&](int64_t row_stride, int64_t column_stride) {
      return (rows == 1 || stack.row_stride == row_stride) &&
             (columns == 1 || stack.column_stride == column_stride);
    };
    if (is_dense(1, rows)) {
      row_stride_ = 1;
      column_stride_ = rows;
    } else if (!is_dense(columns, 1)) {
      for (int64_t at = 0; at < size_; ++at) {
        elements_[at] =
            collect(&stack(items.first, at / columns, at % columns), stack.item_stride, items);
      }
      return;
    }
    for (int64_t at = 0; at < size_; at += lanes<T>) {
      const Square<T> square = load_transposed(first + at, stack.item_stride, items.count,
                                               std::min(lanes<T>, size_ - at));
      unroll<lanes<T>>([&](int i) { elements_[at + i] = square[i]; });
    }
  }

  template <class From>
  static Vector<T> collect(const From* first, int64_t stride, Items items) {
    Vector<T> x{};
    for (int64_t lane = 0; lane < items.count; ++lane)
      x[lane] = static_cast<T>(first[lane * stride]);
    return x;
  }

  Vector<T>& operator()(int64_t i, int64_t j) {
    return elements_[i * row_stride_ + j * column_stride_];
  }

  // Writes element(i, j) of each item into a contiguous stack.
  template <class Read>
  static void give(T* stack, Items items, int64_t rows, int64_t columns, Read element) {
    Interleaved result(rows, columns);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) result(i, j) = element(i, j);
    }
    result.write(stack, items);
  }

 private:
  [[gnu::flatten, gnu::noinline]] void write(T* stack, Items items) const {
    for (int64_t at = 0; at < size_; at += lanes<T>) {
      const int64_t count = std::min(lanes<T>, size_ - at);
      Square<T> square;
      unroll<lanes<T>>([&](int i) { square[i] = i < count ? elements_[at + i] : Vector<T>{}; });
      transpose_in_place<T>(square);
      unroll<lanes<T>>([&](int lane) {
        if (lane < items.count)
          store(stack + (items.first + lane) * size_ + at, square[lane], count);
      });
    }
  }

  static constexpr int64_t side = InterleavedKernels<T>::longest_side;

  int64_t size_;
  int64_t row_stride_;
  int64_t column_stride_ = 1;
  std::array<Vector<T>, side * side> elements_;
};

template <class T>
using Column = std::array<Vector<T>, InterleavedKernels<T>::longest_side>;

template <class T>
[[gnu::flatten]] void interleaved_cholesky(const Operands<T>& at, int64_t first, int64_t end,
                                           int64_t n) {
  for_each_group<T>(first, end, [&](Items items) {
    Interleaved<T> l(at.a, items, n, n);
    for (int64_t k = 0; k < n; ++k) {
      for (int64_t j = k + 1; j < n; ++j) {
        const Vector<T> factor = l(j, k) / l(k, k);
        for (int64_t i = j; i < n; ++i) l(i, j) -= factor * l(i, k);
      }
      l(k, k) = sqrt(l(k, k));
      const Vector<T> scale = 1 / l(k, k);
      for (int64_t i = k + 1; i < n; ++i) l(i, k) *= scale;
    }
    Interleaved<T>::give(at.outputs[0], items, n, n,
                         [&](int64_t i, int64_t j) { return j <= i ? l(i, j) : Vector<T>{}; });
  });
}

template <class T>
[[gnu::flatten]] void interleaved_lu(const Operands<T>& at, int64_t first, int64_t end, int64_t n) {
  using V = Vector<T>;
  const auto magnitude = [](V x) { return larger(x, -x); };
  for_each_group<T>(first, end, [&](Items items) {
    Interleaved<T> w(at.a, items, n, n);
    Column<T> order;
    for (int64_t i = 0; i < n; ++i) order[i] = splat(static_cast<T>(i));
    V parity = splat(T{1});
    for (int64_t k = 0; k + 1 < n; ++k) {
      V best{};
      V pivot = w(k, k);
      for (int64_t i = k + 1; i < n; ++i) {
        const auto is_better = magnitude(w(i, k)) > magnitude(pivot);
        best = is_better ? splat(static_cast<T>(i)) : best;
        pivot = is_better ? w(i, k) : pivot;
      }
      parity = best != 0 ? -parity : parity;
      for (int64_t i = k + 1; i < n && nonzero_lanes(best) != 0; ++i) {
        const auto exchange = [is_best = best == static_cast<T>(i)](V& x, V& y) {
          const V old = x;
          x = is_best ? y : x;
          y = is_best ? old : y;
        };
        for (int64_t j = 0; j < n; ++j) exchange(w(k, j), w(i, j));
        exchange(order[k], order[i]);
      }
      pivot = pivot == 0 ? 1 : pivot;
      for (int64_t i = k + 1; i < n; ++i) {
        const V factor = w(i, k) /= pivot;
        for (int64_t j = k + 1; j < n; ++j) w(i, j) -= factor * w(k, j);
      }
    }
    Interleaved<T>::give(at.outputs[0], items, n, n, [&](int64_t i, int64_t j) { return w(i, j); });
    store(at.outputs[1] + items.first, parity, items.count);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t lane = 0; lane < items.count; ++lane) {
        at.order[(items.first + lane) * n + i] = static_cast<int>(order[i][lane]);
      }
    }
  });
}

template <class T>
[[gnu::flatten]] void interleaved_solve(const Operands<T>& at, int64_t first, int64_t end,
                                        int64_t n) {
  using V = Vector<T>;
  const auto factored = static_cast<Factored>(at.factored);
  const int64_t columns = at.columns;
  for_each_group<T>(first, end, [&](Items items) {
    Column<T> order;
    for (int64_t i = 0; i < n && at.order != nullptr; ++i) {
      order[i] = Interleaved<T>::collect(at.order + items.first * at.order_stride + i,
                                         at.order_stride, items);
    }
    const auto source_of = [&](int64_t i) {
      return factored == Factored::lu ? order[i] : splat(static_cast<T>(i));
    };
    Interleaved<T> x(n, columns);
    const auto fill = [&](auto element) {
      for (int64_t i = 0; i < n; ++i) {
        for (int64_t j = 0; j < columns; ++j) x(i, j) = element(i, j);
      }
    };
    if (at.b.data == nullptr) {
      fill([&](int64_t i, int64_t j) {
        return source_of(i) == static_cast<T>(j) ? splat(T{1}) : V{};
      });
    } else {
      Interleaved<T> b(at.b, items, n, columns);
      fill([&](int64_t i, int64_t j) {
        V chosen = b(i, j);
        for (int64_t row = 0; row < n && factored == Factored::lu; ++row) {
          chosen = order[i] == static_cast<T>(row) ? b(row, j) : chosen;
        }
        return chosen;
      });
    }

    Interleaved<T> a(at.a, items, n, n);
    for (int step = 0; step < small_matrices::Substitution::count(factored); ++step) {
      const small_matrices::Substitution how(factored, step);
      for (int64_t done = 0; done < n; ++done) {
        const int64_t k = how.is_upper ? n - 1 - done : done;
        for (int64_t j = 0; j < columns && !how.has_unit_diagonal; ++j) x(k, j) /= a(k, k);
        for (int64_t i = how.is_upper ? 0 : k + 1; i < (how.is_upper ? k : n); ++i) {
          const V factor = how.is_transposed ? a(k, i) : a(i, k);
          for (int64_t j = 0; j < columns; ++j) x(i, j) -= factor * x(k, j);
        }
      }
    }
    Interleaved<T>::give(at.outputs[0], items, n, columns, [&](int64_t i, int64_t j) {
      V chosen = x(i, j);
      for (int64_t row = 0; row < n && factored == Factored::lu_transposed; ++row) {
        chosen = order[row] == static_cast<T>(i) ? x(row, j) : chosen;
      }
      return chosen;
    });
  });
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_interleaved<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  using namespace TAPEWIND_LEVEL;
  kernels.float32.interleaved = {interleaved_cholesky<float>, interleaved_lu<float>,
                                 interleaved_solve<float>};
  kernels.float64.interleaved = {interleaved_cholesky<double>, interleaved_lu<double>,
                                 interleaved_solve<double>};
}

}  // namespace tapewind::detail::cpu_backend
