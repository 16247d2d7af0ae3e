// The instructions of linear algebra. Sizes decide between the small, interleaved and blocked ways.
#include "backends/cpu/lowering/execute.hpp"

#include "backends/cpu/linalg/elimination.hpp"
#include "backends/cpu/linalg/orthogonal.hpp"
#include "core/instructions/small_matrices.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

template <class T>
small_matrices::Stack<const T> stack_of(const Operand& array) {
  if (!array.is_array()) return {};
  const Strides& strides = array.layout->strides;
  return {array.data<const T>(), strides[0], strides[1], strides[2]};
}

template <class T>
Matrix<const T> matrix_in(const small_matrices::Stack<const T>& stack, int64_t item) {
  return {stack.data + item * stack.item_stride, stack.row_stride, stack.column_stride};
}

// One instruction's matrices.
template <class T>
struct Batch : small_matrices::Operands<T> {
  explicit Batch(const Instruction& instruction)
      : small_matrices::Operands<T>{},
        items(instruction.inputs[0].shape()[0]),
        m(instruction.inputs[0].shape()[1]),
        n(instruction.inputs[0].shape()[2]) {
    this->a = stack_of<T>(instruction.inputs[0]);
    if (instruction.inputs.size() > 1) this->b = stack_of<T>(instruction.inputs[1]);
    T** next = this->outputs;
    for (const Operand& output : instruction.outputs) {
      if (output.dtype == DType::int32) {
        this->order = output.data<int>();
      } else {
        *next++ = output.data<T>();
      }
    }
  }

  T* output(int index, int64_t item, int64_t size) const {
    return this->outputs[index] + item * size;
  }
  Matrix<T> square_output(int64_t item) const { return {output(0, item, n * n), n, 1}; }

  // `cost` is that of one matrix, for each of its elements and columns.
  template <class Algorithm>
  void run_small(int64_t cost) const {
    parallel_for(items, 1, items * m * n * n * cost, [&](Range part) {
      if (m == n && n == 2) return run_fixed<Algorithm, 2, 2>(part);
      if (m == n && n == 3) return run_fixed<Algorithm, 3, 3>(part);
      if (m == n && n == 4) return run_fixed<Algorithm, 4, 4>(part);
      if constexpr (std::is_same_v<Algorithm, small_matrices::Solve>) {
        if (n == 1 && m == 2) return run_fixed<Algorithm, 2, 1>(part);
        if (n == 1 && m == 3) return run_fixed<Algorithm, 3, 1>(part);
        if (n == 1 && m == 4) return run_fixed<Algorithm, 4, 1>(part);
      }
      const auto rows = static_cast<int>(m);
      const auto columns = static_cast<int>(n);
      const Scratch<T> space(Algorithm::space(rows, columns));
      for (int64_t item = part.begin; item < part.end; ++item) {
        Algorithm::template run<T>(small_matrices::Alone{}, *this, item, rows, columns,
                                   space.data());
      }
    });
  }

  bool suits_interleaving() const {
    return items >= 8 && std::max(m, n) <= InterleavedKernels<T>::longest_side;
  }
  void run_interleaved(typename InterleavedKernels<T>::Kernel kernel) const {
    parallel_for(items, 16, items * m * m * (n + 8),
                 [&](Range part) { kernel(*this, part.begin, part.end, m); });
  }

  // Threads share out the matrices if there are enough, and else the work on each.
  template <class Body>
  void run_blocked(const Body& body) const {
    const int64_t work = m * n * std::min(m, n);
    const bool are_many = items >= available_threads() || work < 64 * least_work_per_thread;
    parallel_for(items, 1, are_many ? items * work : 0, [&](Range part) {
      for (int64_t item = part.begin; item < part.end; ++item) body(item, matrix_in(this->a, item));
    });
  }

  void check_pivots(const Operand& matrices, FaultKind fault) const {
    const auto stack = stack_of<T>(matrices);
    const int64_t size = matrices.shape()[1];
    for (int64_t item = 0; item < matrices.shape()[0]; ++item) {
      for (int64_t i = 0; i < size; ++i) {
        if (small_matrices::is_bad_pivot(stack(item, i, i), fault)) return report({fault, item, i});
      }
    }
  }

  int64_t items, m, n;

 private:
  // With its loops unrolled, and its working space in registers.
  template <class Algorithm, int rows, int columns>
  [[gnu::flatten, gnu::noinline]] void run_fixed(Range part) const {
    const small_matrices::Operands<T> operands = *this;
    for (int64_t item = part.begin; item < part.end; ++item) {
      std::array<T, Algorithm::space(rows, columns)> space;
      Algorithm::run(small_matrices::Alone{}, operands, item, rows, columns, space.data());
    }
  }
};

