// Each kind of instruction as loops of fixed length.
#include "compile/c/kernels.hpp"

#include <algorithm>
#include <utility>

#include "core/support/fail.hpp"

namespace tapewind::detail::c {
namespace {

constexpr int64_t dot_lanes = 8;
constexpr int64_t most_sums = 64;

Index with(Index index, std::size_t axis, std::string at) {
  index[axis] = std::move(at);
  return index;
}

Shape without(Shape shape, std::size_t axis) {
  shape[axis] = 1;
  return shape;
}

std::string plus(const std::string& a, const std::string& b) {
  if (a == "0" || b == "0") return a == "0" ? b : a;
  return a + " + " + b;
}

std::string times(const std::string& a, int64_t factor) {
  return a == "0" || factor == 1 ? a : fmt::format("{} * {}", a, factor);
}

class KernelWriter {
 public:
  KernelWriter(Code& code, const Kernel& kernel) : code_(code), kernel_(kernel) {}

  void write(const Map& /*map*/) {
    code_.loops(out_.shape(), [&](const Index& at) { finish(at, ""); });
  }

  void write(const Reduce& reduce) {
    const Variable& x = in_[0];
    const auto is_reduced = [&](std::size_t axis) { return (reduce.axes >> axis & 1U) != 0; };
    Shape inner;
    for (std::size_t axis = 0; axis < x.shape().size(); ++axis)
      inner.push_back(is_reduced(axis) ? x.shape()[axis] : 1);
    const bool is_sum = reduce.kind == Reduce::Kind::sum;
    const DType through = is_sum ? type_for_sum(Layout(inner).numel) : compute_;
    code_.loops(out_.shape(), [&](const Index& kept) {
      const auto element = [&](Index at) {
        for (std::size_t axis = 0, next = 0; axis < at.size(); ++axis) {
          if (!is_reduced(axis)) at[axis] = kept[next++];
        }
        return code_.converted(x[at], x.dtype, through);
      };
      const std::string total =
          declare(through, is_sum ? "0" : element(Index(inner.size(), "0")), false);
      const std::string place =
          finds_position(reduce.kind) ? declare(DType::int64, "0", false) : "";
      code_.loops(inner, [&](const Index& at) {
        const std::string next = declare(through, element(at));
        if (is_sum)
          return code_.line("{} = {};", total, code_.call(Fn::add, through, {total, next}));
        const bool seeks_greatest =
            reduce.kind == Reduce::Kind::max || reduce.kind == Reduce::Kind::argmax;
        code_.block("if (" + beats(next, total, seeks_greatest, through) + ")", [&] {
          code_.line("{} = {};", total, next);
          if (!place.empty()) code_.line("{} = {};", place, at[std::countr_zero(reduce.axes)]);
        });
      });
      place.empty() ? finish(kept, code_.converted(total, through, compute_))
                    : code_.line("{} = {};", out_[kept], place);
    });
  }

  void write(const Matmul& /*matmul*/) {
    const std::size_t last = out_.shape().size() - 1;
    const int64_t depth = in_[0].shape()[last];
    const bool has_dots = in_[0].layout.strides[last] == 1 && in_[1].layout.strides[last - 1] == 1;
    const DenseAxis best = best_dense_axis(out_.shape()[last - 1], depth, out_.shape()[last]);
    if (has_dots && depth % dot_lanes == 0 && (best == DenseAxis::depth || depth >= 2 * dot_lanes))
      return write_dots(depth);
    const std::size_t across =
        best == DenseAxis::rows && in_[0].layout.strides[last - 1] == 1 ? last - 1 : last;
    const int64_t width = out_.shape()[across];
    code_.loops(without(out_.shape(), across), [&](const Index& at) {
      if (width >= most_sums) {
        code_.loop(width / most_sums, [&](const std::string& i) {
          write_sums(with(at, across, times(i, most_sums)), across, most_sums);
        });
      }
      if (width % most_sums != 0)
        write_sums(with(at, across, std::to_string(width / most_sums * most_sums)), across,
                   width % most_sums);
    });
  }

