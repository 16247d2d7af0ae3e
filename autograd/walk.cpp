#include "autograd/walk.hpp"

#include <algorithm>

#include "autograd/batch_axes.hpp"
#include "autograd/forward.hpp"
#include "autograd/lineage.hpp"
#include "autograd/pending.hpp"
#include "autograd/relay.hpp"
#include "autograd/replay.hpp"
#include "core/support/fail.hpp"
#include "core/support/pointer_index.hpp"
#include "ops/common/update.hpp"
#include "ops/reductions/reduction.hpp"
#include "tapewind/fused.hpp"
#include "tapewind/precision.hpp"

namespace tapewind::detail {
namespace {

constexpr std::uint32_t none = PointerIndex::none;

using Gradients = PooledVector<Replayer::Gradient>;

const Edge& edge_of(const Tensor& tensor) { return variable_of("backward", tensor).edge; }

class Walk final : public Backward, PacedWalk {
 public:
  // Entries before position `earliest` are of no interest, nor is what lies behind the boundary.
  Walk(std::span<const Root> roots, std::uint64_t earliest, BackwardOptions options,
       std::span<const Tensor> boundary = {})
      : roots_(roots),
        retains_(options.retain_graph || options.create_graph),
        scope_(options.create_graph) {
    visits_.reserve(usual_.visits);
    turns_.reserve(usual_.visits);
    sources_.reserve(2 * usual_.visits);
    numbers_.reserve(usual_.shared);
    for (const Tensor& end : boundary) {
      const std::uint32_t number = find_or_add_visit(*edge_of(end).entry);
      visits_[number].is_boundary = true;
    }
    collect(earliest);
  }

  Gradients to_leaves(Replayer& replayer) {
    for (Visit& visit : visits_) visit.is_target = collecting_leaf(*visit.entry) != nullptr;
    start(replayer);
    if (GradientRelay* relay = gradient_relay.load(std::memory_order_acquire)) {
      relay->intercept(*this);
    }
    finish();
    Gradients gradients;
    for (const Visit& visit : visits_) {
      if (visit.is_target) gradients.push_back({visit.entry, std::move(total(visit, 0))});
    }
    end(replayer, gradients);
    return gradients;
  }

  Gradients to(std::span<const Tensor> targets, Unreached unreached, Replayer& replayer) {
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (Visit* visit = visit_at(edge_of(targets[i]))) {
        visit->is_target = true;
      } else if (unreached == Unreached::refuse && !descends_from(roots_, targets[i])) {
        fail("grad: the result does not depend on input {}", i);
      }
    }
    start(replayer);
    finish();
    Gradients gradients;
    gradients.reserve(targets.size());
    for (const Tensor& target : targets) {
      const Edge& edge = edge_of(target);
      const Visit* visit = visit_at(edge);
      gradients.push_back(
          {edge.entry.get(), visit != nullptr ? total(*visit, edge.result) : Tensor()});
    }
    end(replayer, gradients);
    return gradients;
  }

  void give(std::size_t input, Tensor gradient) override {
    Observer::tell(&Observer::on_gradient, *entry_, input, gradient);
    if (batched_ != nullptr) [[unlikely]] {
      gradient = batched_->gradient_for(*entry_->inputs[input].edge.entry, std::move(gradient));
    }
    deliver(destinations_[input], entry_->inputs[input].edge.result, std::move(gradient));
  }

  void give_window(std::size_t input, Tensor part, const MovingWindow& window) override {
    Observer::tell(&Observer::on_gradient, *entry_, input, part);
    const Visit& source = visits_[destinations_[input]];
    if (batched_ != nullptr) part = batched_->gradient_for(*source.entry, std::move(part));
    const std::uint32_t result = entry_->inputs[input].edge.result;
    const ArrayType& whole = *source.entry->results[result].type;
    if (const Value& given = value_of("backward", part);
        given.dtype != whole.dtype || given.device != whole.device) {
      const TypeRef type = type_of(given.shape(), whole.dtype, whole.device);
      part = conformed(std::move(part), *type);
    }
    pending_[source.first_pending + result].add(std::move(part), window);
  }

  void give_by(const Composition& composition) override {
    std::vector<Tensor> targets;
    std::vector<Root> roots;
    {
      const RecordingScope scope(true);
      std::vector<Tensor> inputs;
      for (std::size_t i = 0; i < input_count(); ++i) {
        inputs.push_back(needs(i) ? targets.emplace_back(alias(input(i))) : input(i));
      }
      const std::vector<Tensor> results = composition(inputs);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (grad(i).defined() && has_edge(results[i])) roots.push_back({results[i], grad(i)});
      }
    }
    const std::vector<Tensor> gradients = walk_to(targets, roots, {.create_graph = recording});
    for (std::size_t i = 0, next = 0; i < input_count(); ++i) {
      if (needs(i) && gradients[next++].defined()) give(i, gradients[next - 1]);
    }
  }

