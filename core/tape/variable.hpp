#pragma once

#include "core/tape/entry.hpp"
#include "core/values/value.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::detail {

// What a Tensor is a handle to.
struct Variable : Counted {
  Variable(ValueRef value, Edge edge) : value(std::move(value)), edge(std::move(edge)) {}
  ~Variable() {
    if (leaf) close_leaf();
  }
  static void destroy(const Variable* variable) { delete variable; }

  bool is_leaf() const { return !edge || edge.entry->is_leaf(); }

  void close_leaf() const;

  // By `at`. Reads of its parts then copy, since a view would make the next write copy the whole.
  bool is_written_in_parts = false;
  ValueRef value;
  Edge edge;       // Empty if the variable needs no gradient.
  Ref<Leaf> leaf;  // Made when the variable first has, or asks for, a gradient of its own.
};

// Takes a thread's work while a function is traced, by `compile` and its kin.
class Staging {
 public:
  // What ops are to use in place of the variable: itself, unless the function has captured it.
  virtual Variable* stand_in_for(Variable* variable) = 0;
  // The value was made from the host's data, and so is a constant of the function.
  virtual void add_constant(const Value& value) = 0;
  virtual ValueRef transfer(const Value& value, Device device) = 0;

 protected:
  ~Staging() = default;
};
inline constinit thread_local Staging* current_staging = nullptr;

[[gnu::cold]] Variable* staged(Variable* variable);

struct TensorAccess {
  static Variable* variable(const Tensor& tensor) {
    return current_staging == nullptr ? tensor.variable_ : staged(tensor.variable_);
  }
  static Tensor adopt(Variable* variable) {
    Tensor tensor;
    tensor.variable_ = variable;
    return tensor;
  }
};

inline Tensor make_tensor(ValueRef value, Edge edge = {}) {
  return TensorAccess::adopt(new Variable(std::move(value), std::move(edge)));
}

[[noreturn]] void refuse_undefined(const char* op);

// `op` is named in the error if the tensor is undefined.
inline Variable& variable_of(const char* op, const Tensor& tensor) {
  Variable* variable = TensorAccess::variable(tensor);
  if (variable == nullptr) refuse_undefined(op);
  return *variable;
}

inline const Value& value_of(const char* op, const Tensor& tensor) {
  return *variable_of(op, tensor).value;
}

// Null for an undefined tensor.
inline ValueRef value_or_null(const Tensor& tensor) {
  return tensor.defined() ? TensorAccess::variable(tensor)->value : ValueRef();
}

inline bool has_edge(const Tensor& tensor) {
  return tensor.defined() && TensorAccess::variable(tensor)->edge;
}

// The same value and edge in a variable that nobody else can assign to.
Tensor unshared(Tensor tensor);

// The position of `axis`, which may count from the end, once the op has `added` axes to the shape.
// As in PyTorch, a tensor with no axes accepts 0 and -1.
std::size_t axis_index(const char* op, int64_t axis, const Shape& shape, std::size_t added = 0);

}  // namespace tapewind::detail
