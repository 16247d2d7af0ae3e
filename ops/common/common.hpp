// What every family of ops is written with.
#pragma once

#include <array>

#include "core/instructions/term.hpp"
#include "core/support/fail.hpp"
#include "core/tape/record.hpp"
#include "core/values/derived_type.hpp"
#include "core/values/submit.hpp"

namespace tapewind::detail {

// While an exporter watches this thread, ops that have a kernel of their own run as the simpler ops
// that define them.
inline constinit thread_local bool wants_definitions = false;

// Likewise for losses and recurrent layers too, which ONNX has but plain C has not.
inline constinit thread_local bool wants_all_definitions = false;

// Whether an op whose kernel cannot be batched must run as its definition.
inline bool avoids_kernels() { return is_batching() || wants_all_definitions; }
// The same in its rule. No kernel can be differentiated.
inline bool goes_by_definition() { return recording || avoids_kernels(); }

// A new value, filled by one instruction.
inline ValueRef compute(const Action& action, std::initializer_list<Input> inputs,
                        const Shape& shape, DType dtype, Device device) {
  ValueRef result = new_value(shape, dtype, device);
  submit(action, inputs, result);
  return result;
}

// The same, shaped and typed like `model`.
inline ValueRef compute(const Action& action, std::initializer_list<Input> inputs,
                        const Value& model) {
  ValueRef result = new_value(*model.type);
  submit(action, inputs, result);
  return result;
}

inline Action map(const Formula& body, DType dtype) { return {Map{}, compute_type(dtype), &body}; }

// One kernel for a whole formula that is computed in `through`, off the tape.
template <std::size_t Count = 1, class Body>
std::array<Tensor, Count> mapped(Body body, DType through, const Shape& shape, DType dtype,
                                 Device device, std::initializer_list<Input> inputs) {
  std::array<Tensor, Count> results;
  std::array<const Value*, Count> outputs{};
  for (std::size_t i = 0; i < Count; ++i) {
    results[i] = make_tensor(new_value(shape, dtype, device));
    outputs[i] = &value_of("map", results[i]);
  }
  submit(map(formula(body), through), inputs, outputs);
  return results;
}

// `submit` for most of what programs do: a map, which is never widened.
inline void submit_map(const Formula& body, DType dtype, Inputs inputs, const Value& result) {
  const Value* const output = &result;
  if (Observer::is_any_watching() || is_batching() || result.numel() == 0) [[unlikely]] {
    return submit(map(body, dtype), inputs, Outputs(&output, 1));
  }
  dispatch(map(body, dtype), result, inputs, {&output, 1});
}

ValueRef filled(const Shape& shape, Number number, DType dtype, Device device);
// These three return the same value if there is nothing to change.
ValueRef contiguous(const Value& value);
ValueRef converted(const Value& value, DType dtype);
ValueRef transferred(const Value& value, Device device);
ValueRef uploaded(const void* host, const Shape& shape, DType dtype, Device device);
// Row-major in the host's memory, and ready to be read.
ValueRef downloaded(const Value& value);

inline ValueRef share(const Value& value) { return ValueRef::share(&value); }

inline Input input_of(const Tensor& tensor, double if_undefined = 0) {
  return tensor.defined() ? Input(*TensorAccess::variable(tensor)->value) : Input(if_undefined);
}

inline TensorOptions options_of(const Tensor& model) { return {model.dtype(), model.device()}; }

// The type that holds both.
constexpr DType promote(DType a, DType b) {
  if (is_half(a) && is_half(b) && a != b) return DType::float32;
  return a < b ? b : a;
}

// Refuses a shape that no tensor can have. An op that works in stages asks before the first, which
// might otherwise fill the memory in vain.
void require_addressable(const Shape& shape);
// For an op that makes a tensor for each part, and so would use up the memory by degrees.
void require_few_parts(const char* op, int64_t count);

// `function` is a std::function of the user's.
void require_callable(const char* op, const auto& function) {
  if (!function) fail("{}: the function is empty; it was never given one, or was moved from", op);
}

void require_floating(const char* op, const char* name, const Value& value);
void require_same_device(const char* op, const char* name, const Value& value,
                         const char* other_name, const Value& other);
// The same type as well.
void require_alike(const char* op, const char* name, const Value& value, const char* other_name,
                   const Value& other);

}  // namespace tapewind::detail
