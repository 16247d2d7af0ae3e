#include "backends/cpu/linalg/secular.hpp"

#include <cmath>
#include <numeric>

namespace tapewind::detail::cpu_backend::blocked {

SecularEquation::SecularEquation(std::span<const double> d, std::span<const double> z,
                                 bool has_squares, double precision)
    : d_(d), size_(std::ssize(d)), has_squares_(has_squares), roots_(size_), z_(size_) {
  const Scratch<double> weights(size_);
  std::transform(z.begin(), z.end(), weights.data(), [](double x) { return x * x; });
  parallel_for(size_, 1, 40 * size_ * size_, [&](Range part) {
    const Scratch<double> poles(size_);
    for (int64_t j = part.begin; j < part.end; ++j) {
      roots_.data()[j] = find_root(j, weights.data(), precision, poles.data());
    }
  });
  parallel_for(size_, 8, 10 * size_ * size_, [&](Range part) { fit_z(z, part); });
}

void SecularEquation::measure_from(int64_t origin, Range poles, double* out) const {
  const double from = d_[origin];
  for (int64_t i = poles.begin; i < poles.end; ++i) {
    out[i] = (d_[i] - from) * (has_squares_ ? d_[i] + from : 1);
  }
}

// Each step fits a function that has only the two neighbouring poles, and goes to its root. One
// that would leave the known bounds halves them instead.
SecularEquation::Root SecularEquation::find_root(int64_t j, const double* weights, double precision,
                                                 double* poles) const {
  const auto sum_poles = kernels<double>().factors.sum_poles;
  const bool is_last = j + 1 == size_;
  measure_from(j, {0, size_}, poles);
  double low = 0;
  double high = is_last ? 2 * std::accumulate(weights, weights + size_, 0.0) : poles[j + 1];
  Root root{j, high / 2};
  double& x = root.offset;

  constexpr int most_steps = 200;
  for (int step = 0; step < most_steps; ++step) {
    const auto [left, left_slope] = sum_poles(weights, poles, j + 1, x);
    const auto [right, right_slope] = sum_poles(weights + j + 1, poles + j + 1, size_ - j - 1, x);
    const double f = 1 + left + right;
    if (std::abs(f) <= precision * (1 - left + right)) break;
    if (step == 0 && f < 0 && !is_last) {
      root = {j + 1, -x};
      high = 0;
      measure_from(j + 1, {0, size_}, poles);
    }
    (f < 0 ? low : high) = x;

    const double before = poles[j] - x;
    double next = x + before * f / (f - before * left_slope);
    if (!is_last) {
      const double after = poles[j + 1] - x;
      const double a = f - before * left_slope - after * right_slope;
      const double b = (before + after) * f - before * after * (left_slope + right_slope);
      const double c = before * after * f;
      const double radical = std::sqrt(std::abs(b * b - 4 * a * c));
      next = x + (b <= 0 ? (b - radical) / (2 * a) : 2 * c / (b + radical));
    }
    if (!(low < next && next < high)) next = (low + high) / 2;
    if (next == low || next == high) break;
    x = next;
  }
  return root;
}

// The z for which the roots that were found are exact. Its vectors are orthogonal however near each
// other those lie (Gu and Eisenstat).
void SecularEquation::fit_z(std::span<const double> z, Range part) {
  const Scratch<double> room(2 * size_);
  double* const to_root = room.data();
  double* const to_pole = to_root + size_;
  double* const products = z_.data();
  std::fill(products + part.begin, products + part.end, 1.0);
  for (int64_t j = 0; j < size_; ++j) {
    const Root root = roots_.data()[j];
    measure_from(root.origin, part, to_root);
    measure_from(j, part, to_pole);
    to_pole[j] = -1;
    for (int64_t i = part.begin; i < part.end; ++i) {
      products[i] *= (to_root[i] - root.offset) / to_pole[i];
    }
  }
  for (int64_t i = part.begin; i < part.end; ++i) {
    products[i] = std::copysign(std::sqrt(products[i]), z[i]);
  }
}

double SecularEquation::value(int64_t j) const {
  const auto [origin, offset] = roots_.data()[j];
  return has_squares_ ? std::sqrt(d_[origin] * d_[origin] + offset) : d_[origin] + offset;
}

void SecularEquation::vector(int64_t j, double* out) const {
  const Root root = roots_.data()[j];
  measure_from(root.origin, {0, size_}, out);
  for (int64_t i = 0; i < size_; ++i) out[i] = z_.data()[i] / (out[i] - root.offset);
}

}  // namespace tapewind::detail::cpu_backend::blocked
