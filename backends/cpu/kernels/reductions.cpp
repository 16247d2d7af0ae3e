// Sums, maxima and softmax, along rows and down columns.
#include <functional>

#include "backends/cpu/kernels/math.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

// Longer sums are halved, so that their error grows with the logarithm of the length.
constexpr int64_t longest_chain = 64;
constexpr int chains = 4;

template <class T>
struct Sum {
  static constexpr T identity = 0;
  static Vector<T> join(Vector<T> a, Vector<T> b) { return add(a, b); }
};

template <class T>
struct Max {
  using Limits = std::numeric_limits<T>;
  static constexpr T identity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static Vector<T> join(Vector<T> a, Vector<T> b) { return maximum(a, b); }
};

// For softmax, where a NaN reaches the whole row through the sum.
template <class T>
struct MaxOfNumbers : Max<T> {
  static Vector<T> join(Vector<T> a, Vector<T> b) { return larger(b, a); }
};

// Leaves the join of all lanes in every lane.
template <class How, int distance = 1, class V>
V join_lanes(V x) {
  if constexpr (distance == lanes<Element<V>>) {
    return x;
  } else {
    const V partners = [&]<int... lane>(std::integer_sequence<int, lane...>) {
      return V{x[lane ^ distance]...};
    }
    (std::make_integer_sequence<int, lanes<Element<V>>>());
    return join_lanes<How, 2 * distance>(How::join(x, partners));
  }
}

// A term that is to be written to memory as well as joined.
template <class T>
struct Stored {
  Vector<T> value;
  T* place;
  int64_t count;
};

template <class V>
V settle(V term) {
  return term;
}
template <class T>
Vector<T> settle(Stored<T> term) {
  store(term.place, term.value, term.count);
  return term.value;
}

// term(0), term(1), and so on. All are computed before any is stored, so their steps can alternate.
template <class T, int count, class Term>
std::array<Vector<T>, count> several(Term term) {
  std::array<decltype(term(0)), count> terms;
  std::array<Vector<T>, count> values;
  unroll<count>([&](int i) { terms[i] = term(i); });
  unroll<count>([&](int i) { values[i] = settle(terms[i]); });
  return values;
}

// Joins term(position, count) over the vectors from `begin` to `end`, lane by lane.
template <class T, class How, class Term>
Vector<T> fold_short(int64_t begin, int64_t end, Term term) {
  Vector<T> total = splat(How::identity);
  for (; begin + chains * lanes<T> <= end; begin += chains * lanes<T>) {
    const auto terms =
        several<T, chains>([&](int i) { return term(begin + i * lanes<T>, lanes<T>); });
    const Vector<T> first = How::join(total, terms[0]);
    const Vector<T> second = How::join(How::join(splat(How::identity), terms[1]), terms[2]);
    total = How::join(first, How::join(second, terms[3]));
  }
  for (; begin < end; begin += lanes<T>) {
    const int64_t count = std::min(lanes<T>, end - begin);
    total = How::join(total, padded(settle(term(begin, count)), count, How::identity));
  }
  return total;
}

template <class T, class How, class Term>
[[gnu::flatten, gnu::noinline]] Vector<T> fold_long(int64_t begin, int64_t end, Term term) {
  constexpr int64_t piece = longest_chain * chains * lanes<T>;
  if (end - begin <= piece) return fold_short<T, How>(begin, end, term);
  const int64_t middle = begin + ((end - begin) / 2 + piece - 1) / piece * piece;
  const Vector<T> first = fold_long<T, How>(begin, middle, term);
  return How::join(first, fold_long<T, How>(middle, end, term));
}

// The join of a whole row's terms, in every lane.
template <class T, class How, class Term>
Vector<T> fold(int64_t length, Term term) {
  if (length > chains * lanes<T>) return join_lanes<How>(fold_long<T, How>(0, length, term));
  Vector<T> total = splat(How::identity);
  for (int64_t at = 0; at < length; at += lanes<T>) {
    const int64_t count = std::min(lanes<T>, length - at);
    total = How::join(total, padded(settle(term(at, count)), count, How::identity));
  }
  return join_lanes<How>(total);
}

template <class T, class How>
Vector<T> fold(const T* x, int64_t length) {
  return fold<T, How>(length, [x](int64_t at, int64_t count) { return load(x + at, count); });
}

template <class T, class How>
[[gnu::flatten]] void reduce_rows(const T* x, int64_t row_stride, int64_t rows, int64_t columns,
                                  T* out) {
  for (int64_t row = 0; row < rows; ++row)
    out[row] = fold<T, How>(x + row * row_stride, columns)[0];
}

