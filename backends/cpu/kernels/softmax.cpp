// Softmax along rows and down columns, and the parts of it that cross-entropy needs.
#include <functional>

#include "backends/cpu/kernels/folds.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

// It may drop a NaN, which reaches the whole row through the sum.
template <class T>
struct MaxOfNumbers : Max<T> {
  static Vector<T> join(Vector<T> a, Vector<T> b) { return larger(b, a); }
};

// The three ways through a block. `fold` gives finish(total) for each softmax in it, and `write`
// makes each output from its offset and its softmax's totals.
template <class T>
struct AlongRow {
  using Totals = Vector<T>;

  template <class How, class Term, class Finish, class... Earlier>
  void fold(Totals& totals, Term term, Finish finish, const Earlier&... earlier) const {
    totals = TAPEWIND_LEVEL::fold<T, How>(length, [=, start = start](int64_t at, int64_t count) {
      return term(start + at, count, earlier...);
    });
    totals = finish(totals);
  }
  template <class Term, class... Earlier>
  void write(T* out, Term term, const Earlier&... earlier) const {
    for_each_vector<T>(length, [&](int64_t at, int64_t count) {
      store(out + start + at, term(start + at, count, earlier...), count);
    });
  }

  int64_t start;
  int64_t length;
};

// Short rows would leave lanes idle, so many are taken as one run, and each element gets a copy of
// its row's totals. Whole vectors are written: the next row overwrites the excess.
template <class T>
struct AcrossRows {
  using Totals = PerColumn<T>;
  static constexpr int64_t longest_row = 4 * lanes<T>;
  static constexpr int64_t most_elements = SoftmaxBlock<T>::max_columns - lanes<T>;

  template <class How, class Term, class Finish, class... Earlier>
  void fold(Totals& totals, Term term, Finish finish, const Earlier&... earlier) const {
    Totals terms;
    const auto term_at = [&](int64_t at, int64_t count) {
      return term(start + at, count, earlier.get(at)...);
    };
    int64_t done = 0;
    for (; done + chains * lanes<T> <= size; done += chains * lanes<T>) {
      const auto values =
          several<T, chains>([&](int i) { return term_at(done + i * lanes<T>, lanes<T>); });
      unroll<chains>([&](int i) { terms.set(done + i * lanes<T>, values[i]); });
    }
    for (; done < size; done += lanes<T>) {
      terms.set(done, settle(term_at(done, std::min(lanes<T>, size - done))));
    }

    unroll<longest_row / lanes<T>>([&](int whole_vectors) {
      if (whole_vectors == (length - 1) / lanes<T>)
        join_rows<How>(terms, totals, whole_vectors, finish);
    });
  }
  template <class Term, class... Earlier>
  void write(T* out, Term term, const Earlier&... earlier) const {
    for_each_vector<T>(size, [&](int64_t at, int64_t count) {
      store(out + start + at, term(start + at, count, earlier.get(at)...), count);
    });
  }

  template <class How, class Finish>
  void join_rows(const Totals& terms, Totals& totals, int whole_vectors, Finish finish) const {
    const int64_t last = whole_vectors * lanes<T>;
    for (int64_t row = 0; row < size; row += length) {
      Vector<T> total = padded(terms.get(row + last), length - last, How::identity);
#pragma GCC unroll 4
      for (int64_t at = 0; at < last; at += lanes<T>) total = How::join(total, terms.get(row + at));
      total = finish(join_lanes<How>(total));
#pragma GCC unroll 4
      for (int64_t at = 0; at <= last; at += lanes<T>) totals.set(row + at, total);
    }
  }

  int64_t start;
  int64_t size;
  int64_t length;
};

template <class T>
struct DownColumns {
  using Totals = PerColumn<T>;

  template <class How, class Term, class Finish, class... Earlier>
  void fold(Totals& totals, Term term, Finish finish, const Earlier&... earlier) const {
    const auto at_row = [&earlier..., term, stride = row_stride](int64_t row, int64_t at,
                                                                 int64_t count) {
      return term(row * stride + at, count, earlier.get(at)...);
    };
    fold_columns<T, How>(0, rows, columns, totals, at_row);
    for (int64_t at = 0; at < columns; at += lanes<T>) totals.set(at, finish(totals.get(at)));
  }
  template <class Term, class... Earlier>
  void write(T* out, Term term, const Earlier&... earlier) const {
    for (int64_t row = 0; row < rows; ++row) {
      for_each_vector<T>(columns, [&](int64_t at, int64_t count) {
        const int64_t offset = row * row_stride + at;
        store(out + offset, term(offset, count, earlier.get(at)...), count);
      });
    }
  }

  int64_t row_stride;
  int64_t rows;
  int64_t columns;
};

