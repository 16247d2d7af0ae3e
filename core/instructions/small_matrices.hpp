// Factorisations of one small matrix, for the CPU and for GPU kernels, which compile this file with
// no standard headers. A *team* of threads runs each in step, and shares its working space:
//
//   team.each(first, end, body)    gives each position to one thread;
//   team.rows(first, end, body)    gives each position to a row of threads, which may then use
//   team.across(first, end, body)  to share out positions among themselves.
//
// `each` and `rows` have a barrier at both ends. In between, all threads compute the same scalars.
#pragma once

#include "core/instructions/enums.hpp"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace tapewind::detail::small_matrices {

#ifndef __CUDACC_RTC__
using std::fabs;
using std::sqrt;
#endif

using Count = long long;

// A team of one.
struct Alone {
  template <class Body>
  void each(int first, int end, Body body) const {
    for (int i = first; i < end; ++i) body(i);
  }
  template <class Body>
  void rows(int first, int end, Body body) const {
    each(first, end, body);
  }
  template <class Body>
  void across(int first, int end, Body body) const {
    each(first, end, body);
  }
};

template <class T>
struct Stack {
  T& operator()(Count item, Count row, Count column) const {
    return data[item * item_stride + row * row_stride + column * column_stride];
  }

  T* data;
  Count item_stride, row_stride, column_stride;
};

// Those of an instruction, as operation.hpp lists them. Each field has eight bytes.
template <class T>
struct Operands {
  Stack<const T> a, b;
  int* order;
  Count order_stride;
  T* outputs[3];  // Without an Lu's order.
  Count columns;  // Of a Solve's result.
  Count factored;
};

// A matrix in working space. The odd pitch spreads a column over a GPU's banks.
template <class T>
struct Rows {
  static constexpr int size(int rows, int columns) { return rows * (columns | 1); }
  // Takes its memory from the front of `space`.
  Rows(T*& space, int rows, int columns) : data(space), pitch(columns | 1) {
    space += size(rows, columns);
  }
  T* operator[](int row) const { return data + row * pitch; }

  T* data;
  int pitch;
};

template <class T>
constexpr T epsilon = sizeof(T) == 4 ? 0x1p-23 : 0x1p-52;

constexpr int lesser(int a, int b) { return a < b ? a : b; }

template <class T>
void exchange(T& a, T& b) {
  const T old = a;
  a = b;
  b = old;
}

template <class T>
T dot(const T* x, const T* y, int first, int end) {
  T sum = 0;
  for (int i = first; i < end; ++i) sum += x[i] * y[i];
  return sum;
}

// NaN if any element is.
template <class T>
T greatest_magnitude(const T* x, Count count) {
  T greatest = 0;
  for (Count i = 0; i < count; ++i) {
    const T magnitude = fabs(x[i]);
    // NOLINTNEXTLINE(misc-redundant-expression): it finds NaN.
    greatest = magnitude > greatest || magnitude != magnitude ? magnitude : greatest;
  }
  return greatest;
}

// The power of two that brings a magnitude near 1, where squares are safe. NaN if it is not finite.
template <class T>
T balancing_scale(T magnitude) {
  constexpr T step = 256;
  constexpr T most = sizeof(T) == 4 ? 0x1p112 : 0x1p1008;
  T scale = 1 + 0 * magnitude;
  while (magnitude * scale > step) scale /= step;
  while (magnitude != 0 && magnitude * scale * step < 1 && scale < most) scale *= step;
  return scale;
}

// The sign of a vector's largest element. Of near ties the first wins, so rounding does not decide.
constexpr double near_tie = 1 - 0x1p-8;
template <class T>
T orientation(const T* vector, Count length) {
  const T large = greatest_magnitude(vector, length) * T(near_tie);
  Count first = 0;
  while (first + 1 < length && fabs(vector[first]) < large) ++first;
  return vector[first] < 0 ? -1 : 1;
}

