#include "backends/cpu/lowering/fourier_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "backends/cpu/runtime/threads.hpp"
#include "core/support/scratch.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// The length itself if the kernel takes it, or else one with room for its convolution.
int64_t transformed_length(int64_t length) {
  int64_t rest = length;
  for (int factor = 2; factor <= FourierBlock<float>::greatest_factor; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  if (rest == 1) return length;
  const auto whole =
      static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * length - 1)));
  for (const int sixteenths : {9, 10, 12}) {
    if (whole / 16 * sixteenths >= 2 * length - 1) return whole / 16 * sixteenths;
  }
  return whole;
}

template <class T>
std::vector<T> roots_of_unity(int64_t n) {
  std::vector<T> roots(2 * n);
  for (int64_t k = 0; k < n; ++k) {
    const std::complex<double> root = root_of_unity(k, n);
    roots[2 * k] = static_cast<T>(root.real());
    roots[2 * k + 1] = static_cast<T>(root.imag());
  }
  return roots;
}

// One line, times `scale` and the factors. It may be written over itself.
template <class T>
[[gnu::noinline]] void multiply_line(ComplexMatrix<const T> in, const std::vector<T>& factors,
                                     T scale, ComplexMatrix<T> out) {
  const int64_t length = std::ssize(factors) / 2;
  const T* const real = factors.data();
  const T* const imag = real + length;
  for (int64_t i = 0; i < length; ++i) {
    const T a = in.real[i] * scale;
    const T b = in.imag[i] * scale;
    out.real[i] = a * real[i] - b * imag[i];
    out.imag[i] = a * imag[i] + b * real[i];
  }
}

}  // namespace

std::complex<double> root_of_unity(int64_t k, int64_t n) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double rest =
      std::numbers::pi / 2 * static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  std::complex<double> root(std::cos(rest), -std::sin(rest));
  for (int64_t turn = 0; turn < quarters % 4; ++turn) root = {root.imag(), -root.real()};
  return root;
}

template <class T>
FourierPlan<T>::FourierPlan(int64_t length) : length_(length), rows_(transformed_length(length)) {
  prepare_fold();
  column_roots_ = roots_of_unity<T>(rows_);
  if (rows_ * columns_ != length_) prepare_chirp();
}

template <class T>
void FourierPlan<T>::prepare_fold() {
  constexpr int64_t longest_unfolded = 256;  // A group of such lines fits the first-level cache.
  const int64_t lanes = kernels<T>().lanes;
  const int64_t size = rows_;
  auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(size)));
  while (size % side != 0) --side;
  if (size <= longest_unfolded && side % lanes != 0) return;

  rows_ = side;
  columns_ = size / side;
  row_roots_ = roots_of_unity<T>(columns_);
  twiddles_.resize(2 * rows_ * round_up(columns_, lanes));
  for (int64_t column = 0; column < columns_; ++column) {
    T* point = twiddles_.data() + 2 * rows_ * (column / lanes * lanes) + column % lanes;
    for (int64_t row = 0; row < rows_; ++row, point += 2 * lanes) {
      const std::complex<double> root = root_of_unity(row * column, size);
      point[0] = static_cast<T>(root.real());
      point[lanes] = static_cast<T>(root.imag());
    }
  }
}

// As 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution with exp(pi i k^2 / n).
template <class T>
void FourierPlan<T>::prepare_chirp() {
  const int64_t size = rows_ * columns_;
  chirp_.resize(2 * length_);
  chirp_spectrum_.resize(2 * size);
  const ComplexMatrix<T> taps{chirp_spectrum_.data(), chirp_spectrum_.data() + size, size};
  for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
    const std::complex<double> root = root_of_unity(square, 2 * length_);
    chirp_[k] = static_cast<T>(root.real());
    chirp_[length_ + k] = static_cast<T>(root.imag());
    taps.real[k] = taps.real[(size - k) % size] = chirp_[k];
    taps.imag[k] = taps.imag[(size - k) % size] = -chirp_[length_ + k];
  }
  transform(taps, taps, 1, 1 / static_cast<T>(size));
}

template <class T>
int64_t FourierPlan<T>::work_per_line() const {
  const int64_t size = rows_ * columns_;
  return size * static_cast<int64_t>(std::bit_width(static_cast<std::uint64_t>(size))) *
         (chirp_.empty() ? 2 : 4);
}

template <class T>
void FourierPlan<T>::transform(ComplexMatrix<const T> in, ComplexMatrix<T> out, int64_t lines,
                               T scale) const {
  const auto kernel = kernels<T>().fourier;
  const int64_t lanes = kernels<T>().lanes;
  if (columns_ == 1) {
    const Scratch<T> room(4 * lanes * rows_);
    return kernel({lines, rows_, column_roots_.data(), in, out, nullptr, scale, room.data()});
  }

  // The first step transposes the matrix, which leaves the second one's results in their order.
  // The padding keeps a column from falling on few sets of the cache.
  const int64_t pitch = rows_ % 128 == 0 ? rows_ + 16 : rows_;
  const Scratch<T> halfway(2 * pitch * columns_);
  T* const real = halfway.data();
  T* const imag = real + pitch * columns_;
  const auto for_each_group = [&](int64_t count, const auto& body) {
    parallel_for(count, lanes, work_per_line() / 2, [&](Range own) {
      const Scratch<T> room(4 * lanes * columns_);
      for (int64_t first = own.begin; first < own.end; first += lanes)
        body(first, std::min(lanes, own.end - first), room.data());
    });
  };
  for_each_group(columns_, [&](int64_t first, int64_t count, T* room) {
    kernel({count,
            rows_,
            column_roots_.data(),
            {in.real + first, in.imag + first, 1, columns_},
            {real + first * pitch, imag + first * pitch, pitch},
            twiddles_.data() + 2 * rows_ * first,
            1,
            room});
  });
  for_each_group(rows_, [&](int64_t first, int64_t count, T* room) {
    kernel({count,
            columns_,
            row_roots_.data(),
            {real + first, imag + first, 1, pitch},
            {out.real + first, out.imag + first, 1, rows_},
            nullptr,
            scale,
            room});
  });
}

template <class T>
void FourierPlan<T>::forward(ComplexMatrix<const T> in, ComplexMatrix<T> out, int64_t lines,
                             T scale) const {
  if (chirp_.empty()) return transform(in, out, lines, scale);

  const int64_t size = rows_ * columns_;
  const Scratch<T> room(2 * lines * size);
  const ComplexMatrix<T> padded{room.data(), room.data() + lines * size, size};
  std::fill_n(room.data(), 2 * lines * size, T{0});
  for (int64_t i = 0; i < lines; ++i) multiply_line<T>(in.from(i), chirp_, 1, padded.from(i));
  transform(padded, padded, lines, 1);
  for (int64_t i = 0; i < lines; ++i)
    multiply_line<T>(padded.from(i), chirp_spectrum_, 1, padded.from(i));
  transform(with_parts_swapped(padded), with_parts_swapped(padded), lines, 1);
  for (int64_t i = 0; i < lines; ++i) multiply_line<T>(padded.from(i), chirp_, scale, out.from(i));
}

template class FourierPlan<float>;
template class FourierPlan<double>;

}  // namespace tapewind::detail::cpu_backend
