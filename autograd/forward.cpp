#include "autograd/forward.hpp"

#include <atomic>

#include "autograd/visit.hpp"
#include "autograd/walk.hpp"
#include "ops/common/precision.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind::detail {
namespace {

// Stands for the gradient of a result, whose value does not matter.
Tensor placeholder_for(const Value& result) {
  ValueRef zeros =
      view_of(*filled({}, 0, result.dtype, result.device), {result.shape(), Strides{}});
  BatchAxes closed = batch_axes(result);
  std::erase_if(closed, is_open);
  return announced("jvp", source_of(with_batch_axes(*zeros, closed)));
}

Tensor converted_to(const Tensor& x, const ArrayType& type) {
  const Tensor moved = x.device() == type.device ? x : x.to(type.device);
  return moved.dtype() == type.dtype ? moved : moved.to(type.dtype);
}

Tensor expanded_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : expand(x, shape);
}

}  // namespace

// A rule is linear in its results' gradients. So a walk back through what it does to placeholders,
// from the tangents of its inputs, gives the tangents of its results.
class ForwardPass::Transposition final : Backward {
 public:
  Transposition(ForwardPass& pass, Entry& entry, bool is_recorded)
      : pass_(pass), wanted_(entry.inputs.size(), nowhere), tangents_(entry.results.size()) {
    entry_ = &entry;
    destinations_ = wanted_.data();
    attaches_ = is_recorded;
  }

  Tensors tangents_of(std::span<const Tensor> results) && {
    const Autocast suspended(DType::float32);
    entry_->is_elementwise() ? apply_elementwise() : transpose(results);
    for (std::size_t i = 0; i < tangents_.size(); ++i) {
      if (tangents_[i].defined())
        tangents_[i] = converted_to(tangents_[i], *entry_->results[i].type);
    }
    return std::move(tangents_);
  }

 private:
  Tensor tangent(std::size_t input) const { return pass_.tangent_of(entry_->inputs[input].edge); }

  void apply_elementwise() {
    const RecordingScope scope(attaches_);
    const ArrayType& type = *entry_->results[0].type;
    for (std::size_t input = 0; input < input_count(); ++input) {
      if (!tangent(input).defined()) continue;
      const Tensor spread = expanded_to(converted_to(tangent(input), type), type.shape);
      gradients_ = {&spread, 1};
      wanted_[input] = 0;
      entry_->pull_back(*this);
      wanted_[input] = nowhere;
    }
  }

  void transpose(std::span<const Tensor> results) {
    for (std::size_t input = 0; input < input_count(); ++input) {
      if (tangent(input).defined()) wanted_[input] = 0;
    }
    Tensors placeholders;
    Tensors targets;
    for (const Tensor& result : results) {
      const bool is_real = result.defined() && is_floating(result.dtype());
      placeholders.push_back(
          is_real ? targets.emplace_back(placeholder_for(value_of("jvp", result))) : Tensor());
    }
    gradients_ = placeholders;
    entry_->pull_back(*this);
    if (roots_.empty()) return;
    const Tensors found = walk_to(targets, roots_, {.create_graph = attaches_});
    for (std::size_t i = 0, next = 0; i < results.size(); ++i) {
      if (placeholders[i].defined()) tangents_[i] = found[next++];
    }
  }

  void give(std::size_t input, Tensor gradient) override {
    if (entry_->is_elementwise()) {
      tangents_[0] = tangents_[0].defined() ? tangents_[0] + gradient : std::move(gradient);
    } else if (needs(input)) {
      add_root(gradient, tangent(input));
    }
  }

  void give_window(std::size_t input, Tensor part, const MovingWindow& moving) override {
    const auto [axis, start, step] = moving.now();
    const int64_t count = part.shape()[axis];
    if (count == 0) return;
    add_root(part, slice(tangent(input), static_cast<int64_t>(axis), start,
                         start + (count - 1) * step + 1, step));
  }

  // A definition in simpler ops needs no transposing.
  void give_by(const Composition& composition) override {
    const TangentScope resumed(&pass_);
    const bool attached = std::exchange(attaches_, true);
    Tensors inputs;
    for (std::size_t i = 0; i < input_count(); ++i) inputs.push_back(input(i));
    attaches_ = attached;
    const Tensors results = composition(inputs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (has_edge(results[i]))
        tangents_[i] = pass_.tangent_of(variable_of("jvp", results[i]).edge);
    }
  }