template <class T>
bool is_bad_pivot(T pivot, FaultKind fault) {
  return fault == FaultKind::cholesky ? !(pivot > 0) : pivot == 0;
}

// I - tau v v^T, where v is 1 and then `scale` times a balanced vector's tail, takes that vector to
// (image, 0, 0, ...).
template <class T>
struct Reflection {
  Reflection(T head, T tail_squared) : image(head) {
    if (tail_squared < T(sizeof(T) == 4 ? 0x1p-110 : 0x1p-990)) return;
    const T norm = sqrt(head * head + tail_squared);
    image = head < 0 ? norm : -norm;
    tau = (image - head) / image;
    scale = 1 / (head - image);
  }

  T image;
  T tau = 0;
  T scale = 0;
};

// A Solve is one or two substitutions, each with a triangle of its matrix or of the transpose.
struct Substitution {
  static constexpr int count(Factored factored) { return factored < Factored::cholesky ? 1 : 2; }
  constexpr Substitution(Factored factored, int step)
      : is_upper(factored == Factored::upper || step == 1),
        is_transposed(factored == Factored::lu_transposed ||
                      (factored == Factored::cholesky && step == 1)),
        has_unit_diagonal(factored == (step == 0 ? Factored::lu : Factored::lu_transposed)) {}

  bool is_upper, is_transposed, has_unit_diagonal;
};

// What follows are the algorithms, each for an m by n matrix, and what they share.

struct Cholesky {
  static constexpr int space(int /*m*/, int n) { return Rows<int>::size(n, n); }

  template <class T, class Team>
  static void run(const Team& team, const Operands<T>& at, Count item, int /*m*/, int n, T* space) {
    const Rows<T> u(space, n, n);
    team.rows(0, n,
              [&](int i) { team.across(0, i + 1, [&](int j) { u[j][i] = at.a(item, i, j); }); });
    for (int k = 0; k + 1 < n; ++k) {
      team.rows(k + 1, n, [&](int i) {
        const T factor = u[k][i] / u[k][k];
        team.across(i, n, [&](int j) { u[i][j] -= factor * u[k][j]; });
      });
    }
    T* const l = at.outputs[0] + item * n * n;
    team.rows(0, n, [&](int j) {
      const T root = sqrt(u[j][j]);
      const T scale = 1 / root;
      team.across(0, n, [&](int i) { l[i * n + j] = i > j ? u[j][i] * scale : i == j ? root : 0; });
    });
  }
};

struct Lu {
  static constexpr int space(int /*m*/, int n) { return Rows<int>::size(n, n); }

  template <class T, class Team>
  static void run(const Team& team, const Operands<T>& at, Count item, int /*m*/, int n, T* space) {
    const Rows<T> w(space, n, n);
    int* const order = at.order + item * n;
    team.rows(0, n, [&](int i) { team.across(0, n, [&](int j) { w[i][j] = at.a(item, i, j); }); });
    team.each(0, n, [&](int i) { order[i] = i; });
    T parity = 1;
    for (int k = 0; k + 1 < n; ++k) {
      int best = k;
      T pivot = w[k][k];
      for (int i = k + 1; i < n; ++i) {
        const bool is_better = fabs(w[i][k]) > fabs(pivot);
        best = is_better ? i : best;
        pivot = is_better ? w[i][k] : pivot;
      }
      if (pivot == 0) continue;
      parity = best != k ? -parity : parity;
      team.each(0, n + 1, [&](int j) {
        j < n ? exchange(w[k][j], w[best][j]) : exchange(order[k], order[best]);
      });
      team.each(k + 1, n, [&](int i) { w[i][k] /= pivot; });
      team.rows(k + 1, n, [&](int i) {
        const T factor = w[i][k];
        team.across(k + 1, n, [&](int j) { w[i][j] -= factor * w[k][j]; });
      });
    }
    T* const lu = at.outputs[0] + item * n * n;
    team.rows(0, n, [&](int i) { team.across(0, n, [&](int j) { lu[i * n + j] = w[i][j]; }); });
    team.each(0, 1, [&](int /*i*/) { at.outputs[1][item] = parity; });
  }
};

