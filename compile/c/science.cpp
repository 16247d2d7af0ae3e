// Transforms and factorisations, each on one item at a time.
#include <cmath>
#include <numbers>

#include "compile/c/kernels.hpp"

namespace tapewind::detail::c {
namespace {

// for (name = first; name < end; ++name), where either may be an expression.
void count_up(Code& code, const char* name, const std::string& first, const std::string& end,
              const std::function<void()>& body) {
  code.block(fmt::format("for (long {0} = {1}; {0} < {2}; ++{0})", name, first, end), body);
}

void for_each_item(Code& code, const Kernel& kernel,
                   const std::function<void(const std::string&)>& body) {
  code.loop(kernel.outputs[0].shape()[0], body);
}

// Of exp(2 pi i k / n), exact where it is 0.
Variable table_of_roots(Code& code, int64_t n, DType dtype, bool is_sine) {
  std::vector<std::string> entries;
  for (int64_t k = 0; k < n; ++k) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
    const double value = is_sine ? std::sin(angle) : std::cos(angle);
    entries.push_back(literal(Operand::number(std::abs(value) < 1e-15 ? 0.0 : value), dtype));
  }
  return {code.table(dtype, entries), 0, Layout(Shape{n}), dtype};
}

// Solves with one triangle, over column `column` of x. Reads matrix(row, column).
void substitute(Code& code, int64_t n,
                const std::function<std::string(const char*, const char*)>& matrix,
                const std::function<std::string(const char*)>& x, bool is_upper, bool has_ones) {
  code.block(is_upper ? fmt::format("for (long row = {}; row >= 0; --row)", n - 1)
                      : fmt::format("for (long row = 0; row < {}; ++row)", n),
             [&] {
               count_up(code, "known", is_upper ? "row + 1" : "0",
                        is_upper ? std::to_string(n) : "row", [&] {
                          code.line("{} -= {} * {};", x("row"), matrix("row", "known"), x("known"));
                        });
               if (!has_ones) code.line("{} /= {};", x("row"), matrix("row", "row"));
             });
}

}  // namespace

void write_science(Code& code, const Kernel& kernel, const LinearScan& scan) {
  const Variable& factors = kernel.inputs[0];
  const Variable& h = kernel.outputs[0];
  const bool has_terms = !kernel.inputs[1].name.empty();
  const int64_t length = h.shape()[1];
  code.loops({h.shape()[0], h.shape()[2]}, [&](const Index& line) {
    const auto at = [&](const std::string& place) { return Index{line[0], place, line[1]}; };
    const Index first = at(scan.reverse ? std::to_string(length - 1) : "0");
    code.line("{} = {};", h[first], kernel.inputs[has_terms ? 1 : 0][first]);
    count_up(code, "step", "1", std::to_string(length), [&] {
      const Index now = at(scan.reverse ? fmt::format("{} - step", length - 1) : "step");
      const Index before = at(scan.reverse ? fmt::format("{} - step", length) : "step - 1");
      std::string value = code.call(Fn::multiply, kernel.compute,
                                    {factors[scan.reverse ? before : now], h[before]});
      if (has_terms) value = code.call(Fn::add, kernel.compute, {value, kernel.inputs[1][now]});
      code.line("{} = {};", h[now], code.converted(value, kernel.compute, h.dtype));
    });
  });
}

void write_science(Code& code, const Kernel& kernel, const Distances& /*distances*/) {
  const Variable& distance = kernel.outputs[0];
  code.loops(distance.shape(), [&](const Index& at) {
    code.line("{} = 0;", distance[at]);
    code.loop(kernel.inputs[0].shape()[2], [&](const std::string& i) {
      code.line("{0} = hypot{1}({0}, {2} - {3});", distance[at],
                distance.dtype == DType::float32 ? "f" : "", kernel.inputs[0][{at[0], at[1], i}],
                kernel.inputs[1][{at[0], at[2], i}]);
    });
  });
}

