#include <algorithm>
#include <map>

#include "tests/ops/table/table.hpp"

namespace tapewind::test {
namespace {

using Elements = std::vector<double>;
using Fold = double (*)(const Elements&);

// No axes means all of them.
Array reduced(const Array& x, const Index& axes, bool keepdims, Fold fold) {
  const auto outside = [&](const Index& index, int64_t in_place_of_reduced) {
    Index kept;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      const bool gone = axes.empty() || std::any_of(axes.begin(), axes.end(), [&](int64_t named) {
                          return x.axis(named) == axis;
                        });
      if (!gone || keepdims) kept.push_back(gone ? in_place_of_reduced : index[axis]);
    }
    return kept;
  };
  std::map<Index, Elements> groups;
  Array::build(x.shape,
               [&](const Index& i) { return groups[outside(i, 0)].emplace_back(x.at(i)); });
  return Array::build(outside(x.shape, 1), [&](const Index& i) { return fold(groups[i]); });
}

double average(const Elements& elements) {
  return total(elements) / static_cast<double>(elements.size());
}

double greatest(const Elements& elements) {
  return *std::max_element(elements.begin(), elements.end());
}

double place_of_greatest(const Elements& elements) {
  return static_cast<double>(std::max_element(elements.begin(), elements.end()) - elements.begin());
}

template <int Correction>
double variance(const Elements& elements) {
  const double centre = average(elements);
  double squares = 0;
  for (const double element : elements) squares += (element - centre) * (element - centre);
  return squares / (static_cast<double>(elements.size()) - Correction);
}

// Large inputs are positive, so that a sum is never small beside its rounding.
Row reduction(const std::string& name, const Function& op, const Index& axes, bool keepdims,
              Fold fold) {
  return {.name = name,
          .call = [op](const Tensors& in) { return op(in[0]); },
          .reference = [=](const Arrays& in) { return reduced(in[0], axes, keepdims, fold); },
          .samples = {{of({2, 3, 4})}, {of({3, 2, 1})}},
          .large = {{positive({7, 130, 9})}, {positive({3, 2, 1500})}, {positive({700, 3, 2})}}};
}

Row with(Row row, const std::vector<Sample>& samples, const std::vector<BadSample>& bad = {}) {
  row.samples.insert(row.samples.end(), samples.begin(), samples.end());
  row.bad = bad;
  return row;
}

Row flat(Row row) {
  row.differentiable = false;
  return row;
}

}  // namespace

Rows reduction_rows() {
  const std::vector<Sample> edges{{of({})}, {of({1})}};
  const std::vector<Sample> empty{{of({2, 0, 3})}, {of({0, 2, 3})}};
  const BadSample no_such_axis{{of({2})}, "is out of range for shape [2]"};
  const BadSample nothing{{of({2, 0, 3})}, "no maximum of nothing"};
  return {
      with(reduction(
               "sum", [](const Tensor& x) { return sum(x); }, {}, false, total),
           {{of({})}, {of({0})}}),
      with(reduction(
               "sum_first", [](const Tensor& x) { return sum(x, 0); }, {0}, false, total),
           empty),
      with(reduction(
               "sum_middle_kept", [](const Tensor& x) { return sum(x, -2, true); }, {-2}, true,
               total),
           empty, {no_such_axis}),
      with(reduction(
               "sum_outer",
               [](const Tensor& x) {
                 return sum(x, {0, -1});
               },
               {0, -1}, false, total),
           empty, {{{of({2})}, "names an axis of [2] twice"}}),
      with(reduction(
               "mean", [](const Tensor& x) { return mean(x); }, {}, false, average),
           edges, {{{indices({2}, 3)}, "must be floating point"}}),
      with(reduction(
               "mean_last", [](const Tensor& x) { return mean(x, -1); }, {-1}, false, average),
           empty),
      reduction(
          "mean_inner_kept",
          [](const Tensor& x) {
            return mean(x, {1, 2}, true);
          },
          {1, 2}, true, average),
      with(reduction(
               "max", [](const Tensor& x) { return max(x); }, {}, false, greatest),
           edges, {nothing}),
      with(reduction(
               "amax_middle", [](const Tensor& x) { return amax(x, 1); }, {1}, false, greatest),
           {{of({0, 2, 3})}}, {nothing, no_such_axis}),
      reduction(
          "amax_outer_kept",
          [](const Tensor& x) {
            return amax(x, {0, 2}, true);
          },
          {0, 2}, true, greatest),
      flat(with(reduction(
                    "argmax_middle", [](const Tensor& x) { return argmax(x, 1); }, {1}, false,
                    place_of_greatest),
                {{of({0, 2, 3})}}, {nothing, no_such_axis})),
      flat(with(reduction(
                    "argmax_last", [](const Tensor& x) { return argmax(x, -1); }, {-1}, false,
                    place_of_greatest),
                {{of({1})}})),
      with(reduction(
               "var", [](const Tensor& x) { return var(x, 1); }, {1}, false, variance<1>),
           {}, {no_such_axis}),
      reduction(
          "var_biased_kept",
          [](const Tensor& x) {
            return var(x, {0, -1}, {.correction = 0, .keepdims = true});
          },
          {0, -1}, true, variance<0>),
  };
}

}  // namespace tapewind::test
