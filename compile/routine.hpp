// A traced function, or a derivative of one, that can be called as an op is.
#pragma once

#include <map>
#include <memory>

#include "compile/script.hpp"
#include "tapewind/autograd.hpp"

namespace tapewind::detail {

// Some of a script's statements, in order.
struct Statements : std::vector<const Statement*> {
  void add(const Statement& statement);

  std::vector<std::size_t> drawn;  // The words of the draws that they take, each once.
};

// By id. Those that are not known yet are null.
using Arrays = PooledVector<ValueRef>;

// Submits a statement, and notes its results.
void run_statement(const Statement& statement, Arrays& arrays, std::span<const int64_t> draws);
ValueRef value_in(const Arrays& arrays, const Reference& reference);

std::vector<TypeRef> types_of(const char* op, const Tensors& tensors);

class Routine : public std::enable_shared_from_this<Routine> {
 public:
  // `op` is named in errors.
  static std::shared_ptr<const Routine> trace(const char* op, const MultiFunction& function,
                                              std::span<const TypeRef> inputs);

  Tensors operator()(const Tensors& inputs) const { return call(inputs, nullptr); }

  const Statements& statements() const { return statements_; }
  std::span<const Placeholder> inputs() const { return std::span(sources_).first(input_count_); }
  std::span<const Reference> outputs() const {
    return std::span(results_).first(output_edges_.size());
  }
  bool has_updates() const { return !updated_.empty(); }
  // The constants, and the captured variables as they are now.
  Arrays captured_arrays() const;

 private:
  class Call;
  class CallEntry;

  Routine(const char* op, std::shared_ptr<Script> script) : op_(op), script_(std::move(script)) {}

  // Ends the tracing. `parent` is the routine that this is a derivative of, if any.
  void finish(const Tensors& outputs, std::size_t first_statement, const Routine* parent);
  void add_captures(const std::vector<bool>* only_read);
  void add_updates();
  // The key says which sources want a gradient, which outputs have one, and whether it is recorded.
  std::shared_ptr<const Routine> derivative(const std::vector<bool>& key) const;
  // `forward` is the call that this one is the gradient of, if any.
  Tensors call(Tensors sources, const CallEntry* forward) const;
  void check(const Tensors& sources) const;

  const char* op_;
  std::shared_ptr<Script> script_;
  std::vector<Placeholder> sources_;  // The inputs, then the captured variables.
  std::size_t input_count_ = 0;
  std::vector<Tensor> captured_;
  std::vector<std::pair<ArrayId, ValueRef>> constants_;
  std::vector<Reference> results_;  // The outputs, then the new values of `updated_`.
  std::vector<Edge> output_edges_;
  std::vector<std::size_t> updated_;  // Among the captured.
  Statements statements_;
  Statements beyond_parent_;  // Those of them that a call of its parent has not run.
  ArrayId array_count_ = 0;
  std::size_t draw_count_ = 0;

  mutable std::mutex mutex_;
  mutable std::map<std::vector<bool>, std::shared_ptr<const Routine>> derivatives_;
};

}  // namespace tapewind::detail