// Room for one value per column, rounded up to whole vectors.
template <class T>
struct alignas(vector_bytes) PerColumn : std::array<T, SoftmaxBlock<T>::max_columns> {
  Vector<T> get(int64_t at) const { return load(this->data() + at); }
  void set(int64_t at, Vector<T> x) { store(this->data() + at, x); }
};

// Joins term(row, column, count) down each column. Long rows are read one by one, as the
// prefetchers like; short ones a few at a time, or each total would wait for its own store.
template <class T, class How, class Term>
[[gnu::flatten, gnu::noinline]] void fold_columns(int64_t begin, int64_t end, int64_t columns,
                                                  PerColumn<T>& totals, Term term) {
  if (end - begin > longest_chain) {
    const int64_t middle = begin + (end - begin) / 2;
    PerColumn<T> rest;
    fold_columns<T, How>(begin, middle, columns, totals, term);
    fold_columns<T, How>(middle, end, columns, rest, term);
    for (int64_t at = 0; at < columns; at += lanes<T>) {
      totals.set(at, How::join(totals.get(at), rest.get(at)));
    }
    return;
  }
  for (int64_t at = 0; at < columns; at += lanes<T>) totals.set(at, splat(How::identity));
  constexpr int64_t stretch = chains * lanes<T>;
  const int64_t wide = columns >= 4 * stretch ? columns / stretch * stretch : 0;
  for (int64_t row = begin; row < end && wide != 0; ++row) {
    for (int64_t first = 0; first < wide; first += stretch) {
      const auto at = [&](int i) { return first + i * lanes<T>; };
      const auto terms = several<T, chains>([&](int i) { return term(row, at(i), lanes<T>); });
      unroll<chains>([&](int i) { totals.set(at(i), How::join(totals.get(at(i)), terms[i])); });
    }
  }
  int64_t row = begin;
  const auto take_rows = [&](auto height) {
    for (; row + height <= end; row += height) {
      for_each_vector<T>(columns - wide, [&](int64_t further, int64_t count) {
        const int64_t at = wide + further;
        const auto terms = several<T, height>([&](int i) { return term(row + i, at, count); });
        Vector<T> total = totals.get(at);
        unroll<height>([&](int i) { total = How::join(total, terms[i]); });
        totals.set(at, total);
      });
    }
  };
  take_rows(std::integral_constant<int, chains>());
  take_rows(std::integral_constant<int, 1>());
}

template <class T, class How>
void fold_columns(const T* x, int64_t row_stride, int64_t rows, int64_t columns,
                  PerColumn<T>& totals) {
  fold_columns<T, How>(0, rows, columns, totals, [=](int64_t row, int64_t at, int64_t count) {
    return load(x + row * row_stride + at, count);
  });
}

template <class T, class How>
[[gnu::flatten]] void reduce_columns(const T* x, int64_t row_stride, int64_t rows, int64_t columns,
                                     T* out) {
  constexpr int64_t most = SoftmaxBlock<T>::max_columns;
  PerColumn<T> totals;
  for (int64_t first = 0; first < columns; first += most) {
    const int64_t width = std::min(most, columns - first);
    fold_columns<T, How>(x + first, row_stride, rows, width, totals);
    std::memcpy(out + first, totals.data(), width * sizeof(T));
  }
}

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
[[gnu::flatten]] void log_sum_exp(const T* x, int64_t length, T* statistics) {
  const Vector<T> peak = fold<T, MaxOfNumbers<T>>(x, length);
  const Vector<T> sum = fold<T, Sum<T>>(length, [=](int64_t at, int64_t count) {
    return exp_of_negative(load(x + at, count) - peak);
  });
  statistics[0] = peak[0];
  statistics[1] = std::log(sum[0]);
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
void add_reduction_kernels(KernelsOf<T>& kernels) {
  kernels.sum = {reduce_rows<T, Sum<T>>, reduce_columns<T, Sum<T>>};
  kernels.max = {reduce_rows<T, Max<T>>, reduce_columns<T, Max<T>>};
  if constexpr (std::is_floating_point_v<T>) {
    kernels.softmax_rows = softmax_rows<T>;
    kernels.softmax_columns = softmax_columns<T>;
    kernels.log_sum_exp = log_sum_exp<T>;
    kernels.scaled_softmax = scaled_softmax<T>;
  }
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_reductions<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  TAPEWIND_LEVEL::add_reduction_kernels(kernels.float32);
  TAPEWIND_LEVEL::add_reduction_kernels(kernels.float64);
  TAPEWIND_LEVEL::add_reduction_kernels(kernels.int64);
}

}  // namespace tapewind::detail::cpu_backend