  void write(const Softmax& softmax) {
    const Variable& x = in_[0];
    for_each_line(softmax.axis, [&](const Index& first, const auto& along) {
      const std::string greatest = declare(compute_, x[first], false);
      along([&](const Index& at) { code_.line("if ({0} > {1}) {1} = {0};", x[at], greatest); });
      const DType through = type_for_sum(x.shape()[softmax.axis]);
      const std::string sum = declare(through, "0", false);
      along([&](const Index& at) {
        code_.line("{} += {} = {};", sum, out_[at],
                   code_.call(Fn::exp, compute_, {declare(compute_, x[at] + " - " + greatest)}));
      });
      const std::string total = code_.converted(sum, through, compute_);
      if (softmax.kind != Softmax::Kind::log)
        return along([&](const Index& at) { code_.line("{} /= {};", out_[at], total); });
      const std::string shift = declare(compute_, code_.call(Fn::log, compute_, {total}));
      along([&](const Index& at) {
        code_.line("{} = ({} - {}) - {};", out_[at], x[at], greatest, shift);
      });
    });
  }

  void write(const SoftmaxBackward& backward) {
    const Variable& y = in_[0];
    const Variable& g = in_[1];
    const bool is_log = backward.forward.kind == Softmax::Kind::log;
    for_each_line(backward.forward.axis, [&](const Index& /*first*/, const auto& along) {
      const std::string total = declare(compute_, "0", false);
      along([&](const Index& at) {
        code_.line("{} += {}{};", total, g[at], is_log ? "" : " * " + y[at]);
      });
      along([&](const Index& at) {
        is_log ? code_.line("{} = {} - {} * {};", out_[at], g[at],
                            code_.call(Fn::exp, compute_, {y[at]}), total)
               : code_.line("{} = {} * ({} - {});", out_[at], y[at], g[at], total);
      });
    });
  }

  // Parts that are alike and evenly spaced, as a loop's outputs are, share a loop.
  void write(const Concat& concat) {
    int64_t start = 0;
    for (std::size_t first = 0, end = 1; first < in_.size(); first = end++) {
      const Variable& part = in_[first];
      const int64_t spacing = end < in_.size() ? in_[end].offset - part.offset : 0;
      while (end < in_.size() && in_[end].name == part.name && in_[end].layout == part.layout &&
             in_[end].offset - in_[end - 1].offset == spacing)
        ++end;
      const int64_t length = part.shape()[concat.axis];
      code_.loop(static_cast<int64_t>(end - first), [&](const std::string& i) {
        Variable own = part;
        if (i != "0" && spacing != 0) {
          own.name = fmt::format("({} + {} {} {})", part.name, std::exchange(own.offset, 0),
                                 spacing < 0 ? '-' : '+', times(i, std::abs(spacing)));
        }
        code_.loops(part.shape(), [&](const Index& at) {
          const std::string place =
              plus(plus(std::to_string(start), times(i, length)), at[concat.axis]);
          code_.line("{} = {};", out_[with(at, concat.axis, place)], own[at]);
        });
      });
      start += static_cast<int64_t>(end - first) * length;
    }
  }

  void write(const SliceUpdate& update) {
    start_from(in_[0]);
    code_.loops(in_[1].shape(), [&](const Index& at) {
      const std::string step = at[update.axis] == "0" ? "0" : at[update.axis] + " * " + in_[3].name;
      code_.line("{} {}= {};", out_[with(at, update.axis, plus(in_[2].name, step))],
                 update.adds ? "+" : "", in_[1][at]);
    });
  }

  void write(const Gather& gather) {
    code_.loops(out_.shape(), [&](const Index& at) {
      const std::string place = declare(DType::int64, in_[1][at]);
      code_.line("{} = {} ? {} : {};", out_[at], is_within(place, in_[0].shape()[gather.axis]),
                 in_[0][with(at, gather.axis, place)], is_floating(out_.dtype) ? "NAN" : "0");
    });
  }