template <class Body>
void with_batch(const Instruction& instruction, const Body& body) {
  with_floating_type(instruction.compute, [&]<class T>(T) { body(Batch<T>(instruction)); });
}

}  // namespace

void execute(const Cholesky& /*kind*/, const Instruction& instruction) {
  with_batch(instruction, [&]<class T>(const Batch<T>& at) {
    if (at.suits_interleaving()) {
      at.run_interleaved(kernels<T>().interleaved.cholesky);
    } else if (at.n <= 20) {
      at.template run_small<small_matrices::Cholesky>(4);
    } else {
      at.run_blocked([&](int64_t item, Matrix<const T> a) {
        blocked::cholesky(a, at.n, at.square_output(item));
      });
    }
    at.check_pivots(instruction.outputs[0], FaultKind::cholesky);
  });
}

void execute(const Lu& /*kind*/, const Instruction& instruction) {
  with_batch(instruction, []<class T>(const Batch<T>& at) {
    if (at.suits_interleaving()) return at.run_interleaved(kernels<T>().interleaved.lu);
    if (at.n <= 20) return at.template run_small<small_matrices::Lu>(8);
    at.run_blocked([&](int64_t item, Matrix<const T> a) {
      at.outputs[1][item] = blocked::lu(a, at.n, at.square_output(item), at.order + item * at.n);
    });
  });
}

void execute(const Solve& solve, const Instruction& instruction) {
  with_batch(instruction, [&]<class T>(Batch<T> at) {
    if (solve.fault != FaultKind::none) at.check_pivots(instruction.inputs[0], solve.fault);
    if (const Operand& order = instruction.inputs[2]; order.is_array()) {
      at.order = order.data<int>();
      at.order_stride = order.layout->strides[0];
    }
    at.factored = static_cast<int64_t>(solve.factored);
    at.n = at.columns = instruction.outputs[0].shape()[2];
    if (at.suits_interleaving()) return at.run_interleaved(kernels<T>().interleaved.solve);
    if (at.m * at.n <= 32) {
      if (at.m <= 4 && at.m > 1 && at.n > 1) at.n = at.m;
      at.items *= ceil_div(at.columns, at.n);
      return at.template run_small<small_matrices::Solve>(4 * at.m / at.n + 4);
    }
    at.run_blocked([&](int64_t item, Matrix<const T> a) {
      blocked::solve<T>(solve.factored, a, at.order + item * at.order_stride, matrix_in(at.b, item),
                        at.m, at.n, {at.output(0, item, at.m * at.n), at.n, 1});
    });
  });
}

void execute(const Qr& /*kind*/, const Instruction& instruction) {
  with_batch(instruction, []<class T>(const Batch<T>& at) {
    if (at.m * at.n <= 200) return at.template run_small<small_matrices::Qr>(20);
    const int64_t k = std::min(at.m, at.n);
    at.run_blocked([&](int64_t item, Matrix<const T> a) {
      blocked::qr(a, at.m, at.n, at.output(0, item, at.m * k), at.output(1, item, k * at.n));
    });
  });
}

void execute(const Eigh& /*kind*/, const Instruction& instruction) {
  with_batch(instruction, []<class T>(const Batch<T>& at) {
    if (at.n <= 12) return at.template run_small<small_matrices::Eigh>(100);
    at.run_blocked([&](int64_t item, Matrix<const T> a) {
      blocked::eigh(a, at.n, at.output(0, item, at.n), at.output(1, item, at.n * at.n));
    });
  });
}

void execute(const Svd& /*kind*/, const Instruction& instruction) {
  with_batch(instruction, []<class T>(const Batch<T>& at) {
    if (at.m * at.n <= 200) return at.template run_small<small_matrices::Svd>(100);
    at.run_blocked([&](int64_t item, Matrix<const T> a) {
      blocked::svd(a, at.m, at.n, at.output(0, item, at.n), at.output(1, item, at.n * at.n),
                   at.output(2, item, at.n * at.m));
    });
  });
}

void execute(const Squarings& /*kind*/, const Instruction& instruction) {
  with_batch(instruction, []<class T>(const Batch<T>& at) {
    if (at.n <= 4) return at.template run_small<small_matrices::Squarings>(8);
    at.run_blocked([&, n = at.n](int64_t item, Matrix<const T> power) {
      const blocked::Sheet<T> room(2 * n, n);
      for (int64_t done = 0; static_cast<T>(done) < at.b(item, 0, 0); ++done) {
        const Matrix<T> square = room.from(done % 2 * n, 0);
        blocked::set_product(square, power, power, n, n, n);
        power = square;
      }
      blocked::assign(at.square_output(item), power, n, n);
    });
  });
}

}  // namespace tapewind::detail::cpu_backend
