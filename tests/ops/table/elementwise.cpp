#include "tests/ops/table/table.hpp"

namespace tapewind::test {
namespace {

using Scalar = std::function<double(double)>;
using Binary = Tensor (*)(const Tensor&, TensorOrNumber);
using NumberFirst = Tensor (*)(Number, const Tensor&);
using Maker = Arg (*)(const Index&);

Row unary(const std::string& name, const Function& op, const Scalar& scalar, Maker arg = of) {
  return {.name = name,
          .call = [op](const Tensors& in) { return op(in[0]); },
          .reference =
              [scalar](const Arrays& in) {
                return Array::build(in[0].shape,
                                    [&](const Index& i) { return scalar(in[0].at(i)); });
              },
          .samples = {{arg({2, 3})}, {arg({})}, {arg({1})}, {arg({0, 3})}},
          .large = {{arg({67, 131})}}};
}

// Three rows: two tensors, and a number on either side.
void add_binary(Rows& rows, const std::string& name, Binary op, NumberFirst number_first,
                double (*scalar)(double, double), Maker arg = of, bool differentiable = true) {
  const std::size_t first = rows.size();
  rows.push_back({.name = name,
                  .call = [op](const Tensors& in) { return op(in[0], in[1]); },
                  .reference =
                      [scalar](const Arrays& in) {
                        return Array::build(
                            broadcast_shapes(in[0].shape, in[1].shape),
                            [&](const Index& i) { return scalar(in[0].at(i), in[1].at(i)); });
                      },
                  .samples = {{arg({2, 3}), arg({2, 3})},
                              {arg({2, 1}), arg({3})},
                              {arg({}), arg({2, 1, 2})},
                              {arg({}), arg({})},
                              {arg({0, 2}), arg({1, 2})}},
                  .bad = {{{arg({2, 3}), arg({2})}, "shapes [2, 3] and [2] do not broadcast"}},
                  .large = {{arg({5, 1, 131}), arg({13, 1})}}});
  rows.push_back(unary(
      name + "_number", [op](const Tensor& x) { return op(x, 0.75); },
      [scalar](double x) { return scalar(x, 0.75); }, arg));
  rows.push_back(unary(
      "number_" + name, [number_first](const Tensor& x) { return number_first(0.75, x); },
      [scalar](double x) { return scalar(0.75, x); }, arg));
  for (std::size_t i = first; i < rows.size(); ++i) rows[i].differentiable = differentiable;
}

template <class Compare>
void add_comparison(Rows& rows, const std::string& name, Binary op, NumberFirst number_first) {
  add_binary(
      rows, name, op, number_first, [](double a, double b) { return Compare()(a, b) ? 1.0 : 0.0; },
      of, false);
}

Row where_row() {
  return {.name = "where",
          .call = [](const Tensors& in) { return where(in[0], in[1], in[2]); },
          .reference =
              [](const Arrays& in) {
                const Index shape =
                    broadcast_shapes(in[0].shape, broadcast_shapes(in[1].shape, in[2].shape));
                return Array::build(
                    shape, [&](const Index& i) { return in[in[0].at(i) != 0 ? 1 : 2].at(i); });
              },
          .samples = {{mask({2, 3}), of({2, 3}), of({2, 3})},
                      {mask({4, 1}), of({2}), of({})},
                      {mask({0}), of({1}), of({1})}},
          .bad = {{{of({2}), of({2}), of({2})}, "must be bool"},
                  {{mask({3}), of({2}), of({2})}, "do not broadcast"}},
          .large = {{mask({67, 131}), of({131}), of({67, 1})}}};
}

}  // namespace

Rows elementwise_rows() {
  Rows rows{
      unary(
          "negate", [](const Tensor& x) { return -x; }, std::negate()),
      unary(
          "abs", [](const Tensor& x) { return abs(x); }, [](double x) { return std::abs(x); }),
      unary("sign", sign, [](double x) { return std::copysign(1.0, x); }),
      unary("relu", relu, [](double x) { return std::fmax(x, 0); }),
      unary("exp", exp, [](double x) { return std::exp(x); }),
      unary(
          "log", log, [](double x) { return std::log(x); }, positive),
      unary(
          "sqrt", sqrt, [](double x) { return std::sqrt(x); }, positive),
      unary("sin", sin, [](double x) { return std::sin(x); }),
      unary("cos", cos, [](double x) { return std::cos(x); }),
      unary("tanh", tanh, [](double x) { return std::tanh(x); }),
      unary("sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }),
      unary("erf", erf, [](double x) { return std::erf(x); }),
      unary("gelu", gelu, [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }),
      unary(
          "square", [](const Tensor& x) { return pow(x, 2); }, [](double x) { return x * x; }),
      unary(
          "cube", [](const Tensor& x) { return pow(x, 3); }, [](double x) { return x * x * x; }),
      unary(
          "compound_assignments",
          [](const Tensor& x) {
            Tensor y = x * 1;
            y += x;
            y *= y;
            y -= 1;
            y /= x;
            return y;
          },
          [](double x) { return (4 * x * x - 1) / x; }, positive),
      where_row()};
  add_binary(rows, "add", operator+, operator+, [](double a, double b) { return a + b; });
  add_binary(rows, "subtract", operator-, operator-, [](double a, double b) { return a - b; });
  add_binary(rows, "multiply", operator*, operator*, [](double a, double b) { return a * b; });
  add_binary(
      rows, "divide", operator/, operator/, [](double a, double b) { return a / b; }, positive);
  add_binary(
      rows, "pow", pow, pow, [](double a, double b) { return std::pow(a, b); }, positive);
  add_binary(rows, "maximum", maximum, maximum, [](double a, double b) { return std::fmax(a, b); });
  add_binary(rows, "minimum", minimum, minimum, [](double a, double b) { return std::fmin(a, b); });
  add_comparison<std::less<>>(rows, "less", operator<, operator<);
  add_comparison<std::greater<>>(rows, "greater", operator>, operator>);
  add_comparison<std::less_equal<>>(rows, "less_equal", operator<=, operator<=);
  add_comparison<std::greater_equal<>>(rows, "greater_equal", operator>=, operator>=);
  add_comparison<std::equal_to<>>(rows, "eq", eq, eq);
  add_comparison<std::not_equal_to<>>(rows, "ne", ne, ne);
  return rows;
}

}  // namespace tapewind::test