template <class T, class Way>
void softmax_forward(const Way way, const SoftmaxBlock<T>& block) {
  using V = Vector<T>;
  const T* const x = block.x;
  T* const out = block.out;
  typename Way::Totals peak;
  typename Way::Totals sum;
  way.template fold<MaxOfNumbers<T>>(
      peak, [=](int64_t at, int64_t n) { return load(x + at, n); }, std::identity());
  const auto weight = [x, next_x = block.next_x, next_out = block.next_out](int64_t at, int64_t n,
                                                                            V max) {
    prefetch(next_x, at);
    prefetch(next_out, at);
    return exp_of_negative(load(x + at, n) - max);
  };
  if (block.log) {
    way.template fold<Sum<T>>(
        sum, weight, [](V total) { return log(total); }, peak);
    const auto result = [=](int64_t at, int64_t n, V max, V log_sum) {
      return (load(x + at, n) - max) - log_sum;
    };
    return way.write(out, result, peak, sum);
  }
  const auto stored_weight = [=](int64_t at, int64_t n, V max) {
    return Stored<T>{weight(at, n, max), out + at, n};
  };
  way.template fold<Sum<T>>(
      sum, stored_weight, [](V total) { return 1 / total; }, peak);
  const auto result = [=](int64_t at, int64_t n, V scale) { return load(out + at, n) * scale; };
  way.write(out, result, sum);
}

template <class T, class Way>
void softmax_backward(const Way way, const T* y, const T* g, T* out, bool logarithm) {
  using V = Vector<T>;
  typename Way::Totals sum;
  if (logarithm) {
    way.template fold<Sum<T>>(
        sum, [=](int64_t at, int64_t n) { return load(g + at, n); }, std::identity());
    const auto result = [=](int64_t at, int64_t n, V total) {
      return load(g + at, n) - exp_of_negative(load(y + at, n)) * total;
    };
    return way.write(out, result, sum);
  }
  way.template fold<Sum<T>>(
      sum, [=](int64_t at, int64_t n) { return load(g + at, n) * load(y + at, n); },
      std::identity());
  const auto result = [=](int64_t at, int64_t n, V total) {
    return load(y + at, n) * (load(g + at, n) - total);
  };
  way.write(out, result, sum);
}

template <class T, class Way>
void softmax(Way way, const SoftmaxBlock<T>& block) {
  if (block.gradient == nullptr) return softmax_forward(way, block);
  softmax_backward(way, block.x, block.gradient, block.out, block.log);
}

template <class T>
[[gnu::flatten]] void softmax_rows(SoftmaxBlock<T> block) {
  const int64_t length = block.columns;
  const int64_t size = block.rows * length;
  const bool rows_are_short = length <= AcrossRows<T>::longest_row;
  const int64_t run = rows_are_short ? AcrossRows<T>::most_elements / length * length : length;
  block.next_x = block.x + std::min(run, size);
  block.next_out = block.out + std::min(run, size);
  for (int64_t start = 0; start < size; start += run) {
    if (rows_are_short) {
      softmax(AcrossRows<T>{start, std::min(run, size - start), length}, block);
    } else {
      softmax(AlongRow<T>{start, length}, block);
    }
  }
}

template <class T>
[[gnu::flatten]] void softmax_columns(const SoftmaxBlock<T>& block) {
  softmax(DownColumns<T>{block.row_stride, block.rows, block.columns}, block);
}

template <class T>
[[gnu::flatten]] void log_sum_exp(const T* x, int64_t rows, int64_t length, T* statistics) {
  for (int64_t first = 0; first < rows; first += lanes<T>) {
    const int64_t height = std::min(lanes<T>, rows - first);
    Vector<T> peaks = splat(MaxOfNumbers<T>::identity);
    Vector<T> sums{};
    if (length <= lanes<T>) {
      // Short rows would leave lanes idle, so each gets one lane.
      const Square<T> square = load_transposed(x + first * length, length, height, length);
      for (int64_t i = 0; i < length; ++i) peaks = MaxOfNumbers<T>::join(peaks, square[i]);
      for (int64_t i = 0; i < length; ++i) sums += exp_of_negative(square[i] - peaks);
    } else {
      for (int64_t i = 0; i < height; ++i) {
        const T* const row = x + (first + i) * length;
        const Vector<T> peak = fold<T, MaxOfNumbers<T>>(row, length);
        peaks[i] = peak[0];
        sums[i] = fold<T, Sum<T>>(length, [=](int64_t at, int64_t count) {
          return exp_of_negative(load(row + at, count) - peak);
        })[0];
      }
    }
    const Vector<T> logs = log(sums);
    for (int64_t i = 0; i < height; ++i) {
      *statistics++ = peaks[i];
      *statistics++ = logs[i];
    }
  }
}

template <class T>
[[gnu::flatten]] void scaled_softmax(const T* x, int64_t length, const T* statistics, T scale,
                                     T* out) {
  const T peak = statistics[0];
  const T log_sum = statistics[1];
  for_each_vector<T>(length, [&](int64_t at, int64_t count) {
    store(out + at, exp_of_negative((load(x + at, count) - peak) - log_sum) * scale, count);
  });
}

template <class T>
void add_softmax_kernels(KernelsOf<T>& kernels) {
  kernels.softmax_rows = softmax_rows<T>;
  kernels.softmax_columns = softmax_columns<T>;
  kernels.log_sum_exp = log_sum_exp<T>;
  kernels.scaled_softmax = scaled_softmax<T>;
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_softmax<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  TAPEWIND_LEVEL::add_softmax_kernels(kernels.float32);
  TAPEWIND_LEVEL::add_softmax_kernels(kernels.float64);
}

}  // namespace tapewind::detail::cpu_backend