  void fuse_rest() override {
    static constinit char site = 0;
    if (current_sink == nullptr && !fused_) fused_.emplace(&site);
  }

 private:
  // A leaf, and how many turns it takes to complete its gradient.
  struct Completion {
    auto operator<=>(const Completion&) const = default;  // NOLINT(modernize-use-nullptr)

    std::uint32_t turns = 0;
    std::uint32_t visit = 0;
  };

  PooledVector<Leaf*> leaves() override {
    completions_.resize(visits_.size());
    for (std::uint32_t visit = 0; visit < visits_.size(); ++visit) completions_[visit] = {0, visit};
    for (std::uint32_t turn = 0; turn < turns_.size(); ++turn) {
      const Visit& visit = visits_[turns_[turn].visit];
      for (std::size_t input = 0; input < visit.entry->inputs.size(); ++input) {
        const std::uint32_t source = sources_[visit.first_source + input];
        if (source != none) completions_[source].turns = turn + 1;
      }
    }
    std::erase_if(completions_, [&](Completion each) { return !visits_[each.visit].is_target; });
    std::sort(completions_.begin(), completions_.end());
    PooledVector<Leaf*> found;
    for (const Completion& each : completions_) {
      found.push_back(static_cast<Leaf*>(visits_[each.visit].entry));
    }
    return found;
  }

  Tensor take_gradient(std::size_t position) override {
    run_until(completions_[position].turns);
    const Visit& visit = visits_[completions_[position].visit];
    if (visit.entry->hooks() != nullptr) run_hooks(visit);
    return std::move(total(visit, 0));
  }

  void run_to_end() override { run_until(turns_.size()); }

  std::uint32_t add_visit(Entry& entry) {
    const auto number = static_cast<std::uint32_t>(visits_.size());
    visits_.push_back({&entry, pending_count_});
    pending_count_ += static_cast<std::uint32_t>(entry.results.size());
    if (!entry.is_leaf()) turns_.push_back({entry.position(), number});
    return number;
  }

  std::uint32_t find_or_add_visit(Entry& entry) {
    std::uint32_t& number = numbers_[&entry];
    if (number == none) number = add_visit(entry);
    return number;
  }

  Visit* visit_at(const Edge& edge) {
    const std::uint32_t number = numbers_[edge.entry.get()];
    return number != none ? &visits_[number] : nullptr;
  }

  void collect(std::uint64_t earliest) {
    for (const Root& root : roots_) find_or_add_visit(*edge_of(root.output).entry);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
    for (std::size_t next = 0; next < visits_.size(); ++next) {
      if (const Notes* notes = visits_[next].entry->notes.get()) ForwardPass::require_uncut(*notes);
      visits_[next].first_source = static_cast<std::uint32_t>(sources_.size());
      for (const Entry::Argument& input : visits_[next].entry->inputs) {
        Entry* source = input.edge.entry.get();
        if (source == nullptr || source->position() < earliest || visits_[next].is_boundary) {
          sources_.push_back(none);
        } else {
          // An entry that only this edge holds is met once, and is nobody's target.
          sources_.push_back(source->has_one_holder() ? add_visit(*source)
                                                      : find_or_add_visit(*source));
        }
      }
    }
    constexpr std::size_t most = 1U << 16U;
    usual_ = {std::min(visits_.size() + visits_.size() / 4, most), std::min(numbers_.size(), most)};
    pending_.resize(pending_count_);
    put_latest_first();
  }

  // One thread's entries are nearly always close together, and can then be dealt into their places.
  void put_latest_first() {
    const auto later_first = [](const Turn& a, const Turn& b) {
      return a.position != b.position ? a.position > b.position : a.visit < b.visit;
    };
    if (std::is_sorted(turns_.begin(), turns_.end(), later_first)) return;
    const auto [latest, oldest] = std::minmax_element(turns_.begin(), turns_.end(), later_first);
    const std::uint64_t now = latest->position;
    if (now - oldest->position < 8 * turns_.size()) {
      PooledVector<std::uint32_t> by_age(now - oldest->position + 1, none);
      const auto takes_its_place = [&](const Turn& turn) {
        return std::exchange(by_age[now - turn.position], turn.visit) == none;
      };
      if (std::all_of(turns_.begin(), turns_.end(), takes_its_place)) {
        turns_.clear();
        for (std::size_t age = 0; age < by_age.size(); ++age) {
          if (by_age[age] != none) turns_.push_back({now - age, by_age[age]});
        }
        return;
      }
    }
    std::sort(turns_.begin(), turns_.end(), later_first);
  }

