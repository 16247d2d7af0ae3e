#include "tapewind/autograd/functional.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "autograd/batch_axes.hpp"
#include "autograd/dependencies.hpp"
#include "autograd/forward.hpp"
#include "autograd/walk.hpp"
#include "ops/common/common.hpp"
#include "ops/common/draws.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// `upstream` times the Jacobian of y with respect to x. The tape stays, for further passes.
Tensor pulled_back(const Tensor& y, const Tensor& x, const Tensor& upstream, bool recorded) {
  if (!has_edge(y)) return zeros_like(x);
  const Root root{y, upstream};
  const Tensor gradient =
      walk_to({&x, 1}, {&root, 1}, {.retain_graph = true, .create_graph = recorded})[0];
  return gradient.defined() ? gradient : zeros_like(x);
}

// No gradient flows through `assign`. While this lives, a function may assign what it computes from
// x, but not go on to use it, which would leave that path out of the derivative in silence.
class AssignmentWatch final : Observer {
 public:
  AssignmentWatch(const char* op, const Tensor& x) : op_(op), from_x_{entry_of(x)} {}

 private:
  void check(const Variable* used) {
    const auto found = assigned_.find(used);
    if (found == assigned_.end() || !found->second.is_from_x) return;
    for (auto& [variable, assignment] : assigned_) {
      variable_of(op_, assignment.target).value = assignment.first_value;
    }
    fail(
        "{}: the function passes its argument on through assign, load_state_dict or "
        "vector_to_parameters, which no gradient flows through; compute with slices of the "
        "argument itself",
        op_);
  }

  struct Assignment {
    Tensor target;
    ValueRef first_value;
    bool is_from_x = false;
  };

  static const Entry* entry_of(const Tensor& tensor) {
    return has_edge(tensor) ? TensorAccess::variable(tensor)->edge.entry.get() : nullptr;
  }
  bool is_from_x(const Use& use) const {
    return use.variable != nullptr && from_x_.contains(use.variable->edge.entry.get());
  }

  void on_op(const char* op, std::span<const Use> inputs,
             std::span<const Tensor> results) override {
    if (op == std::string_view("assign")) return note(*inputs[0].variable, is_from_x(inputs[1]));
    if (recording) {
      for (const Use& input : inputs) check(input.variable);
    }
    const bool follows = std::any_of(inputs.begin(), inputs.end(),
                                     [this](const Use& input) { return is_from_x(input); });
    for (const Tensor& result : results) {
      if (!has_edge(result)) continue;
      from_x_.erase(entry_of(result));  // It may have the address of an entry that has gone.
      if (follows) from_x_.insert(entry_of(result));
    }
  }

  void note(const Variable& target, bool is_from_x) {
    const Tensor handle =
        TensorAccess::adopt(Ref<Variable>::share(const_cast<Variable*>(&target)).release());
    assigned_.try_emplace(&target, Assignment{handle, target.value}).first->second.is_from_x =
        is_from_x;
  }

  const char* op_;
  std::unordered_set<const Entry*> from_x_;
  std::unordered_map<const Variable*, Assignment> assigned_;
};

class LargestResult final : Observer {
 public:
  int64_t numel = 1;

 private:
  void on_op(const char* /*op*/, std::span<const Use> /*inputs*/,
             std::span<const Tensor> results) override {
    for (const Tensor& result : results)
      numel = std::max(numel, result.defined() ? result.numel() : 0);
  }
};

void require_shape(const char* op, const char* name, const Tensor& model, const Tensor& vector) {
  if (value_of(op, vector).shape() == value_of(op, model).shape()) return;
  fail("{}: the vector is {} but {} is {}", op, vector.shape(), name, model.shape());
}

// One call of a function, on the tape.
class Evaluation {
 public:
  Evaluation(const char* op, const Function& function, const Tensor& at)
      : op_(op), function_(function), is_at_recorded_(has_edge(at)) {
    require_callable(op, function);
    require_floating(op, "x", value_of(op, at));
    const RecordingScope scope(true);
    x_ = alias(outer_records_ && is_at_recorded_ ? at : at.detach().set_requires_grad());
  }

  Evaluation& call() {
    const RecordingScope scope(true);
    const std::uint64_t user_rules = user_rule_count;
    Dependencies dependencies;
    AssignmentWatch watch(op_, x_);
    LargestResult largest;
    y_ = alias(function_(unshared(x_)));
    require_floating(op_, "the function's value", value_of(op_, y_));
    const std::vector<Tensor> used = dependencies.take();
    const auto is_another = [&](const Tensor& tensor) {
      return !is_same_edge(variable_of(op_, tensor).edge, variable_of(op_, x_).edge);
    };
    is_recorded_ =
        outer_records_ && (is_at_recorded_ || std::any_of(used.begin(), used.end(), is_another));
    has_user_rules_ = user_rule_count != user_rules;
    largest_numel_ = std::max(largest.numel, x_.numel());
    return *this;
  }