// Its items are *parts*: n columns of one of the instruction's.
struct Solve {
  static constexpr int space(int m, int n) { return Rows<int>::size(m, n); }

  template <class T, class Team>
  static void run(const Team& team, const Operands<T>& at, Count part, int m, int n, T* space) {
    const Count parts = at.columns <= n ? 1 : (at.columns + n - 1) / n;
    const Count item = parts == 1 ? part : part / parts;
    const Count first = (part - item * parts) * n;
    const auto factored = static_cast<Factored>(at.factored);
    const auto row_if = [&](Factored permuting, int i) {
      return factored == permuting ? at.order[item * at.order_stride + i] : i;
    };

    const Rows<T> x(space, m, n);
    team.rows(0, m, [&](int i) {
      const int row = row_if(Factored::lu, i);
      team.across(0, n, [&](int j) {
        const bool is_given = at.b.data != nullptr && first + j < at.columns;
        x[i][j] = is_given ? at.b(item, row, first + j) : T(row == first + j);
      });
    });
    for (int step = 0; step < Substitution::count(factored); ++step) {
      const Substitution how(factored, step);
      Stack<const T> a = at.a;
      if (how.is_transposed) exchange(a.row_stride, a.column_stride);
      const auto eliminate = [&](int k, int begin, int end) {
        if (!how.has_unit_diagonal) {
          const T pivot = a(item, k, k);
          team.each(0, n, [&](int j) { x[k][j] /= pivot; });
        }
        team.rows(begin, end, [&](int i) {
          const T factor = a(item, i, k);
          team.across(0, n, [&](int j) { x[i][j] -= factor * x[k][j]; });
        });
      };
      if (how.is_upper) {
        for (int k = m - 1; k >= 0; --k) eliminate(k, 0, k);
      } else {
        for (int k = 0; k < m; ++k) eliminate(k, k + 1, m);
      }
    }
    team.rows(0, m, [&](int i) {
      T* const row = at.outputs[0] + (item * m + row_if(Factored::lu_transposed, i)) * at.columns;
      team.across(0, n, [&](int j) {
        if (first + j < at.columns) row[first + j] = x[i][j];
      });
    });
  }
};

template <class T>
struct Balance {
  T scale;
  T greatest;  // Of the magnitudes that are so scaled.
};

// Sets w[i][j] to read(i, j), balanced. `spare` has an element for each row.
template <class T, class Team, class Read>
Balance<T> load_balanced(const Team& team, Rows<T> w, int rows, int columns, T* spare, Read read) {
  team.rows(0, rows, [&](int i) { team.across(0, columns, [&](int j) { w[i][j] = read(i, j); }); });
  team.each(0, rows, [&](int i) { spare[i] = greatest_magnitude(w[i], columns); });
  const T greatest = greatest_magnitude(spare, rows);
  const T scale = balancing_scale(greatest);
  if (scale != 1) {
    team.rows(0, rows, [&](int i) { team.across(0, columns, [&](int j) { w[i][j] *= scale; }); });
  }
  return {scale, greatest * scale};
}

// Householder's QR of the n columns that are w's rows. It leaves r above its diagonal in w.
template <class T>
struct Householder {
  static constexpr int space(int m, int n) {
    return Rows<T>::size(n + lesser(m, n), m) + Rows<T>::size(3, n);
  }
  Householder(T*& space, int m, int n)
      : w(space, n, m), q(space, lesser(m, n), m), scalars(space, 3, n) {}

  T* diagonal() const { return scalars[0]; }
  T* spare() const { return scalars[1]; }