// Stockham's method, with a pass for each prime factor.
void write_science(Code& code, const Kernel& kernel, const Fourier& fourier) {
  using Kind = Fourier::Kind;
  const int64_t given = kernel.inputs[0].shape()[1];
  const int64_t n = std::max(given, kernel.outputs[0].shape()[1]);
  const bool is_real = fourier.kind == Kind::from_real || fourier.kind == Kind::to_real;
  const bool is_forward = fourier.kind == Kind::forward || fourier.kind == Kind::from_real;
  const Variable cosines = n > 1 ? table_of_roots(code, n, kernel.compute, false) : Variable();
  const Variable sines = n > 1 ? table_of_roots(code, n, kernel.compute, true) : Variable();
  const auto weighted = [&](const std::string& value, const std::string& k) {
    if (!fourier.normalises) return value;
    return is_real ? fmt::format("{} * (2 * {} % {} == 0 ? 1 : 2) / {}", value, k, n, n)
                   : fmt::format("{} / {}", value, n);
  };
  Variable from = kernel.borrow({2, n});
  Variable to = kernel.borrow({2, n});
  for_each_item(code, kernel, [&](const std::string& item) {
    if (is_real) code.loops(from.shape(), [&](const Index& at) { code.line("{} = 0;", from[at]); });
    for (std::size_t part = 0; part < (fourier.kind == Kind::from_real ? 1 : 2); ++part) {
      code.loop(given, [&](const std::string& k) {
        const std::string value = kernel.inputs[part][{item, k}];
        code.line("{} = {};", from[{std::to_string(part), k}],
                  is_forward ? value : weighted(value, k));
      });
    }
    for (int64_t done = 1, radix = 2; done < n; done *= radix, std::swap(from, to)) {
      while (n / done % radix != 0) ++radix;
      const int64_t rest = n / done / radix;
      code.loops({done * radix, rest}, [&](const Index& at) {
        code.line("{} real = 0, imag = 0;", type_name(kernel.compute));
        code.loop(radix, [&](const std::string& r) {
          code.line("const long source = ({} % {} * {} + {}) * {} + {};", at[0], done, radix, r,
                    rest, at[1]);
          code.line("const long root = (long)((int64_t){} * {} % {} * {});", r, at[0], done * radix,
                    rest);
          code.line("real += {} * {} {} {} * {};", from[{"0", "source"}], cosines[{"root"}],
                    is_forward ? '+' : '-', from[{"1", "source"}], sines[{"root"}]);
          code.line("imag += {} * {} {} {} * {};", from[{"1", "source"}], cosines[{"root"}],
                    is_forward ? '-' : '+', from[{"0", "source"}], sines[{"root"}]);
        });
        const std::string place = fmt::format("{} * {} + {}", at[0], rest, at[1]);
        code.line("{} = real;", to[{"0", place}]);
        code.line("{} = imag;", to[{"1", place}]);
      });
    }
    for (std::size_t part = 0; part < kernel.outputs.size(); ++part) {
      code.loop(kernel.outputs[part].shape()[1], [&](const std::string& k) {
        const std::string value = from[{std::to_string(part), k}];
        code.line("{} = {};", kernel.outputs[part][{item, k}],
                  is_forward ? weighted(value, k) : value);
      });
    }
  });
}

void write_science(Code& code, const Kernel& kernel, const Cholesky& /*cholesky*/) {
  const Variable& l = kernel.outputs[0];
  code.loops(l.shape(), [&](const Index& at) {
    code.line("{} left = {};", type_name(kernel.compute), kernel.inputs[0][at]);
    code.block(
        fmt::format("for (long known = 0; known < {0} && {0} < {1} + 1; ++known)", at[2], at[1]),
        [&] {
          code.line("left -= {} * {};", l[{at[0], at[1], "known"}], l[{at[0], at[2], "known"}]);
        });
    code.line("{} = {} + 1 <= {} ? left / {} : {} + 1 <= {} ? 0 : left > 0 ? {} : NAN;", l[at],
              at[2], at[1], l[{at[0], at[2], at[2]}], at[1], at[2],
              code.call(Fn::sqrt, kernel.compute, {"left"}));
  });
}

