#include "autograd/tape_pattern.hpp"

#include <algorithm>

#include "core/support/pointer_index.hpp"

namespace tapewind::detail {

std::optional<TapePattern> TapePattern::of(std::span<const Visit> visits,
                                           std::span<const std::uint32_t> sources, bool to_leaves) {
  TapePattern pattern;
  pattern.to_leaves_ = to_leaves;
  const std::uint64_t now = visits.front().entry->position();
  for (const Visit& visit : visits) {
    const Entry& entry = *visit.entry;
    const std::uint64_t age = entry.is_leaf() ? 0 : now - entry.position();
    if (entry.notes != nullptr || age > UINT32_MAX || entry.results.size() > UINT16_MAX ||
        (!entry.is_leaf() && !entry.append_key(pattern.keys_))) {
      return std::nullopt;
    }
    const auto number = static_cast<std::uint32_t>(pattern.nodes_.size());
    if (entry.is_leaf()) pattern.leaves_.push_back(number);
    if (visit.leads_to_target && entry.parameter() != nullptr)
      pattern.parameterised_.push_back(number);
    pattern.nodes_.push_back(
        {static_cast<std::uint32_t>(age), static_cast<std::uint32_t>(entry.inputs.size()),
         static_cast<std::uint16_t>(entry.results.size()), entry.is_leaf(), visit.is_target});
    const std::size_t saved_before = pattern.saved_count_;
    const auto note_saved = [&](const ValueRef& saved) {
      if (!saved || !visit.leads_to_target) return saved ? Saved::unread : Saved::nothing;
      ++pattern.saved_count_;
      return Saved::read;
    };
    const std::uint32_t* source = sources.data() + visit.first_source;
    for (const auto& [edge, saved] : entry.inputs) {
      pattern.inputs_.push_back(
          {*source++, static_cast<std::uint16_t>(edge.result), note_saved(saved)});
    }
    for (const auto& [type, saved] : entry.results)
      pattern.results_.push_back({type, note_saved(saved)});
    if (pattern.saved_count_ != saved_before) pattern.savers_.push_back(number);
  }
  return pattern;
}

[[gnu::flatten]] bool TapePattern::match(Entry& root, std::uint64_t earliest,
                                         TapeMatch& found) const {
  found.entries.resize(nodes_.size());
  found.values.resize(saved_count_);
  Entry** const entries = found.entries.data();
  const Value** value = found.values.data();
  const Input* input = inputs_.data();
  const Result* result = results_.data();
  const std::uint64_t* key = keys_.data();
  const std::uint64_t now = root.position();
  std::uint32_t known = 0;
  entries[known++] = &root;

  const auto take_saved = [&](const ValueRef& saved, Saved expected) {
    if (!saved) return expected == Saved::nothing;
    if (expected == Saved::read) *value++ = saved.get();
    return expected != Saved::nothing;
  };
  const auto take_input = [&](const Entry::Argument& argument) {
    const Input& expected = *input++;
    Entry* const source = argument.edge.entry.get();
    if (!take_saved(argument.saved, expected.saved)) return false;
    if (expected.source == Visit::none) return source == nullptr || source->position() < earliest;
    if (source == nullptr || argument.edge.result != expected.result) return false;
    if (expected.source != known) return entries[expected.source] == source;
    __builtin_prefetch(source);
    entries[known++] = source;
    return true;
  };
  const auto take_result = [&](const Entry::Result& own) {
    const Result& expected = *result++;
    const bool is_alike = own.type.get() == expected.type.get() ||
                          (own.type && expected.type && *own.type == *expected.type);
    return is_alike && take_saved(own.saved, expected.saved);
  };

  Entry* const* next = entries;
  for (const Node& node : nodes_) {
    Entry& entry = **next++;
    const bool is_alike =
        node.is_leaf
            ? entry.is_leaf() &&
                  (!to_leaves_ || (collecting_leaf(entry) != nullptr) == node.is_target)
            : entry.position() == now - node.age && (key = entry.match_key(key)) != nullptr;
    if (!is_alike || entry.notes != nullptr || entry.inputs.size() != node.input_count ||
        entry.results.size() != node.result_count || !entry.inputs.all_of(take_input) ||
        !entry.results.all_of(take_result)) {
      return false;
    }
  }
  found.parameters.resize(parameterised_.size());
  std::transform(parameterised_.begin(), parameterised_.end(), found.parameters.begin(),
                 [&](std::uint32_t visit) { return entries[visit]->parameter(); });
  return has_distinct_leaves(found);
}

[[gnu::noinline]] bool TapePattern::has_distinct_leaves(const TapeMatch& found) const {
  PointerIndex visits;
  return std::all_of(leaves_.begin(), leaves_.end(), [&](std::uint32_t visit) {
    return std::exchange(visits[found.entries[visit]], visit) == PointerIndex::none;
  });
}

[[gnu::flatten]] void TapePattern::release_saved(const TapeMatch& found) const {
  for (const std::uint32_t visit : savers_) found.entries[visit]->release_saved();
}

std::size_t TapePattern::bytes() const {
  return std::span(nodes_).size_bytes() + std::span(inputs_).size_bytes() +
         std::span(results_).size_bytes() + std::span(keys_).size_bytes();
}

}  // namespace tapewind::detail