  template <class Team>
  void factor(const Team& team, int m, int n) const {
    T* const taus = scalars[2];
    const auto reflect = [&](int k, Rows<T> x, int first, int end) {
      team.each(first, end, [&](int i) { spare()[i] = taus[k] * dot(w[k], x[i], k, m); });
      team.rows(first, end, [&](int i) {
        const T factor = spare()[i];
        team.across(k, m, [&](int j) { x[i][j] -= factor * w[k][j]; });
      });
    };
    const int count = lesser(m, n);
    for (int k = 0; k < count; ++k) {
      const Reflection<T> h(w[k][k], dot(w[k], w[k], k + 1, m));
      team.each(k, m, [&](int j) {
        w[k][j] = j == k ? 1 : w[k][j] * h.scale;
        if (j != k) return;
        diagonal()[k] = h.image;
        taus[k] = h.tau;
      });
      reflect(k, w, k + 1, n);
    }
    team.rows(0, count, [&](int i) { team.across(0, m, [&](int j) { q[i][j] = i == j; }); });
    for (int k = count - 1; k >= 0; --k) reflect(k, q, k, count);
  }

  Rows<T> w, q, scalars;
};

struct Qr {
  static constexpr int space(int m, int n) { return Householder<int>::space(m, n); }

  template <class T, class Team>
  static void run(const Team& team, const Operands<T>& at, Count item, int m, int n, T* space) {
    const Householder<T> h(space, m, n);
    const auto read = [&](int i, int j) { return at.a(item, j, i); };
    const T unscale = 1 / load_balanced(team, h.w, n, m, h.spare(), read).scale;
    h.factor(team, m, n);
    const int k = lesser(m, n);
    T* const q = at.outputs[0] + item * m * k;
    T* const r = at.outputs[1] + item * k * n;
    team.rows(0, m, [&](int i) { team.across(0, k, [&](int j) { q[i * k + j] = h.q[j][i]; }); });
    team.rows(0, k, [&](int i) {
      team.across(0, n, [&](int j) {
        r[i * n + j] = j < i ? 0 : (j == i ? h.diagonal()[i] : h.w[j][i]) * unscale;
      });
    });
  }
};

// Jacobi's method: rounds of rotations, of disjoint pairs of rows, which meet as in a tournament.
template <class T>
struct Jacobi {
  struct Pair {
    int p, q;
  };

  static constexpr int space(int n) { return Rows<T>::size(n + 3, n); }
  Jacobi(T*& space, int n) : n(n), vectors(space, n, n), scalars(space, 3, n) {}

  // For its user, but for the time of a round.
  T* spare() const { return scalars[0]; }
  T* values() const { return scalars[1]; }

  // In each round, calls measure(i, pair), which may `plan` a rotation, and then turn(round).
  template <class Team, class Measure, class Turn>
  void converge(const Team& team, Measure measure, Turn turn) const {
    constexpr int most_sweeps = 60;
    team.rows(0, n, [&](int i) { team.across(0, n, [&](int j) { vectors[i][j] = i == j; }); });
    for (int sweep = 0; sweep < most_sweeps; ++sweep) {
      team.each(0, n / 2, [&](int i) { moves()[i] = 0; });
      for (int round = 0; round < rounds(); ++round) {
        team.each(0, n / 2, [&](int i) {
          sines()[i] = 0;
          measure(i, pair(round, i));
        });
        rotate(team, round, vectors.data, vectors.pitch, 1, n);
        turn(round);
      }
      if (dot(moves(), moves(), 0, n / 2) == 0) return;
    }
  }

  // The rotation that makes [pp, pq; pq, qq] diagonal. Returns what it moves from pp to qq.
  T plan(int i, T pp, T qq, T pq) const {
    const T cotangent = (qq - pp) / (2 * pq);
    const T root = sqrt(1 + cotangent * cotangent);
    const T tangent = 1 / (cotangent < 0 ? cotangent - root : cotangent + root);
    cosines()[i] = 1 / sqrt(1 + tangent * tangent);
    sines()[i] = tangent * cosines()[i];
    moves()[i] = 1;
    return tangent * pq;
  }

