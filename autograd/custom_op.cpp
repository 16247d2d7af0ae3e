#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "autograd/batch_axes.hpp"
#include "autograd/walk.hpp"
#include "ops/common/common.hpp"
#include "tapewind/autograd/custom.hpp"
#include "tapewind/factories.hpp"

namespace tapewind {

using namespace detail;

namespace {

// Entries and observers hold names as bare pointers, so each is kept for good.
const char* lasting_name(std::string_view name) {
  static std::mutex mutex;
  static auto* const names = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return names->emplace(name).first->c_str();
}

// Follows real numbers from a few source tensors through this thread's instructions, to see which
// of them a rule takes to the host, where the tape cannot follow.
class Provenance final : Observer {
 public:
  using Sources = std::set<std::size_t>;

  explicit Provenance(const std::vector<Tensor>& sources) {
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (has_edge(sources[i])) mark(*value_or_null(sources[i]), {i});
    }
  }

  Sources sources_of(const Value& value) const {
    const auto found = marks_.find(storage_of(value).get());
    return found != marks_.end() ? found->second.sources : Sources();
  }
  const Sources& escaped() const { return escaped_; }

 private:
  struct Mark {
    Ref<Buffer> buffer;  // Held, so that no other gets its address.
    Sources sources;
  };

  static const Ref<Buffer>& storage_of(const Value& value) {
    return is_batched(value) ? value.buffer->batched()->storage : value.buffer;
  }

  void mark(const Value& value, Sources sources) {
    if (sources.empty() || !is_floating(value.dtype)) return;
    Mark& mark = marks_[storage_of(value).get()];
    mark.buffer = storage_of(value);
    mark.sources.merge(sources);
  }

  void on_instruction(const Action& /*action*/, Inputs inputs, Outputs outputs) override {
    Sources sources;
    for (const Input& input : inputs) {
      if (input.value() != nullptr) sources.merge(sources_of(*input.value()));
    }
    for (const Value* output : outputs) {
      if (output != nullptr) mark(*output, sources);
    }
  }
  void on_read(const Value& value) override { escaped_.merge(sources_of(value)); }

  std::unordered_map<const Buffer*, Mark> marks_;
  Sources escaped_;
};

// The same gradient, which refuses to be differentiated with respect to what the tape lost.
Tensor guarded(const char* op, const Tensor& gradient, const std::vector<Tensor>& sources,
               const Provenance::Sources& lost) {
  if (lost.empty()) return gradient;
  std::vector<Use> uses{gradient};
  for (const std::size_t source : lost) uses.emplace_back(sources[source]);
  Tensor result = gradient.detach();
  record_all(op, {&result, 1}, uses, [op](Backward& step) {
    for (std::size_t input = 1; input < step.input_count(); ++input) {
      if (!step.needs(input)) continue;
      fail(
          "{}: this derivative needs that of the op's gradient rule, which has none, since it "
          "reads tensors on the host or leaves the tape; write the rule with ops",
          op);
    }
    step.give(0, step.grad());
  });
  return result;
}

class CustomEntry final : public Entry {
 public:
  using Point = MultiCustomOp::Point;

  CustomEntry(const char* op, std::size_t input_count, const Tensors& given,
              std::shared_ptr<const MultiCustomOp::Rule> rule)
      : Entry(op, input_count, given.size()), rule_(std::move(rule)) {
    for (std::size_t i = 0; i < given.size(); ++i) results[i].saved = value_or_null(given[i]);
  }

