#include "ops/common/pointwise.hpp"

#include "ops/common/operands.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/factories.hpp"

namespace tapewind::detail {
namespace {

// A number or a scalar, as the 16-bit tensor beside it would hold it.
struct Rounded {
  Rounded(TensorOrNumber given, DType dtype)
      : number(FloatFormat(dtype).nearest(
            FloatFormat(DType::float32).nearest(given.number().real()))) {
    if (given.tensor() == nullptr) return;
    tensor = *given.tensor();
    if (is_floating(tensor.dtype()) && tensor.dtype() != dtype) tensor = tensor.to(dtype);
  }
  TensorOrNumber operand() const { return tensor.defined() ? TensorOrNumber(tensor) : number; }

  double number;
  Tensor tensor;
};

}  // namespace

DType operand_type(const char* op, Typing typing, DType promoted) {
  if (typing == Typing::numeric && promoted == DType::boolean) {
    fail("{}: bool tensors are not supported; convert them with to()", op);
  }
  return typing == Typing::floating && !is_floating(promoted) ? DType::float32 : promoted;
}

Pointwise::Pointwise(const char* name, Typing typing, const Formula* body,
                     const std::array<Derivative, 2>& derivatives)
    : name_(name), typing_(typing), formula_(body), derivatives_(derivatives) {
  const bool is_exact = body->nodes().size() == 1 && body->nodes()[0].fn == Fn::relu;
  for (std::size_t operand = 0; operand < derivatives.size(); ++operand) {
    if (derivatives[operand].on_terms == nullptr) continue;
    const Kernel plain = kernels_[operand] = kernel_of(derivatives[operand], false);
    half_kernels_[operand] =
        plain.reads.result && !is_exact ? kernel_of(derivatives[operand], true) : plain;
  }
}

Pointwise::Kernel Pointwise::kernel_of(Derivative derivative, bool recomputes_result) const {
  FormulaBuilder builder(4);
  const std::array operands{builder.input(2), builder.input(3)};
  const Term result = recomputes_result
                          ? builder.call(*formula_, {operands.data(), formula_->input_count()})[0]
                          : builder.input(1);
  const Term term = derivative.on_terms({builder.input(0), result, operands[0], operands[1]});
  const Formula whole = builder.finish({&term, 1});
  return {whole.results()[0] != 0 ? new Formula(whole.without_unused_inputs()) : nullptr,
          {whole.uses(0), whole.uses(1), whole.uses(2), whole.uses(3)}};
}

struct Pointwise::Rule {
  static constexpr bool is_elementwise = true;
  void operator()(Backward& step) const { op->pull_back(step, 0); }
  const Pointwise* op;
};

struct Pointwise::RuleWithNumber {
  static constexpr bool is_elementwise = true;
  void operator()(Backward& step) const { op->pull_back(step, parameter); }
  const Pointwise* op;
  double parameter;
};

// It is compiled anew for each usual case, where most of its questions have known answers.
[[gnu::always_inline]] inline Tensor Pointwise::apply(const ArrayType& type, DType dtype,
                                                      Variables operands,
                                                      const Number* number) const {
  const auto input = [&](std::size_t index) {
    if (operands[index] != nullptr) return Input(*operands[index]->value);
    return number != nullptr ? Input(*number) : Input();
  };
  const auto reads = [&](std::size_t index) {
    return operands[index] != nullptr && operands[index]->edge ? kernel(index, dtype).reads
                                                               : Point<bool>{};
  };
  ValueRef result = new_value(type);
  const std::array inputs{input(0), input(1)};
  submit_map(*formula_, dtype,
             Inputs(inputs).first(operands[1] != nullptr || number != nullptr ? 2 : 1), *result);

  const auto either =
      std::bit_cast<std::uint32_t>(reads(0)) | std::bit_cast<std::uint32_t>(reads(1));
  const auto keep = std::bit_cast<Point<bool>>(either);
  const auto recorded = [&](const auto& rule) {
    return record(name_, std::move(result),
                  {Use(operands[0], keep.x), Use(operands[1], keep.other)}, rule,
                  KeepResult{keep.result});
  };
  const bool reads_number = number != nullptr && (operands[0] == nullptr ? keep.x : keep.other);
  return reads_number ? recorded(RuleWithNumber{this, number->real()}) : recorded(Rule{this});
}

[[gnu::flatten]] Tensor Pointwise::operator()(const Tensor& x) const {
  const Variable& variable = variable_of(name_, x);
  const ArrayType& type = *variable.value->type;
  if (keeps(type.dtype)) return apply(type, type.dtype, {&variable, nullptr}, nullptr);
  return apply_to_any(x);
}

// Nearly always the operands are of one real type, and the result is like one of them.
[[gnu::flatten]] Tensor Pointwise::operator()(const TensorOrNumber& x,
                                              const TensorOrNumber& other) const {
  const Variable& first = variable_of(name_, *(x.tensor() != nullptr ? x : other).tensor());
  const ArrayType& type = *first.value->type;
  if (!keeps(type.dtype)) [[unlikely]] {
    return apply_to_any(x, other);
  }
  if (x.tensor() == nullptr) {
    const Number number = x.number();
    return apply(type, type.dtype, {nullptr, &first}, &number);
  }
  if (other.tensor() == nullptr) {
    const Number number = other.number();
    return apply(type, type.dtype, {&first, nullptr}, &number);
  }
  const Variable& second = variable_of(name_, *other.tensor());
  const ArrayType* common = &type;
  if (second.value->type.get() != &type && (common = broadcast_type(x, other)) == nullptr)
    return apply_to_any(x, other);
  return apply(*common, type.dtype, {&first, &second}, nullptr);
}

// Null unless the two tensors differ only in their layouts, and their result's type is permanent.
[[gnu::noinline]] const ArrayType* Pointwise::broadcast_type(const TensorOrNumber& x,
                                                             const TensorOrNumber& other) const {
  const ArrayType& first = *value_of(name_, *x.tensor()).type;
  const ArrayType& second = *value_of(name_, *other.tensor()).type;
  if (first.dtype != second.dtype || first.device != second.device) return nullptr;
  const TypeRef type = derived_type(first, second, [&] {
    return type_of(Operands(name_, {x, other}).shape(), first.dtype, first.device);
  });
  return type->is_permanent ? type.get() : nullptr;
}

[[gnu::noinline]] Tensor Pointwise::apply_to_any(const Tensor& x) const {
  return apply(Operands(name_, {x}), nullptr);
}

[[gnu::noinline]] Tensor Pointwise::apply_to_any(const TensorOrNumber& x,
                                                 const TensorOrNumber& other) const {
  const Operands operands(name_, {x, other});
  Number number = (x.tensor() == nullptr ? x : other).number();
  const Number* given = x.tensor() == nullptr || other.tensor() == nullptr ? &number : nullptr;
  if (is_half(operands.dtype()) &&
      (typing_ == Typing::selection || typing_ == Typing::comparison)) {
    const Rounded first(x, operands.dtype());
    const Rounded second(other, operands.dtype());
    number = x.tensor() == nullptr ? first.number : second.number;
    return apply(Operands(name_, {first.operand(), second.operand()}), given);
  }
  return apply(operands, given);
}

Tensor Pointwise::apply(const Operands& operands, const Number* number) const {
  const DType dtype = operand_type(name_, typing_, operands.dtype());
  const TypeRef type = type_of(
      operands.shape(), typing_ >= Typing::comparison ? DType::boolean : dtype, operands.device());
  return apply(*type, dtype, {operands.use(0).variable, operands.use(1).variable}, number);
}

void Pointwise::pull_back(Backward& step, const double& number) const {
  if (step.needs(0)) step.give(0, gradient(step, 0, number));
  if (step.needs(1)) step.give(1, gradient(step, 1, number));
}

[[gnu::flatten]] Tensor Pointwise::gradient(const Backward& step, std::size_t operand,
                                            const double& number) const {
  const Value& grad = value_of("backward", step.grad());
  const auto& [body, reads] = kernel(operand, grad.dtype);
  if (body == nullptr) return step.grad();
  if (recording) return recorded_gradient(step, operand, number);

  const auto saved = [&](std::size_t index) {
    return step.input_value(index) ? Input(step.input_value(index)) : Input::parameter(number);
  };
  std::array<Input, 4> inputs;
  std::size_t count = 0;
  if (reads.grad) inputs[count++] = grad;
  if (reads.result) inputs[count++] = step.result_value();
  if (reads.x) inputs[count++] = saved(0);
  if (reads.other) inputs[count++] = saved(1);
  // What the engine has yet to sum over broadcast axes is rounded after that.
  const bool stays_wide = is_half(grad.dtype) && step.input_shape(operand) != grad.shape();
  ValueRef result =
      stays_wide ? new_value(grad.shape(), DType::float32, grad.device) : new_value(*grad.type);
  submit_map(*body, grad.dtype, Inputs(inputs.data(), count), *result);
  return make_tensor(std::move(result));
}

// In the kernel's compute type. The engine rounds the result.
[[gnu::noinline]] Tensor Pointwise::recorded_gradient(const Backward& step, std::size_t operand,
                                                      double number) const {
  const Point<bool>& reads = kernel(operand, step.grad().dtype()).reads;
  Point<Tensor> at{widened(step.grad()), reads.result ? widened(step.result()) : Tensor(), {}, {}};
  const auto saved = [&](std::size_t index) {
    if (!step.input_value(index)) return scalar(number, options_of(at.grad));
    const Tensor input = step.input(index);
    return input.dtype() == at.grad.dtype() ? input : input.to(at.grad.dtype());
  };
  if (reads.x) at.x = saved(0);
  if (reads.other) at.other = saved(1);
  if (kernels_[operand].reads.result && !reads.result) {
    at.result = at.other.defined() ? (*this)(at.x, at.other) : (*this)(at.x);
  }
  return derivatives_[operand].on_tensors(at);
}

}  // namespace tapewind::detail