  // Rotates lines that start `pitch` apart, and have `length` elements, `step` apart.
  template <class Team>
  void rotate(const Team& team, int round, T* lines, int pitch, int step, int length) const {
    team.rows(0, n / 2, [&](int i) {
      if (!is_planned(i)) return;
      const T cosine = cosines()[i];
      const T sine = sines()[i];
      T* const p = lines + pair(round, i).p * pitch;
      T* const q = lines + pair(round, i).q * pitch;
      team.across(0, length, [&](int j) {
        const T x = p[j * step];
        const T y = q[j * step];
        p[j * step] = cosine * x - sine * y;
        q[j * step] = sine * x + cosine * y;
      });
    });
  }

  // Where values()[i] comes, if they are sorted by `direction` times themselves.
  int rank(int i, T direction) const {
    int before = 0;
    for (int j = 0; j < n; ++j) {
      const T lead = direction * (values()[i] - values()[j]);
      before += lead > 0 || (j < i && !(lead < 0)) ? 1 : 0;
    }
    return before;
  }

  // Writes the values and their vectors in order, and leaves in spare() each vector's orientation.
  template <class Team>
  void give(const Team& team, const Operands<T>& at, Count item, T direction, T scale) const {
    team.each(0, n, [&](int i) {
      at.outputs[0][item * n + rank(i, direction)] = values()[i] / scale;
      spare()[i] = orientation(vectors[i], n);
      moves()[i] = spare()[i] / sqrt(dot(vectors[i], vectors[i], 0, n)) + 0 * scale;
    });
    team.rows(0, n, [&](int i) {
      T* const vector = at.outputs[1] + (item * n + rank(i, direction)) * n;
      const T factor = moves()[i];
      team.across(0, n, [&](int j) { vector[j] = vectors[i][j] * factor; });
    });
  }

  int rounds() const { return (n - 1) | 1; }
  // With an odd number of rows, one sits out each round.
  Pair pair(int round, int i) const {
    const int distance = i + n % 2;
    if (distance == 0) return {round, n - 1};
    const int p = round + distance;
    const int q = round - distance;
    return {p < rounds() ? p : p - rounds(), q >= 0 ? q : q + rounds()};
  }
  bool is_planned(int i) const { return sines()[i] != 0; }
  T* cosines() const { return scalars[0]; }
  T* sines() const { return scalars[0] + n / 2; }
  T* moves() const { return scalars[2]; }

  int n;
  Rows<T> vectors, scalars;
};

struct Eigh {
  static constexpr int space(int /*m*/, int n) {
    return Rows<int>::size(n, n) + Jacobi<int>::space(n);
  }

  template <class T, class Team>
  static void run(const Team& team, const Operands<T>& at, Count item, int /*m*/, int n, T* space) {
    const Rows<T> a(space, n, n);
    const Jacobi<T> jacobi(space, n);
    const auto read = [&](int i, int j) { return i < j ? at.a(item, j, i) : at.a(item, i, j); };
    const Balance<T> balance = load_balanced(team, a, n, n, jacobi.spare(), read);
    const T negligible = epsilon<T> * epsilon<T> * balance.greatest;

    // The diagonal is kept apart, where it is rounded once in each round.
    T* const values = jacobi.values();
    team.each(0, n, [&](int i) {
      values[i] = a[i][i];
      a[i][i] = 0;
    });
    const auto measure = [&](int i, auto pair) {
      T& pp = values[pair.p];
      T& qq = values[pair.q];
      const T pq = a[pair.p][pair.q];
      const T least = fabs(pp) < fabs(qq) ? fabs(pp) : fabs(qq);
      a[pair.p][pair.q] = a[pair.q][pair.p] = 0;
      if (!(fabs(pq) > epsilon<T> / 2 * least + negligible)) return;
      const T shift = jacobi.plan(i, pp, qq, pq);
      pp -= shift;
      qq += shift;
    };
    jacobi.converge(team, measure, [&](int round) {
      jacobi.rotate(team, round, a.data, a.pitch, 1, n);
      jacobi.rotate(team, round, a.data, 1, a.pitch, n);
    });
    jacobi.give(team, at, item, T(1), balance.scale);
  }
};

