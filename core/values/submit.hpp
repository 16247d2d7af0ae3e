// The one way from an op to a device: at once, or through this thread's sink.
#pragma once

#include <initializer_list>
#include <span>

#include "core/values/batching.hpp"
#include "core/values/sink.hpp"

namespace tapewind::detail {

// `anchor` is one of the outputs.
void run_now(const Action& action, const Value& anchor, Inputs inputs, Outputs outputs);

inline void dispatch(const Action& action, const Value& anchor, Inputs inputs, Outputs outputs) {
  if (current_sink != nullptr) return current_sink->accept(action, inputs, outputs);
  run_now(action, anchor, inputs, outputs);
}

// Outputs are new values, or what `successor_of` gave. Work with only empty outputs is skipped.
void submit(const Action& action, Inputs inputs, Outputs outputs);

inline void submit(const Action& action, Inputs inputs, const ValueRef& output) {
  const Value* const outputs = output.get();
  submit(action, inputs, {&outputs, 1});
}

inline void submit(const Action& action, std::initializer_list<Input> inputs,
                   const ValueRef& output) {
  submit(action, Inputs(inputs), output);
}

// Where to write the value that replaces `old`: over it, if nobody else can see it. A sink gets a
// new value every time, and reuses the storage itself once it knows all the readers.
inline ValueRef successor_of(const ValueRef& old) {
  if (current_sink == nullptr && !is_batching() && old->is_expendable()) return old;
  return new_value(*old->type);
}

// Makes sure that the instruction which fills `value` has been handed to its backend.
void require_submitted(const Value& value);

// Throws unless the buffer was filled, for a reader that cannot make it so.
void require_filled(const Buffer& buffer);

}  // namespace tapewind::detail