  // The call, in forward mode. It gives nothing if the function took gradients that needed the
  // tape.
  std::optional<std::pair<Tensor, Tensor>> call_with(const Tensor& tangent, bool keeps_tape) {
    const ForwardPass pass(x_, tangent, {outer_records_, keeps_tape});
    try {
      call();
    } catch (const ForwardPass::NeedsTape&) {
      if (!pass.needs_tape()) throw;
    }
    if (pass.needs_tape()) return std::nullopt;
    const Tensor found = pass.tangent_of(variable_of(op_, y_).edge);
    if (!found.defined()) return {{value(), zeros_like(y_)}};
    return {{value(), records(tangent) ? unshared(found) : found.detach()}};
  }

  Tensor value() const { return is_recorded_ ? y_ : y_.detach(); }

  Tensor times_jacobian(const Tensor& cotangent) const {
    require_shape(op_, "the value", y_, cotangent);
    return pulled_back(y_, x_, cotangent, records(cotangent));
  }

  Tensor jacobian() const {
    Shape shape = y_.shape();
    for (const int64_t size : x_.shape()) shape.push_back(size);
    if (y_.numel() == 0 || x_.numel() == 0) return zeros(shape, options_of(x_));
    if (y_.numel() <= x_.numel() || has_user_rules_) return reshape(rows_of(y_, x_), shape);

    // A backward pass is linear in its upstream gradient, and its own backward pass is the
    // transpose.
    const auto [upstream, gradient] = [&] {
      const RecordingScope scope(true);
      const Tensor any = alias(zeros_like(y_).set_requires_grad());
      return std::pair(any, pulled_back(y_, x_, any, true));
    }();
    const Tensor columns = rows_of(gradient, upstream).to(x_.dtype()).to(x_.device());
    return reshape(transpose(columns, 0, 1), shape);
  }

  // The function becomes its own gradient.
  void differentiate() {
    if (y_.numel() != 1) fail("{}: the function's value is {}, not one element", op_, y_.shape());
    y_ = pulled_back(y_, x_, ones_like(y_), true);
  }

 private:
  bool records(const Tensor& vector) const {
    return is_recorded_ || (outer_records_ && has_edge(vector));
  }

  // The Jacobian of y in x, as a matrix. A pass takes as many rows as memory is likely to allow, or
  // one if the user's rules would see them.
  Tensor rows_of(const Tensor& y, const Tensor& x) const {
    constexpr int64_t most_elements = 1 << 24;
    const int64_t count = y.numel();
    const int64_t height =
        has_user_rules_ ? 1 : std::max<int64_t>(most_elements / largest_numel_, 1);
    const auto row_for = [&](const Tensor& unit) {
      return flatten(pulled_back(y, x, reshape(unit, y.shape()), is_recorded_));
    };
    const Tensor positions = arange(count, {.device = y.device()});
    Tensors blocks;
    for (int64_t first = 0; first < count; first += height) {
      const Tensor units =
          eq(unsqueeze(slice(positions, 0, first, first + height), 1), positions).to(y.dtype());
      if (units.size(0) == 1) {
        blocks.push_back(unsqueeze(row_for(units), 0));
        continue;
      }
      const BatchAxis axis = BatchAxis::make(units.size(0));
      const Tensor rows = [&] {
        BatchScope scope;
        scope.open.push_back(axis);
        return row_for(conceal(units, axis));
      }();
      blocks.push_back(reveal(rows, axis));
    }
    return blocks.size() == 1 ? blocks[0] : cat(blocks);
  }

  const char* op_;
  const Function& function_;
  bool outer_records_ = recording;
  bool is_at_recorded_;
  Tensor x_, y_;
  bool is_recorded_ = false;  // Whether the caller can differentiate what comes of it.
  bool has_user_rules_ = false;
  int64_t largest_numel_ = 1;
};

}  // namespace

std::pair<Tensor, Tensor> jvp(const Function& function, const Tensor& x, const Tensor& tangent) {
  require_shape("jvp", "x", x, tangent);
  std::vector<Draw> draws;
  const auto attempt = [&](RepeatableRun::Turn turn) {
    const RepeatableRun run(draws, turn);
    return Evaluation("jvp", function, x).call_with(tangent, turn == RepeatableRun::Turn::repeat);
  };
  if (auto results = attempt(RepeatableRun::Turn::first)) return *std::move(results);
  return attempt(RepeatableRun::Turn::repeat).value();
}

std::pair<Tensor, Tensor> vjp(const Function& function, const Tensor& x, const Tensor& cotangent) {
  Evaluation evaluation("vjp", function, x);
  evaluation.call();
  return {evaluation.value(), evaluation.times_jacobian(cotangent)};
}

std::pair<Tensor, Tensor> hvp(const Function& function, const Tensor& x, const Tensor& vector) {
  Evaluation evaluation("hvp", function, x);
  require_shape("hvp", "x", x, vector);
  const Tensor value = evaluation.call().value();
  evaluation.differentiate();
  return {value, evaluation.times_jacobian(vector)};  // The Hessian is symmetric.
}

Tensor jacobian(const Function& function, const Tensor& x) {
  return Evaluation("jacobian", function, x).call().jacobian();
}

Tensor hessian(const Function& function, const Tensor& x) {
  Evaluation evaluation("hessian", function, x);
  evaluation.call().differentiate();
  return evaluation.jacobian();
}

}  // namespace tapewind