// Rotations make a's columns orthogonal. A QR then gives them unit length, even those that are 0.
struct Svd {
  static constexpr int space(int m, int n) {
    return Jacobi<int>::space(n) + Householder<int>::space(m, n);
  }

  template <class T, class Team>
  static void run(const Team& team, const Operands<T>& at, Count item, int m, int n, T* space) {
    const Jacobi<T> jacobi(space, n);
    const Householder<T> h(space, m, n);
    const Rows<T> w = h.q;
    const auto read = [&](int i, int j) { return at.a(item, j, i); };
    const Balance<T> balance = load_balanced(team, w, n, m, jacobi.spare(), read);
    const T negligible = epsilon<T> / 16 * balance.greatest;
    const T tolerance = epsilon<T> * sqrt(T(m));

    const auto measure = [&](int i, auto pair) {
      const T pp = dot(w[pair.p], w[pair.p], 0, m);
      const T qq = dot(w[pair.q], w[pair.q], 0, m);
      const T pq = dot(w[pair.p], w[pair.q], 0, m);
      const bool are_large = (pp < qq ? pp : qq) > negligible * negligible;
      if (are_large && fabs(pq) > tolerance * sqrt(pp) * sqrt(qq)) jacobi.plan(i, pp, qq, pq);
    };
    jacobi.converge(team, measure,
                    [&](int round) { jacobi.rotate(team, round, w.data, w.pitch, 1, m); });
    team.each(0, n, [&](int i) {
      const T* const vector = jacobi.vectors[i];
      jacobi.values()[i] = sqrt(dot(w[i], w[i], 0, m) / dot(vector, vector, 0, n));
    });
    jacobi.give(team, at, item, T(-1), balance.scale);

    team.rows(0, n, [&](int i) {
      T* const column = h.w[jacobi.rank(i, -1)];
      team.across(0, m, [&](int j) { column[j] = w[i][j] * jacobi.spare()[i]; });
    });
    h.factor(team, m, n);
    team.rows(0, n, [&](int i) {
      T* const vector = at.outputs[2] + (item * n + i) * m;
      const T sign = (h.diagonal()[i] < 0 ? -1 : 1) + 0 * balance.scale;
      team.across(0, m, [&](int j) { vector[j] = sign * h.q[i][j]; });
    });
  }
};

struct Squarings {
  static constexpr int space(int /*m*/, int n) { return Rows<int>::size(2 * n, n); }

  template <class T, class Team>
  static void run(const Team& team, const Operands<T>& at, Count item, int /*m*/, int n, T* space) {
    Rows<T> x(space, n, n);
    Rows<T> next(space, n, n);
    team.rows(0, n, [&](int i) { team.across(0, n, [&](int j) { x[i][j] = at.a(item, i, j); }); });
    for (T left = at.b(item, 0, 0); left > 0; --left) {
      team.rows(0, n, [&](int i) {
        team.across(0, n, [&](int j) {
          T sum = 0;
          for (int k = 0; k < n; ++k) sum += x[i][k] * x[k][j];
          next[i][j] = sum;
        });
      });
      exchange(x.data, next.data);
    }
    T* const power = at.outputs[0] + item * n * n;
    team.rows(0, n, [&](int i) { team.across(0, n, [&](int j) { power[i * n + j] = x[i][j]; }); });
  }
};

}  // namespace tapewind::detail::small_matrices
