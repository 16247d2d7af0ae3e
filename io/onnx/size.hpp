// Numbers that may follow the sizes of the free axes. The model is run with each of those at two
// sizes, in every combination, which gives the polynomial that a number follows. A last run, with
// each at a third size, shows whether it does.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

namespace tapewind::detail::onnx {

inline constexpr std::size_t most_free_axes = 4;
// Bit i of an earlier run's index says that axis i has its second size. With fewer axes, many of
// them are the same run.
inline constexpr std::size_t last_run = std::size_t{1} << most_free_axes;

constexpr bool has_axis(std::size_t bits, std::size_t axis) { return ((bits >> axis) & 1) != 0; }

template <class T>
using PerRun = std::array<T, last_run + 1>;
template <class T>
using PerAxis = std::array<T, most_free_axes>;
// A size for each free axis.
using Extents = PerAxis<std::int64_t>;

template <class T, class Change>
auto each_run(const PerRun<T>& runs, Change change) {
  PerRun<decltype(change(runs[0]))> changed{};
  std::transform(runs.begin(), runs.end(), changed.begin(), change);
  return changed;
}

// A size, stride or position, as it was in each run.
struct Size {
  Size(std::int64_t always = 0) : runs() { runs.fill(always); }
  Size(const PerRun<std::int64_t>& runs) : runs(runs) {}

  bool follows(std::size_t axis) const { return runs[std::size_t{1} << axis] != runs[0]; }
  bool is_fixed() const { return *this == runs[0]; }
  bool never_above(const Size& limit) const { return zip(limit, std::less_equal()) == 1; }

  Size operator+(const Size& other) const { return zip(other, std::plus()); }
  Size operator-(const Size& other) const { return zip(other, std::minus()); }
  Size operator*(const Size& other) const { return zip(other, std::multiplies()); }
  Size operator/(const Size& other) const { return zip(other, std::divides()); }
  Size operator%(const Size& other) const { return zip(other, std::modulus()); }
  // Orders by the first run, then by the others.
  auto operator<=>(const Size&) const = default;  // NOLINT(modernize-use-nullptr)

  PerRun<std::int64_t> runs;

 private:
  template <class Combine>
  Size zip(const Size& other, Combine combine) const {
    PerRun<std::int64_t> result{};
    std::transform(runs.begin(), runs.end(), other.runs.begin(), result.begin(), combine);
    return result;
  }
};

using FreeSizes = PerAxis<Size>;

inline Extents extents_in(const FreeSizes& free, std::size_t run) {
  Extents extents{};
  for (std::size_t axis = 0; axis < most_free_axes; ++axis) extents[axis] = free[axis].runs[run];
  return extents;
}

// In no free size is it more than linear: a + b × batch + c × time + d × batch × time.
struct Polynomial {
  template <class T = std::int64_t>
  T at(const Extents& extents) const {
    T total = 0;
    for (std::size_t term = 0; term < last_run; ++term) {
      auto product = static_cast<T>(factors[term]);
      for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
        if (has_axis(term, axis)) product *= static_cast<T>(extents[axis]);
      }
      total += product;
    }
    return total;
  }

  std::array<std::int64_t, last_run> factors;  // Bit i says that the term has axis i's size.
};

// Nothing if the size follows none. A free axis's second size is its first plus 1, unless it is
// fixed.
inline std::optional<Polynomial> polynomial_of(const Size& size, const FreeSizes& free) {
  Polynomial found{};
  std::copy_n(size.runs.begin(), last_run, found.factors.begin());
  for (std::size_t axis = 0; axis < most_free_axes; ++axis) {
    for (std::size_t term = 0; term < last_run; ++term) {
      if (!has_axis(term, axis)) continue;
      std::int64_t& intercept = found.factors[term - (std::size_t{1} << axis)];
      const std::int64_t slope = found.factors[term] -= intercept;
      if (slope != 0 && free[axis].is_fixed()) return {};
      intercept -= slope * free[axis].runs[0];
    }
  }
  if (found.at(extents_in(free, last_run)) != size.runs[last_run]) return {};
  return found;
}

using Sizes = std::vector<Size>;

inline Size product_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies());
}

}  // namespace tapewind::detail::onnx
