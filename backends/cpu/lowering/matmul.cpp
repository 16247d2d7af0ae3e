// The Matmul instruction: its batches and its epilogue.
#include <optional>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/epilogue.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/lowering/gemm.hpp"
#include "core/instructions/term.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// The matrix at one position among the result's leading axes, for an array that broadcasts to it.
template <class T>
Matrix<T> matrix_of(const Operand& array, const Shape& result, int64_t batch) {
  const Layout& layout = *array.layout;
  const auto stride = [&](std::size_t from_end) {
    return from_end <= layout.rank() ? layout.strides[layout.rank() - from_end] : 0;
  };
  T* first = array.data<T>();
  for (std::size_t from_end = 3; batch != 0; ++from_end) {
    if (from_end == result.size()) return {first + batch * stride(from_end), stride(2), stride(1)};
    const int64_t size = result[result.size() - from_end];
    first += batch % size * stride(from_end);
    batch /= size;
  }
  return {first, stride(2), stride(1)};
}

// An epilogue of the form scale * product + addend, which the tile kernel applies in registers:
// a bias, the accumulation of a gradient, or a step against it.
template <class T>
struct Affine {
  T scale = 1;
  const Operand* addend = nullptr;
};

template <class T>
class AffineMatcher {
 public:
  explicit AffineMatcher(const Instruction& instruction)
      : formula_(*instruction.formula), inputs_(instruction.inputs.subspan(1)) {}

  std::optional<Affine<T>> match(Register value) const {
    if (value == 0) return Affine<T>{};
    const Node* node = node_of(value);
    if (node == nullptr) return std::nullopt;
    const auto [a, b, unused] = node->operands;
    switch (node->fn) {
      case Fn::commit:
        return may_commit() ? match(a) : std::nullopt;
      case Fn::multiply:
        if (a != 0 && b != 0) return std::nullopt;
        if (const std::optional<T> scale = number(a == 0 ? b : a)) return Affine<T>{*scale};
        return std::nullopt;
      case Fn::add:
        return addend(a) != nullptr ? sum(a, 1, b) : sum(b, 1, a);
      case Fn::subtract:
        return sum(a, -1, b);
      default:
        return std::nullopt;
    }
  }

 private:
  const Node* node_of(Register value) const {
    return value < inputs_.size() ? nullptr : &formula_.nodes()[value - inputs_.size()];
  }
  std::optional<T> number(Register value) const {
    if (const Node* node = node_of(value)) {
      if (node->fn == Fn::constant) return static_cast<T>(node->constant);
    } else if (value != 0 && inputs_[value].is_number()) {
      return inputs_[value].template as<T>();
    }
    return std::nullopt;
  }
  const Operand* addend(Register value) const {
    if (value == 0 || node_of(value) != nullptr) return nullptr;
    const Operand& input = inputs_[value];
    const bool fits = input.is_array() && input.dtype == dtype_of<T>() &&
                      input.layout->rank() > 0 &&
                      input.layout->strides[input.layout->rank() - 1] == 1;
    return fits ? &input : nullptr;
  }
  std::optional<Affine<T>> sum(Register array, T sign, Register term) const {
    const std::optional<Affine<T>> scaled = addend(array) != nullptr ? match(term) : std::nullopt;
    if (!scaled || scaled->addend != nullptr) return std::nullopt;
    return Affine<T>{sign * scaled->scale, addend(array)};
  }

  const Formula& formula_;
  std::span<const Operand> inputs_;  // Numbered as the formula's are; the first is not one.
};

template <class T>
std::optional<Affine<T>> as_affine(const Instruction& instruction) {
  if (instruction.formula == nullptr) return Affine<T>{};
  if (instruction.outputs.size() != 1 || instruction.outputs[0].dtype != dtype_of<T>()) {
    return std::nullopt;
  }
  return AffineMatcher<T>(instruction).match(instruction.formula->results()[0]);
}