  // Finds the rules that must run, and refuses before any has if one of them cannot.
  void choose_rules() {
    wanted_sources_ = sources_;
    for (auto turn = turns_.rbegin(); turn != turns_.rend(); ++turn) {
      Visit& visit = visits_[turn->visit];
      visit.turn = static_cast<std::uint32_t>(turns_.rend() - turn - 1);
      for (std::size_t input = visit.first_source, end = input + visit.entry->inputs.size();
           input < end; ++input) {
        const std::uint32_t source = sources_[input];
        if (source != none && visits_[source].is_wanted()) {
          visit.leads_to_target = true;
        } else {
          wanted_sources_[input] = nowhere;
        }
      }
      if (visit.leads_to_target && visit.entry->is_spent()) {
        fail(
            "backward: an earlier backward pass has freed what {} saved; give that pass "
            "{{.retain_graph = true}}, or detach() what is carried over from step to step",
            visit.entry->name);
      }
    }
  }

  void start(Replayer& replayer) {
    choose_rules();
    replayer.begin(visits_, sources_);
    if (turns_.size() >= 2 * StretchReplayer::length && replayer.looks_for_stretches()) {
      stretches_.emplace(*current_sink,
                         StretchReplayer::Tape{visits_, wanted_sources_, pending_, retains_});
    }
    for (const Root& root : roots_) {
      const Edge& edge = edge_of(root.output);
      deliver(numbers_[edge.entry.get()], edge.result,
              recording ? Tensor(root.upstream) : root.upstream.detach());
    }
  }

  void run_until(std::size_t turn_count) {
    constexpr std::size_t length = StretchReplayer::length;
    while (stretches_ && turns_taken_ + length <= turn_count) {
      if (stretches_->replay(std::span(turns_).subspan(turns_taken_, length))) {
        turns_taken_ += length;
        continue;
      }
      run_rules_until(turns_taken_ + length);
      stretches_->keep();
    }
    run_rules_until(turn_count);
  }

  void run_rules_until(std::size_t turn_count) {
    while (turns_taken_ < turn_count) {
      Visit& visit = visits_[turns_[turns_taken_++].visit];
      if (visit.entry->notes != nullptr) [[unlikely]] {
        take_noted_turn(visit);
      } else if (visit.leads_to_target) {
        run_rule(visit);
      }
    }
  }

  [[gnu::noinline]] void take_noted_turn(Visit& visit) {
    const Notes& notes = *visit.entry->notes;
    std::optional<BatchedRule> batched;
    if (notes.batch_axes) batched_ = &batched.emplace(notes);
    if (notes.hooks != nullptr) run_hooks(visit);
    if (visit.leads_to_target) run_rule(visit);
    batched_ = nullptr;
  }

  void finish() {
    run_to_end();
    for (const Visit& visit : visits_) {
      if (visit.is_target && visit.entry->is_leaf() && visit.entry->hooks() != nullptr)
        run_hooks(visit);
    }
  }

  void end(Replayer& replayer, const Gradients& gradients) {
    replayer.end(gradients);
    if (fused_) fused_->close();
  }

  void run_hooks(const Visit& visit) {
    if (visit.is_boundary) return;
    for (std::uint32_t result = 0; result < visit.entry->results.size(); ++result) {
      Tensor& gradient = total(visit, result);
      if (!gradient.defined()) continue;
      gradient = visit.entry->hooks()->apply(result, gradient);
      if (!recording) gradient = gradient.detach();
    }
  }

  void run_rule(Visit& visit) {
    destinations_ = wanted_sources_.data() + visit.first_source;
    entry_ = visit.entry;
    const ObservedPhase phase({entry_});
    if (entry_->results.size() == 1) {
      const Tensor gradient = take_total(visit, 0);
      gradients_ = {&gradient, 1};
      if (gradient.defined()) entry_->pull_back(*this);
    } else {
      PooledVector<Tensor> gradients(entry_->results.size());
      for (std::uint32_t result = 0; result < gradients.size(); ++result)
        gradients[result] = take_total(visit, result);
      gradients_ = gradients;
      if (std::any_of(gradients.begin(), gradients.end(), std::mem_fn(&Tensor::defined)))
        entry_->pull_back(*this);
    }
    if (!retains_) entry_->release_saved();
  }

  Tensor take_total(const Visit& visit, std::uint32_t result) {
    Tensor& gradient = total(visit, result);
    if (visit.is_target) return gradient;
    return std::move(gradient);
  }