  void write(const ScatterAdd& scatter) { write_scatter(scatter.axis, "+="); }
  void write(const Scatter& scatter) { write_scatter(scatter.axis, "="); }

  void write(const Iota& /*iota*/) {
    code_.loops(out_.shape(), [&](const Index& at) { code_.line("{} = {};", out_[at], at[0]); });
  }

  void write(const Cumsum& cumsum) {
    const int64_t length = out_.shape()[cumsum.axis];
    const DType through = type_for_sum(length);
    for_each_line(cumsum.axis, [&](const Index& /*first*/, const auto& along) {
      const std::string total = declare(through, "0", false);
      along([&](Index at) {
        if (cumsum.reverse) at[cumsum.axis] = fmt::format("{} - {}", length - 1, at[cumsum.axis]);
        const std::string next =
            declare(through, code_.converted(in_[0][at], in_[0].dtype, through));
        code_.line("{} = {};", total, code_.call(Fn::add, through, {total, next}));
        code_.line("{} = {};", out_[at], code_.converted(total, through, out_.dtype));
      });
    });
  }

  // By insertion, which needs no memory of its own.
  void write(const Sort& sort) {
    const Variable& x = in_[0];
    const std::size_t last = x.shape().size() - 1;
    const int64_t kept = out_.shape()[last];
    code_.loops(x.shape(), [&](const Index& at) {
      const std::string place =
          declare(DType::int64, fmt::format("{0} < {1} ? {0} : {1}", at[last], kept), false);
      code_.block(fmt::format("for (; {0} > 0; --{0})", place), [&] {
        const std::string before = out_[with(at, last, place + " - 1")];
        const std::string own = declare(x.dtype, x[at]);
        const std::string other = declare(x.dtype, x[with(at, last, before)]);
        code_.line("if (!({})) break;", sort.descending ? beats(own, other, true, x.dtype)
                                                        : beats(other, own, true, x.dtype));
        code_.line("if ({} < {}) {} = {};", place, kept, out_[with(at, last, place)], before);
      });
      code_.line("if ({} < {}) {} = {};", place, kept, out_[with(at, last, place)], at[last]);
    });
  }

  // Each of the three arrays is the sum of the other two's products.
  void write(const Convolution& convolution) {
    const auto array = [&](Convolution::Role role) -> const Variable& {
      return role == convolution.result ? out_ : in_[role < convolution.result ? role : role - 1];
    };
    const Shape& x = array(Convolution::x).shape();
    const Shape& filters = array(Convolution::filters).shape();
    const Shape& y = array(Convolution::y).shape();
    const int64_t groups = x[1] / filters[1];
    start_from({.name = "0", .dtype = out_.dtype, .is_number = true});
    code_.loops(
        {x[0], groups, y[1] / groups, filters[1], filters[2], filters[3], y[2], y[3]},
        [&](const Index& at) {
          const std::string row = position(convolution.down, at[6], at[4]);
          const std::string column = position(convolution.across, at[7], at[5]);
          const std::string filter = plus(times(at[1], y[1] / groups), at[2]);
          const std::array elements{
              array(Convolution::x)[{at[0], plus(times(at[1], filters[1]), at[3]), row, column}],
              array(Convolution::filters)[{filter, at[3], at[4], at[5]}],
              array(Convolution::y)[{at[0], filter, at[6], at[7]}]};
          const std::size_t result = convolution.result;
          code_.line("if ({} && {}) {} += {} * {};", is_within(row, x[2]), is_within(column, x[3]),
                     elements[result], elements[(result + 1) % 3], elements[(result + 2) % 3]);
        });
  }

