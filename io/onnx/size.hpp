// Numbers that may follow the batch size. The model is run at three batch sizes: two give the line
// that a number lies on, and the third shows whether it does.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

namespace tapewind::detail::onnx {

template <class T>
using PerRun = std::array<T, 3>;

template <class T, class Change>
auto each_run(const PerRun<T>& runs, Change change) {
  return std::array{change(runs[0]), change(runs[1]), change(runs[2])};
}

// A size, stride or position, as it was in each run.
struct Size {
  Size(std::int64_t always = 0) : runs{always, always, always} {}
  Size(const PerRun<std::int64_t>& runs) : runs(runs) {}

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

using Sizes = std::vector<Size>;

inline Size product_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies());
}

}  // namespace tapewind::detail::onnx
