#include "core/values/widening.hpp"

#include "core/instructions/term.hpp"
#include "core/support/small_array.hpp"

namespace tapewind::detail {
namespace {

ValueRef float32_twin(const Value* value) {
  if (value == nullptr || !is_half(value->dtype)) return {};
  return new_value(value->shape(), DType::float32, value->device);
}

void submit_conversion(const Value& from, const Value* to) {
  const Input input(from);
  submit({Map{}, DType::float32, &identity_formula()}, {&input, 1}, {&to, 1});
}

}  // namespace

bool takes_halves(const Operation& operation, const Backend& backend) {
  const Halves halves = traits_of(operation).halves;
  return halves == Halves::taken || (halves == Halves::as_factors && backend.has_tensor_cores());
}

void submit_widened(Action action, Inputs inputs, Outputs outputs) {
  SmallArray<ValueRef, 8> twins(inputs.size() + outputs.size());
  SmallArray<Input, 8> wide_inputs(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ValueRef& twin = twins[i] = float32_twin(inputs[i].value());
    if (twin) submit_conversion(*inputs[i].value(), twin.get());
    wide_inputs[i] = twin ? Input(twin) : inputs[i];
  }
  SmallArray<const Value*, 8> wide_outputs(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const ValueRef& twin = twins[inputs.size() + i] = float32_twin(outputs[i]);
    wide_outputs[i] = twin ? twin.get() : outputs[i];
  }
  action.compute = compute_type(action.compute);
  submit(action, wide_inputs, wide_outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (wide_outputs[i] != outputs[i]) submit_conversion(*wide_outputs[i], outputs[i]);
  }
}

}  // namespace tapewind::detail