// Calls body(batch, multiplication), which has its sizes and factors, for each matrix of the
// result.
template <class T, class Body>
void for_each_matrix(const Instruction& instruction, const Body& body) {
  const Shape& shape = instruction.outputs[0].shape();
  const Gemm<T> sizes{
      .m = shape[shape.size() - 2], .n = shape.back(), .k = instruction.inputs[0].shape().back()};
  const auto run = [&](Range batches) {
    for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
      Gemm<T> product = sizes;
      product.a = matrix_of<const T>(instruction.inputs[0], shape, batch);
      product.b = matrix_of<const T>(instruction.inputs[1], shape, batch);
      body(batch, product);
    }
  };
  if (shape.size() == 2) return run({0, 1});
  const int64_t count = instruction.outputs[0].layout->numel / (sizes.m * sizes.n);
  // The threads share out the matrices, unless each matrix keeps more of them busy.
  if (piece_count(sizes.m * sizes.n, sizes.work()) > count) return run({0, count});
  parallel_for(count, 1, count * sizes.work(), run);
}

// Many products that each take less time than finding their factors does. False if it is not such.
template <class T>
bool multiply_if_small(const Instruction& instruction) {
  const Operand& result = instruction.outputs[0];
  Shape batch = result.shape();
  const int64_t n = batch.back();
  const int64_t m = batch[-2];
  const int64_t k = instruction.inputs[0].shape().back();
  const int64_t count = result.layout->numel / (m * n);
  if (count < 8 || n > kernels<T>().lanes || k > SmallGemms<T>::most_terms || m * k > 64)
    return false;
  batch[-1] = batch[-2] = 1;
  std::array strides{instruction.inputs[0].layout->strides, instruction.inputs[1].layout->strides};
  coalesce(batch, strides);
  if (batch.size() != 1) return false;
  parallel_for(count, 1, count * (16 + 4 * m * k), [&](Range part) {
    kernels<T>().multiply_small(
        {part.size(), m, n, k,
         matrix_of<const T>(instruction.inputs[0], result.shape(), part.begin),
         matrix_of<const T>(instruction.inputs[1], result.shape(), part.begin), strides[0][0],
         strides[1][0], result.data<T>() + part.begin * m * n});
  });
  return true;
}

template <class T>
void multiply_affine(const Instruction& instruction, Affine<T> affine) {
  const Operand& result = instruction.outputs[0];
  const bool is_plain_batch = result.layout->rank() > 2 && affine.scale == 1 && !affine.addend;
  if (is_plain_batch && multiply_if_small<T>(instruction)) return;
  for_each_matrix<T>(instruction, [&](int64_t batch, Gemm<T>& product) {
    product.c = {result.data<T>() + batch * product.m * product.n, product.n, 1};
    product.scale = affine.scale;
    if (affine.addend != nullptr) {
      product.addend = matrix_of<const T>(*affine.addend, result.shape(), batch);
    }
    multiply(product);
  });
}

// Calls fill(an array of T) for the products, and then runs the epilogue once over them all.
template <class T, class Fill>
void multiply_then_map(const Instruction& instruction, Fill fill) {
  const Layout& layout = *instruction.outputs[0].layout;
  const Scratch<T> sums(layout.numel);
  const Operand products = Operand::array(sums.data(), layout, dtype_of<T>());
  fill(products);
  PooledVector<Operand> inputs(instruction.inputs.begin() + 1, instruction.inputs.end());
  inputs[0] = products;
  map(instruction.formula != nullptr ? *instruction.formula : identity_formula(),
      instruction.compute, inputs, instruction.outputs);
}

// A factor as T, with its rows dense, or its columns if they are so now and may stay.
template <class T>
class DenseFactor {
 public:
  DenseFactor(const Operand& factor, bool keeps_columns) : elements_(factor.layout->numel) {
    const std::size_t last = factor.layout->rank() - 1;
    const bool by_columns = keeps_columns && factor.layout->strides[last] > 1;
    const auto turned = [&](const Layout& any) {
      return by_columns ? transposed(any, last - 1, last) : any;
    };
    const Layout from = turned(*factor.layout);
    const Layout to(from.shape);
    copy(Operand::array(factor.data(), from, factor.dtype),
         Operand::array(elements_.data(), to, dtype_of<T>()));
    layout_ = turned(to);
  }
  Operand operand() const { return Operand::array(elements_.data(), layout_, dtype_of<T>()); }

 private:
  Scratch<T> elements_;
  Layout layout_;
};

