#include "core/values/submit.hpp"

#include <algorithm>

#include "core/support/fail.hpp"
#include "core/support/scratch.hpp"
#include "core/values/observer.hpp"
#include "core/values/widening.hpp"

namespace tapewind::detail {
namespace {

Operand operand_of(const Value& value) {
  return Operand::array(value.data(), value.layout, value.dtype);
}

bool needs_widening(const Action& action, Inputs inputs, const Value& output) {
  const Value* const first = inputs.empty() ? nullptr : inputs[0].value();
  const bool has_halves = is_half(output.dtype) || (first != nullptr && is_half(first->dtype));
  return has_halves && !takes_halves(action.operation, output.buffer->backend());
}

}  // namespace

[[gnu::noinline]] void run_now(const Action& action, const Value& anchor, Inputs inputs,
                               Outputs outputs) {
  constexpr std::size_t few = 8;
  alignas(Operand) std::array<std::byte, few * sizeof(Operand)> room;
  const std::size_t count = inputs.size() + outputs.size();
  const Scratch<Operand> many(count > few ? static_cast<int64_t>(count) : 0);
  Operand* const operands = count > few ? many.data() : reinterpret_cast<Operand*>(room.data());
  Operand* next = operands;
  for (const Input& input : inputs) {
    const Value* const array = input.value();
    if (array != nullptr && !array->buffer->is_filled()) [[unlikely]] {
      require_filled(*array->buffer);
    }
    new (next++) Operand(array != nullptr ? operand_of(*array) : input.number());
  }
  for (const Value* output : outputs) {
    if (output != nullptr) output->buffer->allocate();
    new (next++) Operand(output != nullptr ? operand_of(*output) : Operand{});
  }
  Backend& backend = anchor.buffer->backend();
  backend.run({action, {operands, inputs.size()}, {operands + inputs.size(), outputs.size()}});
  // Waiting is free on the CPU, so there a fault is thrown at the line that caused it.
  if (traits_of(action.operation).can_fault && anchor.device == cpu()) backend.wait();
}

void submit(const Action& action, Inputs inputs, Outputs outputs) {
  for (const Value* output : outputs) {
    if (output == nullptr || output->numel() == 0) continue;
    if (is_batching() && submit_if_batched(action, inputs, outputs)) return;
    if (needs_widening(action, inputs, *output)) [[unlikely]] {
      return submit_widened(action, inputs, outputs);
    }
    Observer::tell(&Observer::on_instruction, action, inputs, outputs);
    return dispatch(action, *output, inputs, outputs);
  }
}

void require_submitted(const Value& value) {
  Observer::tell(&Observer::on_read, value);
  if (current_sink != nullptr) current_sink->before_read(*value.buffer);
  require_filled(*value.buffer);
}

void require_filled(const Buffer& buffer) {
  if (buffer.batched() != nullptr && buffer.bytes() != 0) refuse_batched(*buffer.batched());
  if (buffer.is_traced && buffer.bytes() != 0) {
    fail(
        "compile: this tensor belongs to a function that is traced, by compile, scan or save_c, "
        "and has no "
        "value of its own. The host cannot read it, and no shape can depend on it; choose with "
        "where(), or "
        "return it and read the result");
  }
  if (buffer.waiting_in.load(std::memory_order_acquire) != nullptr) {
    fail(
        "fused: this tensor is still waiting to be computed on another thread; hand it over after "
        "that thread's fused body has ended");
  }
  if (buffer.data() == nullptr && buffer.bytes() != 0) {
    fail("fused: this tensor was never computed, because an earlier error ended its step");
  }
}

}  // namespace tapewind::detail
