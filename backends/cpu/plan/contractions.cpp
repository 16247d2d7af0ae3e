// Small reductions and products as micro-ops.
#include <algorithm>
#include <utility>

#include "backends/cpu/plan/formula_compiler.hpp"
#include "backends/cpu/plan/micro_ops.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

constexpr int64_t most_multiplications = 32768;
// If the right factor need be laid out only once, products as large as one thread takes.
constexpr int64_t most_multiplications_by_invariant = 400'000;
constexpr int64_t most_matrices = 16;
// Sums are taken in one piece, which bounds their rounding error only up to here.
constexpr int64_t most_terms = 1024;

// The array as a matrix whose rows, or whose columns, are reduced.
struct Lines {
  int64_t rows = 1;
  int64_t columns = 1;
  bool reduces_columns = false;
};

std::optional<Lines> lines_of(const Shape& shape, unsigned axes) {
  Lines lines;
  int runs = 0;
  bool is_reduced = false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool was_reduced = std::exchange(is_reduced, (axes >> axis & 1U) != 0);
    if (runs == 0 || was_reduced != is_reduced) {
      if (++runs > 2) return std::nullopt;
      lines.rows = std::exchange(lines.columns, 1);
    }
    lines.columns *= shape[axis];
  }
  lines.reduces_columns = !is_reduced;
  return lines;
}

template <class T>
class MatmulCompiler {
 public:
  MatmulCompiler(Assembler& assembler, const Instruction& instruction)
      : assembler_(assembler),
        epilogue_(assembler, instruction),
        left_(instruction.inputs[0]),
        right_(instruction.inputs[1]),
        result_(*instruction.outputs[0].layout) {}