// A few rows times a large matrix take as long as reading that does, so it is read as it lies.
// False if the product is neither that, nor its transpose with one column.
template <class T>
bool multiply_if_thin(const Instruction& instruction) {
  const Layout& result = *instruction.outputs[0].layout;
  if (result.rank() != 2) return false;
  const bool is_mirrored = result.shape[1] == 1;
  const Operand& few = instruction.inputs[is_mirrored ? 1 : 0];
  const Operand& large = instruction.inputs[is_mirrored ? 0 : 1];
  const int64_t m = result.shape[is_mirrored ? 1 : 0];
  const bool is_thin = is_half(large.dtype) ? m <= 16 && large.layout->numel >= 1024
                                            : m <= 8 && large.layout->numel >= (1 << 18);
  if (!is_thin) return false;
  const auto oriented = [&](const Operand& factor) {
    return is_mirrored ? transposed(*factor.layout, 0, 1) : *factor.layout;
  };
  const Layout b = oriented(large);
  const int64_t k = b.shape[0];
  // Longer sums would round too much.
  if ((b.strides[0] != 1 && b.strides[1] != 1) || k > (1 << 15)) return false;

  const Layout a = oriented(few);
  const DenseFactor<T> rows(Operand::array(few.data(), a, few.dtype), false);
  const auto kernel = kernels<T>().multiply_thin[static_cast<std::size_t>(large.dtype)];
  constexpr int64_t height = ThinGemm<T>::most_rows;
  // Further rows find the same columns in the cache.
  const int64_t width = m <= height ? 4096 : round_up(65536 / k + 1, 64);
  multiply_then_map<T>(instruction, [&](const Operand& products) {
    const Matrix<const T> left{rows.operand().template data<T>(), k, 1};
    const Matrix<T> c{products.data<T>(), b.shape[1], 1};
    parallel_for(b.shape[1], 32, b.numel * (1 + m / 4), [&](Range part) {
      for (int64_t column = part.begin; column < part.end; column += width) {
        for_each_piece(m, height, [&](Range some) {
          kernel({some.size(), std::min(width, part.end - column), k, left.from(some.begin, 0),
                  plane_at(large, column * b.strides[1], b.strides[0], b.strides[1]),
                  c.from(some.begin, column)});
        });
      }
    });
  });
  return true;
}

template <class T>
void multiply_with_epilogue(const Instruction& instruction) {
  const LoopNest nest = Epilogue<T>::nest_of(instruction);
  const bool commits = may_commit();
  for_each_matrix<T>(instruction, [&](int64_t batch, const Gemm<T>& product) {
    for_each_part(product, [&](Range rows, Range columns) {
      Epilogue<T> epilogue(*instruction.formula, nest, commits, {batch, rows.begin, columns.begin});
      multiply_here(product.part(rows, columns), &epilogue);
    });
  });
}

template <class T>
void multiply_as_they_are(const Instruction& instruction) {
  if (const auto affine = as_affine<T>(instruction)) return multiply_affine(instruction, *affine);
  const Shape& shape = instruction.outputs[0].shape();
  if (shape[shape.size() - 2] * shape.back() > 1024) return multiply_with_epilogue<T>(instruction);
  // An epilogue takes longer to start than to run on one small matrix.
  multiply_then_map<T>(instruction, [&](const Operand& products) {
    multiply_affine<T>(
        {static_cast<const Action&>(instruction), instruction.inputs.first(2), {&products, 1}}, {});
  });
}

void multiply_widened(Instruction instruction) {
  const DenseFactor<float> a(instruction.inputs[0], true);
  const DenseFactor<float> b(instruction.inputs[1], true);
  PooledVector<Operand> inputs(instruction.inputs.begin(), instruction.inputs.end());
  inputs[0] = a.operand();
  inputs[1] = b.operand();
  instruction.inputs = inputs;
  if (instruction.formula == nullptr) instruction.formula = &identity_formula();
  multiply_as_they_are<float>(instruction);
}

}  // namespace

void execute(const Matmul& /*matmul*/, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    if (multiply_if_thin<T>(instruction)) return;
    if (is_half(instruction.inputs[0].dtype)) return multiply_widened(instruction);
    multiply_as_they_are<T>(instruction);
  });
}

}  // namespace tapewind::detail::cpu_backend
