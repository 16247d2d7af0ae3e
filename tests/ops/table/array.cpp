#include "tests/ops/table/array.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tapewind::test {

using std::int64_t;

Array Array::build(const Index& shape, const std::function<double(const Index&)>& element) {
  Array result{shape, {}};
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  Index index(shape.size());
  for (int64_t flat = 0; flat < count; ++flat) {
    int64_t rest = flat;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      index[axis] = rest % shape[axis];
    }
    result.data.push_back(element(index));
  }
  return result;
}

double Array::at(const Index& index) const {
  int64_t flat = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    flat = flat * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  }
  return data.at(static_cast<std::size_t>(flat));
}

std::size_t Array::axis(int64_t axis) const {
  return static_cast<std::size_t>(axis < 0 ? axis + std::ssize(shape) : axis);
}

std::vector<double> Array::line(Index index, std::size_t along) const {
  std::vector<double> elements;
  for (index[along] = 0; index[along] < shape[along]; ++index[along]) elements.push_back(at(index));
  return elements;
}

Index broadcast_shapes(Index a, Index b) {
  if (a.size() < b.size()) a.swap(b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (std::size_t axis = 0; axis < a.size(); ++axis) a[axis] = a[axis] == 1 ? b[axis] : a[axis];
  return a;
}

Index inserted(Index index, std::size_t axis, int64_t entry) {
  index.insert(index.begin() + static_cast<int64_t>(axis), entry);
  return index;
}

Index erased(Index index, std::size_t axis) {
  index.erase(index.begin() + static_cast<int64_t>(axis));
  return index;
}

Index replaced(Index index, std::size_t axis, int64_t entry) {
  index[axis] = entry;
  return index;
}

double total(const std::vector<double>& elements) {
  return std::accumulate(elements.begin(), elements.end(), 0.0);
}

double log_sum_exp(const std::vector<double>& elements) {
  double sum = 0;
  for (const double element : elements) sum += std::exp(element);
  return std::log(sum);
}

}  // namespace tapewind::test