  void deliver(std::uint32_t number, std::uint32_t result, Tensor&& gradient) {
    const Visit& visit = visits_[number];
    const ArrayType& type = *visit.entry->results[result].type;
    if (&value_of("backward", gradient).type->dense() != &type)
      gradient = conformed(std::move(gradient), type);
    pending_[visit.first_pending + result].add(std::move(gradient));
  }

  Tensor& total(const Visit& visit, std::uint32_t result) {
    return pending_[visit.first_pending + result].total(visit.entry->results[result].type);
  }

  // Walks tend to be as long as the one before, and growing the lists costs a tenth of one.
  struct Lengths {
    std::size_t visits, shared;
  };
  static inline constinit thread_local Lengths usual_{};

  std::span<const Root> roots_;
  bool retains_;
  RecordingScope scope_;
  Autocast suspended_{DType::float32};  // Each gradient has the type that its forward pass chose.
  PointerIndex numbers_;
  PooledVector<Visit> visits_;
  PooledVector<Turn> turns_;
  PooledVector<std::uint32_t> sources_;
  PooledVector<std::uint32_t> wanted_sources_;
  PooledVector<PendingGradient> pending_;
  PooledVector<Completion> completions_;
  std::optional<StretchReplayer> stretches_;
  std::optional<FusedScope> fused_;
  BatchedRule* batched_ = nullptr;  // Of the rule that is running.
  std::uint32_t pending_count_ = 0;
  std::size_t turns_taken_ = 0;
};

std::vector<Tensor> tensors_of(Gradients&& gradients) {
  std::vector<Tensor> tensors;
  tensors.reserve(gradients.size());
  for (auto& [entry, tensor] : gradients) {
    tensors.push_back(tensor.defined() ? unshared(std::move(tensor)) : Tensor());
  }
  return tensors;
}

}  // namespace

Tensor conformed(Tensor gradient, const ArrayType& type) {
  if (value_of("backward", gradient).shape() != type.shape) gradient = sum_to(gradient, type);
  if (value_of("backward", gradient).dtype != type.dtype) gradient = gradient.to(type.dtype);
  if (value_of("backward", gradient).device != type.device) gradient = gradient.to(type.device);
  return gradient;
}

void add_gradient(Leaf& leaf, Tensor gradient) {
  leaf.with_gradient([&](Tensor& own) {
    Observer::tell(&Observer::on_accumulate, &leaf, own);
    // `own` is not handed over, so that it survives an error in the addition.
    own = unshared(own.defined() ? accumulated(std::move(gradient), own) : std::move(gradient));
  });
}

void walk_to_leaves(std::span<const Root> roots, BackwardOptions options) {
  const RecordingScope scope(options.create_graph);
  Replayer replayer(roots, {}, 0, options);
  std::optional<Gradients> gradients = replayer.replay();
  if (!gradients) gradients = Walk(roots, 0, options).to_leaves(replayer);
  for (auto& [entry, gradient] : *gradients) {
    Leaf* leaf = collecting_leaf(*entry);
    if (leaf == nullptr || !gradient.defined()) continue;
    add_gradient(*leaf, recording ? with_lineage(gradient, roots) : std::move(gradient));
  }
}

std::vector<Tensor> walk_to(std::span<const Tensor> targets, std::span<const Root> roots,
                            BackwardOptions options, Unreached unreached) {
  std::uint64_t earliest = UINT64_MAX;
  for (const Tensor& target : targets) {
    earliest = std::min(earliest, edge_of(target).entry->position());
  }
  if (targets.empty()) return {};
  Replayer replayer(roots, targets, earliest, options);
  std::optional<Gradients> gradients = replayer.replay();
  if (!gradients) gradients = Walk(roots, earliest, options).to(targets, unreached, replayer);
  return tensors_of(*std::move(gradients));
}

std::vector<Tensor> walk_inside(std::span<const Tensor> boundary, std::span<const Tensor> targets,
                                std::span<const Root> roots, BackwardOptions options) {
  Replayer within_a_rule(roots, targets, 0, options);
  return tensors_of(Walk(roots, 0, options, boundary).to(targets, Unreached::allow, within_a_rule));
}

Tensor source_of(ValueRef value) {
  Tensor source = make_tensor(std::move(value));
  const auto nothing = [](Backward& /*step*/) {};
  connect(make_ref<RuleEntry<decltype(nothing)>>("source", 0, 1, nothing), {}, {&source, 1},
          KeepResult::no);
  return source;
}

Tensor alias(const Tensor& x) {
  return record("alias", variable_of("alias", x).value, {x},
                [](Backward& step) { return step.grad(); });
}

}  // namespace tapewind::detail
