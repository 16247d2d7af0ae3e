// Joins terms along a row or down columns. Reductions and softmax are built on this.
#pragma once

#include "backends/cpu/kernels/math.hpp"

namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL {

// Longer sums are halved, so that their error grows with the logarithm of the length.
inline constexpr int64_t longest_chain = 64;
inline constexpr int chains = 4;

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

template <class T>
struct Min {
  using Limits = std::numeric_limits<T>;
  static constexpr T identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static Vector<T> join(Vector<T> a, Vector<T> b) { return minimum(a, b); }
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
#if defined(__clang__)
[[clang::disable_tail_calls]]  // Version 22 crashes on the loop that it would make of this.
#endif
[[gnu::flatten, gnu::noinline]] Vector<T>
fold_long(int64_t begin, int64_t end, Term term) {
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

}  // namespace tapewind::detail::cpu_backend::TAPEWIND_LEVEL