  void pull_back(Backward& step) const override {
    Point at;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      at.inputs.push_back(step.input(i));
      at.needs.push_back(step.needs(i));
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool is_real = is_floating(results[i].saved->dtype);
      at.results.push_back(is_real ? step.result(i) : make_tensor(results[i].saved));
      at.grads.push_back(step.grad(i).defined() ? unshared(step.grad(i)) : Tensor());
      if (is_real && !step.grad(i).defined()) at.grads[i] = zeros_like(at.results[i]);
    }
    const Tensors gradients = recording ? recorded_gradients(at) : unrecorded_gradients(at);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (at.needs[i] && gradients[i].defined()) step.give(i, gradients[i]);
    }
  }

 private:
  static Tensors tensors_of(const Point& at) {
    Tensors all = at.inputs;
    for (const Tensors* more : {&at.results, &at.grads})
      all.insert(all.end(), more->begin(), more->end());
    return all;
  }

  Tensors unrecorded_gradients(const Point& at) const {
    if (!is_batching()) return checked_gradients(at);
    const auto of_all = [&](const Tensors& all) {
      const auto grads = all.end() - std::ssize(at.grads);
      const auto given = grads - std::ssize(at.results);
      return checked_gradients(
          {{all.begin(), given}, {given, grads}, {grads, all.end()}, at.needs});
    };
    return call_for_members(of_all, tensors_of(at));
  }

  std::vector<Tensor> checked_gradients(const Point& at) const {
    std::vector<Tensor> gradients = (*rule_)(at);
    if (gradients.size() != inputs.size()) {
      fail("{}: the rule gave {} gradients for {} inputs", name, gradients.size(), inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!at.needs[i] || !gradients[i].defined()) continue;
      require_floating(name, "a gradient", value_of(name, gradients[i]));
      if (gradients[i].shape() == at.inputs[i].shape()) continue;
      fail("{}: the rule's gradient {} is {}, but that input is {}", name, i, gradients[i].shape(),
           at.inputs[i].shape());
    }
    return gradients;
  }

  std::vector<Tensor> recorded_gradients(const Point& at) const {
    const Tensors sources = tensors_of(at);
    const Provenance provenance(sources);
    std::vector<Tensor> gradients = checked_gradients(at);
    for (Tensor& gradient : gradients) {
      if (!gradient.defined()) continue;
      Provenance::Sources lost = provenance.escaped();
      if (!has_edge(gradient)) lost.merge(provenance.sources_of(value_of(name, gradient)));
      gradient = guarded(name, gradient, sources, lost);
    }
    return gradients;
  }

  std::shared_ptr<const MultiCustomOp::Rule> rule_;
};

MultiFunction with_one_result(FunctionOfMany forward) {
  if (!forward) return {};
  return [forward = std::move(forward)](const Tensors& inputs) { return Tensors{forward(inputs)}; };
}

MultiCustomOp::Rule with_one_result(CustomOp::Rule rule) {
  if (!rule) return {};
  return [rule = std::move(rule)](const MultiCustomOp::Point& at) {
    return rule({at.inputs, at.results[0], at.grads[0], at.needs});
  };
}

}  // namespace

MultiCustomOp::MultiCustomOp(std::string_view name, MultiFunction forward, Rule rule)
    : name_(lasting_name(name)),
      forward_(std::move(forward)),
      rule_(std::make_shared<const Rule>(std::move(rule))) {
  if (!forward_ || !*rule_) fail("{}: a custom op needs a forward function and a rule", name_);
}

Tensors MultiCustomOp::operator()(const Tensors& inputs) const {
  if (!rule_) fail("{}: this custom op was moved from", name_);
  Tensors plain;
  std::vector<Use> uses;
  for (const Tensor& input : inputs) {
    plain.push_back(input.defined() ? input.detach() : input);
    uses.push_back(kept(input));
  }
  Tensors results = [&] {
    const NoGrad no_grad;
    return call_for_members(forward_, plain);
  }();
  for (Tensor& result : results) result = make_tensor(variable_of(name_, result).value);
  Tensors reals;
  for (const Tensor& result : results)
    reals.push_back(is_floating(result.dtype()) ? result : Tensor());
  if (needs_entry(uses) && std::any_of(reals.begin(), reals.end(), std::mem_fn(&Tensor::defined))) {
    ++user_rule_count;
    connect(make_ref<CustomEntry>(name_, uses.size(), results, rule_), uses, reals, KeepResult::no);
  }
  announce(name_, results, uses);
  return results;
}

CustomOp::CustomOp(std::string_view name, FunctionOfMany forward, Rule rule)
    : op_(name, with_one_result(std::move(forward)), with_one_result(std::move(rule))) {}

Tensor CustomOp::operator()(const std::vector<Tensor>& inputs) const { return op_(inputs)[0]; }

}  // namespace tapewind
