// Arrays of doubles in plain loops: references that share no code with the library.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace tapewind::test {

using Index = std::vector<std::int64_t>;

struct Array {
  // Calls `element` for each index of `shape`, in row-major order.
  static Array build(const Index& shape, const std::function<double(const Index&)>& element);

  // Broadcasts: an index may have more axes than the array, and any value where its size is 1.
  double at(const Index& index) const;
  // The position of an axis that may count from the end.
  std::size_t axis(std::int64_t axis) const;
  // The elements along `along` that share the rest of `index`.
  std::vector<double> line(Index index, std::size_t along) const;

  Index shape;
  std::vector<double> data;
};
using Arrays = std::vector<Array>;

Index broadcast_shapes(Index a, Index b);
Index inserted(Index index, std::size_t axis, std::int64_t entry);
Index erased(Index index, std::size_t axis);
Index replaced(Index index, std::size_t axis, std::int64_t entry);

double total(const std::vector<double>& elements);
double log_sum_exp(const std::vector<double>& elements);

}  // namespace tapewind::test
