// Tracing a routine. call.cpp runs it.
#include "compile/routine.hpp"

#include <algorithm>
#include <unordered_set>

#include "autograd/walk.hpp"
#include "ops/common/common.hpp"

namespace tapewind::detail {
namespace {

Tensor tensor_at(const Placeholder& placeholder) {
  return make_tensor(placeholder.value, placeholder.edge);
}

}  // namespace

std::vector<TypeRef> types_of(const char* op, const Tensors& tensors) {
  std::vector<TypeRef> types;
  for (const Tensor& tensor : tensors) types.push_back(value_of(op, tensor).type);
  return types;
}

void Statements::add(const Statement& statement) {
  push_back(&statement);
  for (const Reference& input : statement.inputs) {
    if (!input.drawn) continue;
    const auto place = std::lower_bound(drawn.begin(), drawn.end(), *input.drawn);
    if (place == drawn.end() || *place != *input.drawn) drawn.insert(place, *input.drawn);
  }
}

std::shared_ptr<const Routine> Routine::trace(const char* op, const MultiFunction& function,
                                              std::span<const TypeRef> inputs) {
  require_callable(op, function);
  const std::shared_ptr<Routine> routine(new Routine(op, std::make_shared<Script>()));
  const Script::Tracing tracing(*routine->script_);
  Tensors arguments;
  for (const TypeRef& type : inputs) {
    arguments.push_back(
        tensor_at(routine->sources_.emplace_back(routine->script_->add_placeholder(*type, true))));
  }
  const Tensors outputs = function(arguments);
  for (const Tensor& output : outputs) variable_of(op, output);
  routine->finish(outputs, 0, nullptr);
  return routine;
}

std::shared_ptr<const Routine> Routine::derivative(const std::vector<bool>& key) const {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Routine>& known = derivatives_[key];
  if (known) return known;

  const std::shared_ptr<Routine> routine(new Routine(op_, script_));
  const Script::Tracing tracing(*script_);
  const std::size_t first_statement = script_->statements().size();
  const bool is_recorded = key.back();
  routine->sources_ = sources_;
  Tensors targets;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    if (key[i]) targets.push_back(tensor_at(sources_[i]));
  }
  std::vector<Root> roots;
  for (std::size_t i = 0; i < output_edges_.size(); ++i) {
    if (!key[sources_.size() + i]) continue;
    const Placeholder& upstream =
        routine->sources_.emplace_back(script_->add_placeholder(*results_[i].type, is_recorded));
    roots.push_back({make_tensor(upstream.value, output_edges_[i]), tensor_at(upstream)});
  }
  routine->finish(walk_to(targets, roots, {.retain_graph = true, .create_graph = is_recorded}),
                  first_statement, this);
  return known = routine;
}

void Routine::finish(const Tensors& outputs, std::size_t first_statement, const Routine* parent) {
  input_count_ = sources_.size();
  for (const Tensor& output : outputs) {
    results_.push_back(output.defined() ? script_->reference_to(value_of(op_, output))
                                        : Reference());
    output_edges_.push_back(output.defined() ? variable_of(op_, output).edge : Edge());
  }
  if (parent == nullptr) {
    add_captures(nullptr);
    add_updates();
  }

  std::vector<bool> is_read(script_->array_count());
  const auto read = [&](const Reference& reference) {
    if (reference.array != no_array) is_read[reference.array] = true;
  };
  const auto is_wanted = [&](const Reference& output) {
    return output.array != no_array && is_read[output.array];
  };
  std::for_each(results_.begin(), results_.end(), read);
  std::vector<const Statement*> needed;
  for (std::size_t index = script_->statements().size(); index-- > 0;) {
    const Statement& statement = script_->statements()[index];
    const bool checks = index >= first_statement && statement.action &&
                        traits_of(statement.action->operation).can_fault;
    if (!checks && std::none_of(statement.outputs.begin(), statement.outputs.end(), is_wanted))
      continue;
    std::for_each(statement.inputs.begin(), statement.inputs.end(), read);
    needed.push_back(&statement);
  }
  std::for_each(needed.rbegin(), needed.rend(),
                [&](const Statement* each) { statements_.add(*each); });
  std::copy_if(script_->constants().begin(), script_->constants().end(),
               std::back_inserter(constants_),
               [&](const auto& constant) { return is_read[constant.first]; });
  array_count_ = script_->array_count();
  draw_count_ = script_->draw_count();
  if (parent == nullptr) return;

  add_captures(&is_read);
  const std::unordered_set<const Statement*> done(parent->statements_.begin(),
                                                  parent->statements_.end());
  for (const Statement* statement : statements_) {
    if (!done.contains(statement)) beyond_parent_.add(*statement);
  }
}

// A derivative has those of its own only if a rule of the user's has captured them.
void Routine::add_captures(const std::vector<bool>* only_read) {
  for (const auto& [variable, placeholder, stand_in] : script_->captures()) {
    const auto is_it = [array = placeholder.array](const Placeholder& source) {
      return source.array == array;
    };
    if (only_read != nullptr &&
        (!(*only_read)[placeholder.array] || std::any_of(sources_.begin(), sources_.end(), is_it)))
      continue;
    sources_.push_back(placeholder);
    captured_.push_back(TensorAccess::adopt(Ref<Variable>(variable).release()));
  }
}

void Routine::add_updates() {
  for (std::size_t i = 0; i < captured_.size(); ++i) {
    const auto& [variable, placeholder, stand_in] = script_->captures()[i];
    if (stand_in->leaf && stand_in->leaf->with_gradient(std::mem_fn(&Tensor::defined))) {
      fail(
          "{}: the function calls backward(), which would add to grad() only once; use grad, and "
          "return its results",
          op_);
    }
    if (stand_in->value.get() == placeholder.value.get()) continue;
    if (!stand_in->is_leaf()) {
      fail(
          "{}: the function gives a captured tensor a value that is on the tape; detach() that, or "
          "return it",
          op_);
    }
    updated_.push_back(i);
    results_.push_back(script_->reference_to(*stand_in->value));
  }
}

Arrays Routine::captured_arrays() const {
  Arrays arrays(array_count_);
  for (const auto& [array, value] : constants_) arrays[array] = value;
  for (std::size_t i = 0; i < captured_.size(); ++i)
    arrays[sources_[input_count_ + i].array] = contiguous(value_of(op_, captured_[i]));
  return arrays;
}

}  // namespace tapewind::detail
