#pragma once

#include "ops/common/common.hpp"

namespace tapewind::detail {

// Gives each target a new value, unrecorded, and in place where nothing else holds the old one.
// The formula takes the targets, which are shaped alike, then `others`; it returns one result per
// target.
void update(const Formula& body, DType compute_in, std::initializer_list<const Tensor*> targets,
            std::initializer_list<Input> others);

// How an op gives an existing variable a new value.
inline void change(Variable& variable, ValueRef value, Edge edge) {
  std::swap(variable.value, value);
  std::swap(variable.edge, edge);
  Observer::tell(&Observer::on_change, &variable, value, edge);
}

// The elements as a variable can keep them: row-major, in memory that nobody else writes to.
ValueRef stored_as(const Value& value, DType dtype, Device device);

// Whether an update that is submitted now may come after a fault that has yet to be thrown.
inline bool may_be_held_back(Device device) { return current_sink != nullptr || device != cpu(); }

// Whether an op may write its result over this tensor, which the caller is about to drop.
inline bool is_only_handle(const Tensor& tensor) {
  return TensorAccess::variable(tensor)->has_one_holder();
}

// total + addend, of one shape, device and compute type. An undefined total is zero.
Tensor accumulated(Tensor total, Tensor addend);

}  // namespace tapewind::detail
