// Stockham's Fourier transform, with a line in each lane, so that no pass shuffles anything.
#include "backends/cpu/kernels/vector.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

template <class T>
struct Point {
  static constexpr int64_t size = 2 * lanes<T>;

  static Point at(const T* points, int64_t i) {
    return {load(points + i * size), load(points + i * size + lanes<T>)};
  }
  static Point root(const T* roots, int64_t k) {
    return {splat(roots[2 * k]), splat(roots[2 * k + 1])};
  }
  void put(T* points, int64_t i) const {
    store(points + i * size, real);
    store(points + i * size + lanes<T>, imag);
  }

  Point operator+(const Point& z) const { return {real + z.real, imag + z.imag}; }
  Point operator-(const Point& z) const { return {real - z.real, imag - z.imag}; }
  Point operator*(const Point& z) const {
    return {multiply_add(real, z.real, -(imag * z.imag)),
            multiply_add(real, z.imag, imag * z.real)};
  }
  Point plus_i_times(const Point& z) const { return {real - z.imag, imag + z.real}; }
  Point minus_i_times(const Point& z) const { return {real + z.imag, imag - z.real}; }
  Point plus_product(Vector<T> factor, const Point& z) const {
    return {multiply_add(factor, z.real, real), multiply_add(factor, z.imag, imag)};
  }

  Vector<T> real, imag;
};

// A transform of an odd length, from the sums and differences of inputs that mirror each other.
// Its own roots of unity are `spacing` apart among the `roots`.
template <int most, class T, class Read, class Write>
void odd_butterfly(int radix, const T* roots, int64_t spacing, Read read, Write write) {
  std::array<Point<T>, most / 2> sums;
  std::array<Point<T>, most / 2> differences;
  const Point<T> first = read(0);
  Point<T> total = first;
#pragma GCC unroll 2
  for (int j = 0; j < radix / 2; ++j) {
    sums[j] = read(j + 1) + read(radix - 1 - j);
    differences[j] = read(j + 1) - read(radix - 1 - j);
    total = total + sums[j];
  }
  write(0, total);
#pragma GCC unroll 2
  for (int k = 1; k <= radix / 2; ++k) {
    Point<T> even = first;
    Point<T> odd{};
    int turn = 0;
#pragma GCC unroll 2
    for (int j = 0; j < radix / 2; ++j) {
      turn += turn + k < radix ? k : k - radix;
      const Point<T> root = Point<T>::root(roots, turn * spacing);
      even = even.plus_product(root.real, sums[j]);
      odd = odd.plus_product(root.imag, differences[j]);
    }
    write(k, even.plus_i_times(odd));
    write(radix - k, even.minus_i_times(odd));
  }
}

// Cuts each of `count` interleaved transforms into `radix` shorter ones. The radix is `fixed`,
// unless that is 0.
template <class T, int fixed>
[[gnu::noinline, gnu::flatten]] void fourier_pass(int radix, int64_t count, int64_t length,
                                                  const T* roots, const T* from, T* to) {
  if constexpr (fixed != 0) radix = fixed;
  const int64_t spacing = length / radix;
  for (int64_t group = 0; group < spacing; group += count) {
    for (int64_t i = 0; i < count; ++i) {
      const auto read = [&](int j) { return Point<T>::at(from, group + i + j * spacing); };
      const auto write = [&](int k, Point<T> z) {
        if (k != 0 && group != 0) z = z * Point<T>::root(roots, k * group);
        z.put(to, radix * group + i + k * count);
      };
      if constexpr (fixed == 2) {
        const Point<T> a = read(0), b = read(1);
        write(0, a + b);
        write(1, a - b);
      } else if constexpr (fixed == 4) {
        const Point<T> a = read(0), b = read(1), c = read(2), d = read(3);
        write(0, (a + c) + (b + d));
        write(1, (a - c).minus_i_times(b - d));
        write(2, (a + c) - (b + d));
        write(3, (a - c).plus_i_times(b - d));
      } else {
        odd_butterfly<fixed != 0 ? fixed : FourierBlock<T>::greatest_factor>(radix, roots, spacing,
                                                                             read, write);
      }
    }
  }
}

// One part of every point, from a matrix.
template <class T>
[[gnu::noinline, gnu::flatten]] void gather_points(const Matrix<const T>& given, int64_t lines,
                                                   int64_t length, T* points) {
  const Matrix<const T> x = given;
  if (x.column_stride != 1) {
    for (int64_t i = 0; i < length; ++i)
      store(points + i * Point<T>::size, load(x.at(0, i), lines));
    return;
  }
  for (int64_t first = 0; first < length; first += lanes<T>) {
    const int64_t count = std::min(lanes<T>, length - first);
    const Square<T> square = load_transposed(x.at(0, first), x.row_stride, lines, count);
    for (int64_t i = 0; i < count; ++i) store(points + (first + i) * Point<T>::size, square[i]);
  }
}

