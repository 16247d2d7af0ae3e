// ONNX has no factorisations, so each is written out, a column at a time, for all items at once.
#include "io/onnx/lowering.hpp"

namespace tapewind::detail::onnx {
namespace {

// Of the square matrices that are an instruction's first input. Every tensor here has three axes.
class Elimination {
 public:
  using Name = std::string;

  explicit Elimination(const Lowering& at) : at_(at), graph_(at.graph), square_(at.input(0)) {
    if (!square_.shape[1].is_fixed()) graph_.refuse("has matrices whose side follows a free axis");
  }

  void cholesky() {
    Name rest = square_.name;
    Names columns;
    for (int64_t j = 0; j < side_; ++j) {
      const Name below = only("GreaterOrEqual", rows_, j, column(rest, j));
      columns.push_back(op("Div", below, op("Sqrt", row(below, j))));
      rest = op("Sub", rest, op("Mul", columns.back(), transposed(columns.back())));
    }
    at_.give(graph_.node("Concat", columns, {{"axis", int64_t{2}}}));
  }

  void lu() {
    const Sizes lists{square_.shape[0], side_, 1};
    Name a = square_.name;
    Name order = graph_.expand({rows_, DType::int64, {}}, lists).name;
    Name parity = number(1);
    for (int64_t j = 0; j < side_; ++j) {
      const Name sizes =
          op("Where", op("Less", rows_, index(j)), number(-1), op("Abs", column(a, j)));
      const Name best = graph_.node("ArgMax", {sizes}, {{"axis", int64_t{1}}});
      const Name swap = op("Where", op("Equal", rows_, index(j)), best,
                           op("Where", op("Equal", rows_, best), index(j), rows_));
      a = reordered(a, square_.shape, swap);
      order = reordered(order, lists, swap);
      parity = op("Where", op("Equal", best, index(j)), parity, op("Neg", parity));

      const Name pivot = row(column(a, j), j);
      const Name divisor = op("Where", op("Equal", pivot, number(0)), number(1), pivot);
      const Name shares = only("Greater", rows_, j, op("Div", column(a, j), divisor));
      const Name is_share =
          op("And", op("Greater", rows_, index(j)), op("Equal", columns_, index(j)));
      a = op("Where", is_share, shares,
             op("Sub", a, op("Mul", shares, only("Greater", columns_, j, row(a, j)))));
    }
    at_.give(a);
    at_.give(graph_.reshape({order, DType::int64, lists}, at_.output_shape(1)), 1);
    at_.give(graph_.reshape({parity, square_.dtype, {lists[0], 1, 1}}, at_.output_shape(2)), 2);
  }

  void solve(Factored factored) {
    const Name& a = square_.name;
    const Sizes shape = at_.output_shape();
    const auto identity = [&] {
      return graph_.expand(
          graph_.cast({op("Equal", rows_, columns_), DType::boolean, {}}, square_.dtype), shape);
    };
    const Name b = (at_.has_array(1) ? at_.input(1) : identity()).name;
    if (factored == Factored::lower) return at_.give(substituted(a, b, Triangle::lower));
    if (factored == Factored::upper) return at_.give(substituted(a, b, Triangle::upper));
    if (factored == Factored::cholesky) {
      return at_.give(
          substituted(transposed(a), substituted(a, b, Triangle::lower), Triangle::upper));
    }
    if (factored != Factored::lu) graph_.refuse("has no ONNX form");
    const Wire order =
        graph_.reshape(graph_.cast(at_.input(2), DType::int64), {shape[0], side_, 1});
    const Name y = substituted(a, reordered(b, shape, order.name), Triangle::unit_lower);
    at_.give(substituted(a, y, Triangle::upper));
  }

  void square_repeatedly() {
    Name a = square_.name;
    for (int done = 0; done < Squarings::most; ++done) {
      a = op("Where", op("Greater", at_.input(1).name, number(done)), op("MatMul", a, a), a);
    }
    at_.give(a);
  }

 private:
  enum class Triangle : std::uint8_t { lower, unit_lower, upper };

  Name op(const char* type, const auto&... inputs) { return graph_.node(type, {inputs...}); }
  Name number(double value) { return graph_.scalar(value, square_.dtype).name; }
  Name index(int64_t j) { return graph_.scalar(Size(j), DType::int64).name; }
  Name line(const Name& x, int64_t axis, int64_t j) {
    return graph_.node("Gather", {x, graph_.integers({Size(j)})}, {{"axis", axis}});
  }
  Name row(const Name& x, int64_t j) { return line(x, 1, j); }
  Name column(const Name& x, int64_t j) { return line(x, 2, j); }
  Name transposed(const Name& x) {
    return graph_.node("Transpose", {x}, {{"perm", Integers{0, 2, 1}}});
  }
  // x where the positions compare so with j, and 0 elsewhere.
  Name only(const char* comparison, const Name& positions, int64_t j, const Name& x) {
    return op("Where", op(comparison, positions, index(j)), x, number(0));
  }
  Name reordered(const Name& x, const Sizes& shape, const Name& order) {
    return graph_.node("GatherElements", {x, op("Expand", order, graph_.integers(shape))},
                       {{"axis", int64_t{1}}});
  }

  Name substituted(const Name& a, Name b, Triangle triangle) {
    const bool is_upper = triangle == Triangle::upper;
    for (int64_t done = 0; done < side_; ++done) {
      const int64_t j = is_upper ? side_ - 1 - done : done;
      const Name factors = column(a, j);
      const Name found =
          triangle == Triangle::unit_lower ? row(b, j) : op("Div", row(b, j), row(factors, j));
      const Name taken = op("Mul", only(is_upper ? "Less" : "Greater", rows_, j, factors), found);
      b = op("Where", op("Equal", rows_, index(j)), found, op("Sub", b, taken));
    }
    return b;
  }

  const Lowering& at_;
  Graph& graph_;
  Wire square_;
  int64_t side_ = square_.shape[1].runs[0];
  Name rows_ = graph_.positions(side_, 1, 3).name;
  Name columns_ = graph_.positions(side_, 2, 3).name;
};

}  // namespace

void lower_cholesky(const Lowering& at) { Elimination(at).cholesky(); }
void lower_lu(const Lowering& at) { Elimination(at).lu(); }
void lower_solve(const Lowering& at, Factored factored) { Elimination(at).solve(factored); }
void lower_squarings(const Lowering& at) { Elimination(at).square_repeatedly(); }

}  // namespace tapewind::detail::onnx
