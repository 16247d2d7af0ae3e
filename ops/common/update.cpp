// Giving a variable a new value.
#include "ops/common/update.hpp"

#include "ops/common/operands.hpp"
#include "ops/common/pointwise.hpp"
#include "tapewind/ops/elementwise.hpp"

namespace tapewind {

using namespace detail;

void detail::update(const Formula& body, DType compute_in,
                    std::initializer_list<const Tensor*> targets,
                    std::initializer_list<Input> others) {
  SmallArray<Input, 4> inputs(targets.size() + others.size());
  SmallArray<ValueRef, 3> successors(targets.size());
  SmallArray<const Value*, 3> outputs(targets.size());
  const auto value = [&](std::size_t i) -> ValueRef& {
    return TensorAccess::variable(*std::data(targets)[i])->value;
  };
  for (std::size_t i = 0; i < targets.size(); ++i) {
    inputs[i] = value(i);
    successors[i] = successor_of(value(i));
    outputs[i] = successors[i].get();
  }
  for (std::size_t i = 0; i < others.size(); ++i) inputs[targets.size() + i] = std::data(others)[i];
  submit(map(body, compute_in), inputs, outputs);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    Variable* const variable = TensorAccess::variable(*std::data(targets)[i]);
    std::swap(variable->value, successors[i]);
    Observer::tell(&Observer::on_change, variable, successors[i], variable->edge);
  }
  announce("update", {});
}

ValueRef detail::stored_as(const Value& value, DType dtype, Device device) {
  const ValueRef alike = converted(*transferred(value, device), dtype);
  if (!alike->buffer->is_exposed) return contiguous(*alike);
  return compute(map(identity_formula(), dtype), {alike}, *alike);
}

Tensor detail::accumulated(Tensor total, Tensor addend) {
  if (!total.defined()) return addend;
  // The instruction is the same whichever it is, so that a loop's turns stay alike.
  Tensor& host = is_only_handle(total) ? total : addend;
  if (has_edge(total) || has_edge(addend) || !is_only_handle(host)) return total + addend;
  ValueRef& old = TensorAccess::variable(host)->value;
  ValueRef sum = successor_of(old);
  submit_map(addition_formula(), sum->dtype,
             std::array<Input, 2>{value_of("backward", total), value_of("backward", addend)}, *sum);
  old = std::move(sum);
  announce("update", {});
  return std::move(host);
}

namespace {

// `body` is the same arithmetic as `recorded`, in the form `commit(new, old)`.
template <class Recorded>
Tensor& compound_assign(const char* op, Typing typing, Tensor& target, TensorOrNumber other,
                        const Formula& body, Recorded recorded) {
  const Operands operands(op, {target, other});
  Variable& variable = variable_of(op, target);
  const Value& old = *variable.value;
  const DType dtype = operand_type(op, typing, operands.dtype());
  if (operands.shape() != old.shape() || operands.device() != old.device) {
    fail("{}: the result would be {} on {}, but the tensor is {} on {}", op, operands.shape(),
         operands.device(), old.shape(), old.device);
  }
  if (is_floating(dtype) != is_floating(old.dtype) ||
      (old.dtype == DType::boolean && dtype != DType::boolean)) {
    fail("{}: the result would be {}, but the tensor is {}", op, dtype, old.dtype);
  }
  if (!recording || !(operands.needs_grad(0) || operands.needs_grad(1))) {
    update(body, dtype, {&target}, {operands.input(1)});
    return target;
  }
  if (variable.edge && variable.is_leaf()) {
    fail("{}: this leaf requires a gradient, so it can only be updated under NoGrad", op);
  }
  Tensor result = recorded(target, other);
  if (dtype != old.dtype) result = result.to(old.dtype);
  change(variable, variable_of(op, result).value, variable_of(op, result).edge);
  return target;
}

}  // namespace

Tensor& Tensor::operator+=(TensorOrNumber other) & {
  return compound_assign("operator+=", Typing::any, *this, other,
                         formula([](Term a, Term b) { return commit(a + b, a); }), std::plus());
}

Tensor& Tensor::operator-=(TensorOrNumber other) & {
  return compound_assign("operator-=", Typing::numeric, *this, other,
                         formula([](Term a, Term b) { return commit(a - b, a); }), std::minus());
}

Tensor& Tensor::operator*=(TensorOrNumber other) & {
  return compound_assign("operator*=", Typing::any, *this, other,
                         formula([](Term a, Term b) { return commit(a * b, a); }),
                         std::multiplies());
}

Tensor& Tensor::operator/=(TensorOrNumber other) & {
  return compound_assign("operator/=", Typing::floating, *this, other,
                         formula([](Term a, Term b) { return commit(a / b, a); }), std::divides());
}

void Tensor::assign(const Tensor& value) & {
  Variable& variable = variable_of("assign", *this);
  const Value& given = value_of("assign", value);
  if (!variable.is_leaf()) {
    fail("assign: this tensor is the result of {}, not a leaf; use = to rebind the handle",
         variable.edge.entry->name);
  }
  if (given.shape() != shape()) {
    fail("assign: the value is {} but the tensor is {}", given.shape(), shape());
  }
  announce("assign", {}, std::array<Use, 2>{*this, value});
  ValueRef fresh = stored_as(given, dtype(), device());
  // A step that failed may have left the variable with nothing to go back to.
  const Buffer& old = *variable.value->buffer;
  if (may_be_held_back(device()) && (old.data() != nullptr || old.waiting_in.load() != nullptr)) {
    update(formula([](Term before, Term after) { return commit(after, before); }), dtype(), {this},
           {fresh});
  } else {
    change(variable, std::move(fresh), variable.edge);
  }
}

}  // namespace tapewind