// The way back.
template <class T>
[[gnu::noinline, gnu::flatten]] void scatter_points(const T* points, int64_t lines, int64_t length,
                                                    const Matrix<T>& given) {
  const Matrix<T> x = given;
  if (x.column_stride != 1) {
    for (int64_t i = 0; i < length; ++i)
      store(x.at(0, i), load(points + i * Point<T>::size), lines);
    return;
  }
  for (int64_t first = 0; first < length; first += lanes<T>) {
    const int64_t count = std::min(lanes<T>, length - first);
    const Square<T> square =
        load_transposed(points + first * Point<T>::size, Point<T>::size, count, lanes<T>);
    for (int64_t line = 0; line < lines; ++line) store(x.at(line, first), square[line], count);
  }
}

template <class T>
[[gnu::flatten]] void transform_lines(const FourierBlock<T>& block) {
  const auto& [lines, length, roots, in, out, twiddles, scale, room] = block;
  T* points = room;
  T* spare = room + length * Point<T>::size;
  gather_points<T>({in.real, in.line_stride, in.position_stride}, lines, length, points);
  gather_points<T>({in.imag, in.line_stride, in.position_stride}, lines, length, points + lanes<T>);

  constexpr std::array passes{fourier_pass<T, 2>, fourier_pass<T, 3>, fourier_pass<T, 4>,
                              fourier_pass<T, 5>, fourier_pass<T, 0>};
  for (int64_t count = 1, rest = length; rest > 1;) {
    int radix = rest % 4 == 0 ? 4 : 2 + rest % 2;
    while (radix % 2 != 0 && rest % radix != 0) radix += 2;
    passes[std::min(radix - 2, 4)](radix, count, length, roots, points, spare);
    std::swap(points, spare);
    count *= radix;
    rest /= radix;
  }

  if (twiddles != nullptr) {
    for (int64_t i = 1; i < length; ++i)
      (Point<T>::at(points, i) * Point<T>::at(twiddles, i)).put(points, i);
  } else if (scale != 1) {
    for (T* at = points; at != points + length * Point<T>::size; at += lanes<T>)
      store(at, load(at) * scale);
  }
  scatter_points<T>(points, lines, length, {out.real, out.line_stride, out.position_stride});
  scatter_points<T>(points + lanes<T>, lines, length,
                    {out.imag, out.line_stride, out.position_stride});
}

template <class V>
V reversed_lanes(V x) {
  return std::bit_cast<V>(eigen::preverse(packet(x)));
}

template <class T>
[[gnu::flatten]] void untangle(const ComplexMatrix<const T>& in, int64_t half, const T* roots,
                               T sign, T scale, const ComplexMatrix<T>& out) {
  const T *const real = in.real, *const imag = in.imag;
  T *const out_real = out.real, *const out_imag = out.imag;
  // `read` gives the elements from one on, and `mirror` those from one back.
  const auto step = [&](int64_t k, auto read, auto mirror, auto write) {
    const auto cosine = sign * read(roots + k), sine = read(roots + half + k);
    const auto a = read(real + k), b = read(imag + k);
    const auto c = mirror(real + half - k), d = mirror(imag + half - k);
    write(out_real + k, scale * ((a + c) + (cosine * (b + d) + sine * (a - c))));
    write(out_imag + k, scale * ((b - d) + (sine * (b + d) - cosine * (a - c))));
  };
  if (half < lanes<T>) {
    const auto one = [](const T* at) { return *at; };
    for (int64_t k = 1; k < half; ++k) step(k, one, one, [](T* at, T x) { *at = x; });
    return;
  }
  for (int64_t k = 0; k < half; k += lanes<T>) {
    step(
        std::min(k, half - lanes<T>), [](const T* at) { return load(at); },
        [](const T* at) { return reversed_lanes(load(at + 1 - lanes<T>)); },
        [](T* at, Vector<T> x) { store(at, x); });
  }
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_fourier<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  kernels.float32.fourier = TAPEWIND_LEVEL::transform_lines<float>;
  kernels.float64.fourier = TAPEWIND_LEVEL::transform_lines<double>;
  kernels.float32.untangle = TAPEWIND_LEVEL::untangle<float>;
  kernels.float64.untangle = TAPEWIND_LEVEL::untangle<double>;
}

}  // namespace tapewind::detail::cpu_backend