  void write(const MaxPool& pool) {
    const Variable& x = in_[0];
    code_.loops(out_.shape(), [&](const Index& at) {
      const std::string best = declare(x.dtype, "0", false);
      const std::string place = declare(DType::int64, "-1", false);
      code_.loops({pool.height, pool.width}, [&](const Index& within) {
        const std::string row = position(pool.down, at[2], within[0]);
        const std::string column = position(pool.across, at[3], within[1]);
        const std::string element = x[{at[0], at[1], row, column}];
        code_.block(fmt::format("if ({} && {} && ({} < 0 || {}))", is_within(row, x.shape()[2]),
                                is_within(column, x.shape()[3]), place,
                                beats(element, best, true, x.dtype)),
                    [&] {
                      code_.line("{} = {};", best, element);
                      code_.line("{} = {} * {} + {};", place, row, x.shape()[3], column);
                    });
      });
      code_.line("{} = {};", out_[at], best);
      code_.line("{} = {};", kernel_.outputs[1][at], place);
    });
  }

  static void write(const Random& /*random*/) {
    fail(
        "save_c: the function draws random numbers, as dropout does in training; call eval(), or "
        "pass the draws as an input");
  }

  template <class Kind>
  void write(const Kind& kind) {
    constexpr bool has_definition =
        std::is_same_v<Kind, MapReduce> || std::is_same_v<Kind, RowNorm> ||
        std::is_same_v<Kind, Attention> || std::is_same_v<Kind, CrossEntropy> ||
        std::is_same_v<Kind, Recurrent>;
    if constexpr (requires { write_science(code_, kernel_, kind); }) {
      write_science(code_, kernel_, kind);
    } else {
      fail("save_c: {} has no form in C{}", Kind::traits.name,
           has_definition ? " once it is compiled; pass the function itself" : "");
    }
  }

 private:
  std::string declare(DType dtype, const std::string& value, bool is_constant = true) {
    std::string name = code_.new_name(is_constant ? "a" : "b");
    code_.line("{}{} {} = {};", is_constant ? "const " : "", type_name(dtype), name, value);
    return name;
  }

  // The rounding of a long sum would pile up.
  DType type_for_sum(int64_t length) const {
    return is_floating(compute_) && length > 1024 ? DType::float64 : compute_;
  }

  // NaN beats every number.
  static std::string beats(const std::string& a, const std::string& b, bool seeks_greatest,
                           DType dtype) {
    const std::string plain = fmt::format("{} {} {}", a, seeks_greatest ? ">" : "<", b);
    return is_floating(dtype) ? fmt::format("{} || (isnan({}) && !isnan({}))", plain, a, b) : plain;
  }

  static std::string is_within(const std::string& place, int64_t size) {
    return fmt::format("{0} >= 0 && {0} < {1}", place, size);
  }

  std::string position(Sliding sliding, const std::string& window, const std::string& element) {
    std::string name = code_.new_name("a");
    code_.line("const long {} = {}{};", name,
               plus(times(window, sliding.stride), times(element, sliding.dilation)),
               sliding.padding != 0 ? fmt::format(" - {}", sliding.padding) : "");
    return name;
  }

  // Calls body(a line's first index, a function that loops along the line).
  template <class Body>
  void for_each_line(std::size_t axis, const Body& body) {
    code_.loops(without(out_.shape(), axis), [&](const Index& first) {
      body(first, [&](const auto& each) {
        code_.loop(out_.shape()[axis], [&](const std::string& i) { each(with(first, axis, i)); });
      });
    });
  }

  void start_from(const Variable& base) {
    code_.loops(out_.shape(), [&](const Index& at) { code_.line("{} = {};", out_[at], base[at]); });
  }

  void write_scatter(std::size_t axis, const char* assignment) {
    start_from(in_[2]);
    code_.loops(in_[0].shape(), [&](const Index& at) {
      const std::string place = declare(DType::int64, in_[1][at]);
      code_.line("if ({}) {} {} {};", is_within(place, out_.shape()[axis]),
                 out_[with(at, axis, place)], assignment, in_[0][at]);
    });
  }

  std::string term(const Index& at, const std::string& depth) const {
    return in_[0][with(at, at.size() - 1, depth)] + " * " + in_[1][with(at, at.size() - 2, depth)];
  }