  void add_root(const Tensor& gradient, const Tensor& tangent) {
    if (has_edge(gradient)) roots_.push_back({gradient, expanded_to(tangent, gradient.shape())});
  }

  ForwardPass& pass_;
  PooledVector<std::uint32_t> wanted_;
  PooledVector<Root> roots_;
  Tensors tangents_;
};

ForwardPass::ForwardPass(const Tensor& x, const Tensor& tangent, Options options)
    : options_(options), outer_(static_cast<ForwardPass*>(tangent_source)) {
  static constinit std::atomic<std::uint64_t> count = 0;
  id_ = ++count;
  Entry& entry = *variable_of("jvp", x).edge.entry;
  const Tensor first = [&] {
    const RecordingScope scope(options.is_differentiable);
    return tangent.to(x.device()).to(x.dtype());
  }();
  note(entry, {&first, 1},
       options.is_differentiable && (has_edge(first) || is_needed(entry.inputs[0].edge)));
  if (outer_ != nullptr) outer_->has_inner_ = true;
  tangent_source = this;
}

ForwardPass::~ForwardPass() {
  tangent_source = outer_;
  if (outer_ != nullptr) outer_->has_inner_ = false;
  for (const Ref<Entry>& entry : needed_) {
    std::erase_if(entry->notes->tangents,
                  [&](const Notes::Tangent& each) { return each.pass == id_; });
  }
}

const Notes::Tangent* ForwardPass::find(const Edge& edge) const {
  if (!edge || !edge.entry->notes) return nullptr;
  for (const Notes::Tangent& each : edge.entry->notes->tangents) {
    if (each.pass == id_ && each.result == edge.result) return &each;
  }
  return nullptr;
}

Tensor ForwardPass::tangent_of(const Edge& edge) const {
  const Notes::Tangent* found = find(edge);
  return found != nullptr ? found->tensor : Tensor();
}

bool ForwardPass::is_needed(const Edge& edge) const {
  if (const Notes::Tangent* found = find(edge)) return found->is_needed;
  return edge && (!edge.entry->is_leaf() || collecting_leaf(*edge.entry) != nullptr);
}

void ForwardPass::note(Entry& entry, std::span<const Tensor> tangents, bool is_needed) {
  if (is_needed) needed_.push_back(Ref<Entry>::share(&entry));
  for (std::uint32_t result = 0; result < tangents.size(); ++result) {
    entry.annotate().tangents.push_back({id_, result, is_needed, tangents[result]});
  }
}

void ForwardPass::push_forward(Entry& entry, std::span<const Tensor> results) {
  // Outer passes differentiate what this one does, so they come first and stay on.
  const TangentScope paused(outer_);
  if (outer_ != nullptr) outer_->push_forward(entry, results);
  const auto any_input = [&](auto test) {
    return !entry.inputs.all_of([&](const Entry::Argument& input) { return !test(input.edge); });
  };
  if (!any_input([&](const Edge& edge) { return find(edge) != nullptr; })) return;
  const bool needed =
      options_.is_differentiable && any_input([&](const Edge& edge) { return is_needed(edge); });
  const bool moves = any_input([&](const Edge& edge) { return tangent_of(edge).defined(); });
  note(entry,
       moves ? Transposition(*this, entry, needed).tangents_of(results) : Tensors(results.size()),
       needed);
  if (needed || !may_cut(entry)) return;
  entry.release_saved();
  for (Entry::Argument& input : entry.inputs) input.edge = {};
  entry.notes->cut_by = id_;
}

// A short tape is left, which spares a small function that takes gradients itself a second run.
bool ForwardPass::may_cut(const Entry& entry) {
  constexpr std::size_t most_uncut_bytes = 32 << 10;
  for (const Entry::Result& result : entry.results)
    uncut_bytes_ += result.type ? std::max<std::size_t>(result.type->bytes, 64) : 0;
  return uncut_bytes_ > most_uncut_bytes && !options_.keeps_tape && !has_inner_;
}

void ForwardPass::require_uncut(const Notes& notes) {
  for (auto* pass = static_cast<ForwardPass*>(tangent_source); pass != nullptr;
       pass = pass->outer_) {
    if (pass->id_ != notes.cut_by) continue;
    pass->needs_tape_ = true;
    throw NeedsTape();
  }
}

}  // namespace tapewind::detail