void write_science(Code& code, const Kernel& kernel, const Lu& /*lu*/) {
  const std::string n = std::to_string(kernel.outputs[0].shape()[1]);
  for_each_item(code, kernel, [&](const std::string& item) {
    const auto a = [&](const char* row, const char* column) {
      return kernel.outputs[0][{item, row, column}];
    };
    const auto order = [&](const char* row) { return kernel.outputs[1][{item, row}]; };
    const auto size_at = [&](const char* row) {
      return code.call(Fn::abs, kernel.compute, {a(row, "step")});
    };
    const auto exchange = [&](DType dtype, const std::string& x, const std::string& y) {
      code.line("const {} kept = {};", type_name(dtype), x);
      code.line("{} = {};", x, y);
      code.line("{} = kept;", y);
    };
    const std::string parity = kernel.outputs[2][{item}];
    code.line("{} = 1;", parity);
    count_up(code, "row", "0", n, [&] {
      code.line("{} = (int32_t)row;", order("row"));
      count_up(code, "column", "0", n, [&] {
        code.line("{} = {};", a("row", "column"), kernel.inputs[0][{item, "row", "column"}]);
      });
    });
    count_up(code, "step", "0", n, [&] {
      code.line("long pivot = step;");
      count_up(code, "row", "step + 1", n,
               [&] { code.line("if ({} > {}) pivot = row;", size_at("row"), size_at("pivot")); });
      code.block("if (pivot != step)", [&] {
        count_up(code, "column", "0", n,
                 [&] { exchange(kernel.compute, a("step", "column"), a("pivot", "column")); });
        exchange(DType::int32, order("step"), order("pivot"));
        code.line("{0} = -{0};", parity);
      });
      count_up(code, "row", "step + 1", n, [&] {
        code.line("if ({1} != 0) {0} /= {1};", a("row", "step"), a("step", "step"));
        count_up(code, "column", "step + 1", n, [&] {
          code.line("{} -= {} * {};", a("row", "column"), a("row", "step"), a("step", "column"));
        });
      });
    });
  });
}

void write_science(Code& code, const Kernel& kernel, const Solve& solve) {
  const Variable& result = kernel.outputs[0];
  const int64_t n = result.shape()[1];
  const Variable solution = kernel.borrow({n});
  code.loops({result.shape()[0], result.shape()[2]}, [&](const Index& at) {
    const auto plain = [&](const char* row, const char* column) {
      return kernel.inputs[0][{at[0], row, column}];
    };
    const auto turned = [&](const char* row, const char* column) { return plain(column, row); };
    const auto x = [&](const char* row) { return solution[{row}]; };
    const auto row_if = [&](Factored permuted) {
      return solve.factored == permuted ? kernel.inputs[2][{at[0], "row"}] : "row";
    };
    count_up(code, "row", "0", std::to_string(n), [&] {
      const std::string row = row_if(Factored::lu);
      code.line("{} = {};", x("row"),
                kernel.inputs[1].name.empty() ? row + " == " + at[1]
                                              : kernel.inputs[1][{at[0], row, at[1]}]);
    });
    if (solve.factored == Factored::lu_transposed) {
      substitute(code, n, turned, x, false, false);
      substitute(code, n, turned, x, true, true);
    } else {
      substitute(code, n, plain, x, solve.factored == Factored::upper,
                 solve.factored == Factored::lu);
      if (solve.factored == Factored::cholesky) substitute(code, n, turned, x, true, false);
      if (solve.factored == Factored::lu) substitute(code, n, plain, x, true, false);
    }
    count_up(code, "row", "0", std::to_string(n), [&] {
      code.line("{} = {};", result[{at[0], row_if(Factored::lu_transposed), at[1]}], x("row"));
    });
  });
}

void write_science(Code& code, const Kernel& kernel, const Squarings& /*squarings*/) {
  const int64_t n = kernel.outputs[0].shape()[1];
  const Variable square = kernel.borrow({n, n});
  for_each_item(code, kernel, [&](const std::string& item) {
    const auto power = [&](const std::string& row, const std::string& column) {
      return kernel.outputs[0][{item, row, column}];
    };
    code.loops({n, n}, [&](const Index& at) {
      code.line("{} = {};", power(at[0], at[1]), kernel.inputs[0][{item, at[0], at[1]}]);
    });
    count_up(code, "done", "0", kernel.inputs[1][{item, "0", "0"}], [&] {
      code.loops({n, n}, [&](const Index& at) {
        code.line("{} = 0;", square[at]);
        code.loop(n, [&](const std::string& i) {
          code.line("{} += {} * {};", square[at], power(at[0], i), power(i, at[1]));
        });
      });
      code.loops({n, n},
                 [&](const Index& at) { code.line("{} = {};", power(at[0], at[1]), square[at]); });
    });
  });
}

}  // namespace tapewind::detail::c