  void compile() {
    const int64_t matrices = result_.numel / (m_ * n_);
    const int64_t most = assembler_.is_invariant(right_) && column_stride(right_) > 1 && m_ > 1
                             ? most_multiplications_by_invariant
                             : most_multiplications;
    if (is_half(left_.dtype) || result_.numel > Assembler::most_elements || k_ > most_terms ||
        m_ * n_ * k_ > most || matrices > most_matrices || (matrices > 1 && result_.rank() != 3)) {
      return assembler_.refuse();
    }
    const MicroOp first = first_product();
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
      MicroOp op = first;
      const auto move = [&](Place& place, int64_t stride) {
        place.offset = assembler_.narrow(place.offset + matrix * stride * int64_t{sizeof(T)});
      };
      move(op.a, batch_strides_[0]);
      move(op.b, batch_strides_[1]);
      move(op.c, batch_strides_[2]);
      move(op.out, m_ * n_);
      assembler_.emit(op);
    }
    epilogue_.compile();
  }

 private:
  static int64_t stride_from_end(const Operand& array, std::size_t distance) {
    const Layout& layout = *array.layout;
    return layout.rank() >= distance ? layout.strides[layout.rank() - distance] : 0;
  }
  static int64_t column_stride(const Operand& array) { return stride_from_end(array, 1); }
  static int64_t row_stride(const Operand& array) { return stride_from_end(array, 2); }

  // With a single column or a single row, the result is the same as its transpose.
  MicroOp first_product() {
    const auto lies_in_order = [&](int64_t stride) { return stride == 1 || k_ == 1; };
    if (lies_in_order(column_stride(left_)) && lies_in_order(row_stride(right_)) && k_ > 2) {
      if (n_ == 1) return by_dots(left_, row_stride(left_), m_, right_);
      if (m_ == 1) return by_dots(right_, column_stride(right_), n_, left_);
    }
    if (n_ == 1 && m_ > 1 && row_stride(left_) == 1) return mirrored();
    return by_tiles();
  }

  MicroOp product(MicroOp::Run run, const Operand& a, const Operand& b, int64_t rows,
                  int64_t columns) {
    batch_strides_ = {stride_from_end(a, 3), stride_from_end(b, 3), 0};
    return {.run = run,
            .a = assembler_.place_of(a),
            .b = assembler_.place_of(b),
            .rows = assembler_.narrow(rows),
            .columns = assembler_.narrow(columns),
            .depth = assembler_.narrow(k_),
            .extra = &kernels<T>()};
  }

  MicroOp by_dots(const Operand& lines, int64_t stride, int64_t count, const Operand& vector) {
    MicroOp op = product(micro::dot_rows<T>, lines, vector, count, 1);
    op.strides[0] = assembler_.narrow(stride);
    op.out = epilogue_.define(0);
    return op;
  }

  MicroOp mirrored() {
    MicroOp op = product(micro::multiply_tiles<T, false>, right_, left_, 1, m_);
    op.strides = {0, assembler_.narrow(row_stride(right_)),
                  assembler_.narrow(column_stride(left_))};
    op.out = epilogue_.define(0);
    return op;
  }

  MicroOp by_tiles() {
    MicroOp op = product(micro::multiply_tiles<T, false>, left_, right_, m_, n_);
    op.strides = {assembler_.narrow(row_stride(left_)), assembler_.narrow(column_stride(left_)),
                  assembler_.narrow(row_stride(right_))};
    if (n_ > 1 && column_stride(right_) != 1) {
      op.b = assembler_.dense_factor(right_);
      op.strides[2] = assembler_.narrow(n_);
      batch_strides_[1] = right_.layout->numel > k_ * n_ ? k_ * n_ : 0;
    }
    const auto [sum, addend] = find_addend();
    if (addend != nullptr) {
      op.run = micro::multiply_tiles<T, true>;
      op.c = assembler_.place_of(*addend);
      op.strides[3] = assembler_.narrow(row_stride(*addend));
      batch_strides_[2] = stride_from_end(*addend, 3);
    }
    op.out = epilogue_.define(sum);
    return op;
  }

  // The node that adds an array to the product, if nothing else reads that: the kernel does it too.
  std::pair<Register, const Operand*> find_addend() const {
    const Formula& formula = epilogue_.formula();
    const auto reads_product = [](const Node& node) {
      return std::count(node.operands.begin(), node.operands.begin() + operand_count(node.fn), 0) !=
             0;
    };
    const std::span<const Node> nodes = formula.nodes();
    const auto reader = std::find_if(nodes.begin(), nodes.end(), reads_product);
    if (reader == nodes.end() || reader->fn != Fn::add ||
        std::any_of(reader + 1, nodes.end(), reads_product) ||
        std::count(formula.results().begin(), formula.results().end(), 0) != 0) {
      return {};
    }
    const Register other = std::max(reader->operands[0], reader->operands[1]);
    if (other == 0 || other >= formula.input_count()) return {};
    const Operand& addend = epilogue_.operand_of(other);
    if (!addend.is_array() || addend.dtype != dtype_of<T>() ||
        (n_ > 1 && column_stride(addend) != 1))
      return {};
    return {static_cast<Register>(formula.input_count() + (reader - nodes.begin())), &addend};
  }

  Assembler& assembler_;
  FormulaCompiler epilogue_;
  const Operand& left_;
  const Operand& right_;
  const Layout& result_;
  int64_t m_ = result_.shape[result_.rank() - 2];
  int64_t n_ = result_.shape.back();
  int64_t k_ = left_.shape().back();
  std::array<int64_t, 3> batch_strides_{};  // Of a micro-op's a, b and c.
};

}  // namespace

void compile_reduce(Assembler& assembler, const Instruction& instruction) {
  const Reduce reduce = std::get<Reduce>(instruction.operation);
  const Operand& x = instruction.inputs[0];
  const std::optional<Lines> lines = lines_of(x.shape(), reduce.axes);
  if (finds_position(reduce.kind) || x.layout->numel > Assembler::most_elements || !lines) {
    return assembler.refuse();
  }
  with_floating_type(instruction.compute, [&]<class T>(T) {
    const ReduceKernels<T>& how = kernels<T>().reduction(reduce.kind);
    const Place elements = assembler.dense(x, x.shape(), instruction.compute);
    FormulaCompiler epilogue(assembler, instruction);
    const Place totals = epilogue.define(0);
    assembler.emit({.run = micro::reduce<T>,
                    .out = totals,
                    .a = elements,
                    .rows = assembler.narrow(lines->rows),
                    .columns = assembler.narrow(lines->columns),
                    .extra = lines->reduces_columns ? &how.columns : &how.rows});
    epilogue.compile();
  });
}

void compile_matmul(Assembler& assembler, const Instruction& instruction) {
  with_floating_type(instruction.compute,
                     [&]<class T>(T) { MatmulCompiler<T>(assembler, instruction).compile(); });
}

}  // namespace tapewind::detail::cpu_backend