  // `count` neighbouring results, from `first` on.
  void write_sums(const Index& first, std::size_t across, int64_t count) {
    const int64_t depth = in_[0].shape().back();
    const DType through = type_for_sum(depth);
    const std::string sums = code_.new_name("sums");
    const auto at = [&](const std::string& i) {
      return with(first, across, plus(first[across], i));
    };
    code_.line("{} {}[{}] = {{0}};", type_name(through), sums, count);
    code_.loops({depth, count}, [&](const Index& each) {
      code_.line("{}[{}] += {};", sums, each[1], term(at(each[1]), each[0]));
    });
    code_.loop(count, [&](const std::string& i) {
      finish(at(i), code_.converted(fmt::format("{}[{}]", sums, i), through, compute_));
    });
  }

  void write_dots(int64_t depth) {
    const DType through = type_for_sum(depth / dot_lanes);
    code_.loops(out_.shape(), [&](const Index& at) {
      const std::string sums = code_.new_name("sums");
      code_.line("{} {}[{}] = {{0}};", type_name(through), sums, dot_lanes);
      code_.loops({depth / dot_lanes, dot_lanes}, [&](const Index& each) {
        code_.line("{}[{}] += {};", sums, each[1],
                   term(at, plus(times(each[0], dot_lanes), each[1])));
      });
      const std::string total = declare(
          through,
          fmt::format(
              "(({0}[0] + {0}[4]) + ({0}[2] + {0}[6])) + (({0}[1] + {0}[5]) + ({0}[3] + {0}[7]))",
              sums));
      finish(at, code_.converted(total, through, compute_));
    });
  }

  // Applies the formula, if there is one, to the operation's own result, if it has one.
  void finish(const Index& at, const std::string& own) {
    if (kernel_.formula == nullptr)
      return code_.line("{} = {};", out_[at], code_.converted(own, compute_, out_.dtype));
    const Formula& formula = *kernel_.formula;
    const std::size_t skipped = own.empty() ? 0 : traits_of(kernel_.operation).own_inputs - 1;
    Index values;
    for (std::size_t i = 0; i < formula.input_count(); ++i) {
      const Variable& input = in_[skipped + i];
      if (i == 0 && !own.empty()) {
        values.push_back(declare(compute_, own));
        if (!formula.uses(0)) code_.line("(void){};", values[0]);
      } else if (!formula.uses(i) ||
                 (input.is_number && input.dtype == compute_ && input.name[0] != '-')) {
        values.push_back(input.name);
      } else {
        values.push_back(declare(compute_, code_.converted(input[at], input.dtype, compute_)));
      }
    }
    for (const Node& node : formula.nodes()) {
      if (node.fn == Fn::constant) {
        const std::string text = literal(Operand::number(node.constant), compute_);
        values.push_back(text[0] == '-' ? '(' + text + ')' : text);
        continue;
      }
      Index operands;
      for (const Register operand : std::span(node.operands).first(operand_count(node.fn)))
        operands.push_back(values[operand]);
      values.push_back(declare(compute_, code_.call(node.fn, compute_, operands)));
    }
    for (std::size_t i = 0; i < formula.results().size(); ++i) {
      const Variable& output = kernel_.outputs[i];
      code_.line("{} = {};", output[at],
                 code_.converted(values[formula.results()[i]], compute_, output.dtype));
    }
  }

  Code& code_;
  const Kernel& kernel_;
  const std::vector<Variable>& in_ = kernel_.inputs;
  const Variable& out_ = kernel_.outputs[0];
  DType compute_ = kernel_.compute;
};

}  // namespace

DenseAxis best_dense_axis(int64_t rows, int64_t depth, int64_t columns) {
  if (columns >= dot_lanes) return DenseAxis::columns;
  if (rows >= dot_lanes) return DenseAxis::rows;
  return depth % dot_lanes == 0 ? DenseAxis::depth : DenseAxis::columns;
}

void write_kernel(Code& code, const Kernel& kernel) {
  std::visit([&](const auto& kind) { KernelWriter(code, kernel).write(kind); }, kernel.operation);
}

}  // namespace tapewind::detail::c
