#include "fusion/trace/fragment.hpp"

#include <algorithm>

namespace tapewind::detail {

class TraceFragment::Maker {
 public:
  Maker(TraceFragment& fragment, Extent begin, Sources sources)
      : made_(fragment),
        begin_(begin),
        earlier_begin_(static_cast<Slot>(sources.earlier_begin.results)),
        earlier_end_(static_cast<Slot>(sources.earlier_end.results)) {
    for (const Value* value : sources.values) {
      std::uint32_t& leader = leaders_[value->buffer.get()];
      if (leader == PointerIndex::none) leader = static_cast<std::uint32_t>(made_.sources_.size());
      made_.sources_.push_back({value->type, value->offset, leader, value->placement});
    }
    for (std::uint32_t i = 0; i < sources.parameters.size(); ++i) {
      parameter_numbers_[sources.parameters[i]] = i;
    }
    input_numbers_.resize(made_.sources_.size(), PointerIndex::none);
  }

  bool take_instructions() {
    const Extent end = recording_.extent();
    made_.extent_ = end - begin_;
    made_.arguments_.assign(recording_.arguments_.begin() + begin_.arguments,
                            recording_.arguments_.begin() + end.arguments);
    bool is_closed = true;
    for (Cursor at(recording_.trace_, begin_, end); at && is_closed; ++at) {
      made_.instructions_.push_back(&at.signature());
      made_.can_fault_ |= at.signature().can_fault;
      at.for_each_input([&](std::size_t /*position*/, const Cursor::Use& use) {
        if (!use.type.is_array()) return;
        if (is_earlier(use.slot)) {
          const Buffer* const buffer = recording_.buffer(use.slot);
          // Which of the two it was read as cannot be told.
          is_closed = is_closed && (buffer == nullptr || leaders_[buffer] == PointerIndex::none);
          made_.earlier_reads_.push_back({static_cast<std::uint32_t>(made_.reads_.size()),
                                          static_cast<std::uint32_t>(use.slot - earlier_begin_)});
          made_.reads_.push_back(0);
          return;
        }
        const std::optional<Slot> slot = own_slot(use.slot);
        is_closed = is_closed && slot;
        made_.reads_.push_back(slot.value_or(0));
        if (slot.value_or(0) >= 0) return;
        made_.input_reads_.push_back({static_cast<std::uint32_t>(made_.reads_.size() - 1),
                                      static_cast<std::uint32_t>(input_index(*slot))});
        if (!use.type.has_argument()) return;
        made_.offsets_.push_back(
            {use.argument - begin_.arguments, made_.inputs_[input_index(*slot)]});
      });
    }
    return is_closed;
  }

  bool take_parameters(std::span<const Recording::ParameterUse> uses, Sources sources) {
    PooledVector<std::uint8_t> is_used(sources.parameters.size());
    for (const auto [argument, address] : uses) {
      const std::uint32_t number = parameter_numbers_[address];
      if (number == PointerIndex::none) return false;
      made_.parameters_.push_back({argument - begin_.arguments, number});
      is_used[number] = 1;
    }
    for (std::uint32_t number = 0; number < is_used.size(); ++number) {
      if (is_used[number] == 0)
        made_.premises_.push_back({number, word_at(sources.parameters[number])});
    }
    return true;
  }

  bool take_result(const ValueRef& value) {
    Result& result = made_.results_.emplace_back();
    if (!value) return true;
    const Buffer& buffer = *value->buffer;
    const Slot own = buffer.slot - static_cast<Slot>(begin_.results);
    const bool is_own = buffer.waiting_in.load() == &recording_.owner_ && own >= 0;
    const std::uint32_t leader = leaders_[&buffer];
    result = {value->type, value->offset, is_own ? own : input_slot(leader), buffer.bytes()};
    return is_own || leader != PointerIndex::none;
  }

 private:
  bool is_earlier(Slot slot) const { return slot >= earlier_begin_ && slot < earlier_end_; }

  std::optional<Slot> own_slot(Slot slot) {
    if (slot >= static_cast<Slot>(begin_.results)) return slot - static_cast<Slot>(begin_.results);
    const Buffer* buffer = recording_.buffer(slot);
    const std::uint32_t leader = buffer != nullptr ? leaders_[buffer] : PointerIndex::none;
    if (leader == PointerIndex::none) return std::nullopt;
    std::uint32_t& number = input_numbers_[leader];
    if (number == PointerIndex::none) {
      number = static_cast<std::uint32_t>(made_.inputs_.size());
      made_.inputs_.push_back(leader);
    }
    return input_slot(number);
  }

  TraceFragment& made_;
  const Recording& recording_ = made_.recording_;
  Extent begin_;
  Slot earlier_begin_, earlier_end_;
  PointerIndex leaders_;
  PointerIndex parameter_numbers_;
  PooledVector<std::uint32_t> input_numbers_;  // By leader.
};

std::unique_ptr<Fragment> TraceFragment::capture(
    Recording& recording, Extent begin, Sources sources,
    std::span<const Recording::ParameterUse> parameters, std::span<const ValueRef> results) {
  auto fragment = std::make_unique<TraceFragment>(recording);
  Maker maker(*fragment, begin, sources);
  const auto take_result = [&](const ValueRef& result) { return maker.take_result(result); };
  const bool is_whole = maker.take_instructions() && maker.take_parameters(parameters, sources) &&
                        std::all_of(results.begin(), results.end(), take_result);
  return is_whole && fragment->extent_.instructions != 0 ? std::move(fragment) : nullptr;
}

// The views of one buffer may have moved, but only together, and by whole vectors if that matters.
bool TraceFragment::fits(std::span<const Value* const> values) const {
  if (!recording_.empty() && recording_.device() != instructions_.front()->device) return false;
  if (recording_.wants_attention_) return false;  // Which the next instruction will give it.
  const auto motion = [&](std::size_t i) { return values[i]->offset - sources_[i].offset; };
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Value& value = *values[i];
    const Source& source = sources_[i];
    if (*value.type != *source.type || value.placement != source.placement ||
        value.buffer->is_exposed.load(std::memory_order_relaxed) ||
        value.buffer.get() != values[source.leader]->buffer.get() ||
        motion(i) != motion(source.leader) ||
        (motion(i) % Schedule::vector_alignment != 0 && source.type->numel > 1)) {
      return false;
    }
  }
  return true;
}

bool TraceFragment::replay(Sources sources, std::span<ValueRef> results) const {
  const auto holds = [&](Premise premise) {
    return word_at(sources.parameters[premise.source]) == premise.word;
  };
  if (!std::all_of(premises_.begin(), premises_.end(), holds) || !fits(sources.values))
    return false;
  Recording& recording = recording_;
  const Extent begin = recording.extent();
  recording.make_room(extent_);
  PooledVector<Slot> slots(inputs_.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    slots[i] = recording.slot_of(*sources.values[inputs_[i]]->buffer);
  }
  make_results(sources.values, results);

  // Nothing can fail from here on.
  std::copy(instructions_.begin(), instructions_.end(),
            recording.trace_.instructions.begin() + begin.instructions);
  Slot* const reads = recording.trace_.reads.data() + begin.reads;
  const auto first_result = static_cast<Slot>(begin.results);
  std::transform(reads_.begin(), reads_.end(), reads,
                 [=](Slot slot) { return first_result + slot; });
  for (const auto [read, input] : input_reads_) reads[read] = slots[input];
  for (const auto [read, result] : earlier_reads_)
    reads[read] = static_cast<Slot>(sources.earlier_begin.results + result);
  std::uint64_t* const arguments = recording.arguments_.data() + begin.arguments;
  std::copy(arguments_.begin(), arguments_.end(), arguments);
  for (const auto [argument, source] : offsets_) {
    arguments[argument] += sources.values[source]->offset - sources_[source].offset;
  }
  for (const auto [argument, source] : parameters_) {
    arguments[argument] = word_at(sources.parameters[source]);
  }
  recording.size_ += extent_;
  recording.predicted_ = recording.size_.instructions;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Slot slot = results_[i].slot;
    if (results[i] && slot >= 0) recording.await(*results[i]->buffer, first_result + slot);
  }
  recording.device_ = instructions_.front()->device;
  recording.can_fault_ |= can_fault_;
  return true;
}

void TraceFragment::make_results(std::span<const Value* const> values,
                                 std::span<ValueRef> results) const {
  PointerIndex first_in_slot;
  for (std::uint32_t i = 0; i < results.size(); ++i) {
    const auto& [type, offset, slot, buffer_bytes] = results_[i];
    if (!type) continue;
    if (slot < 0) {
      const Value& source = *values[input_index(slot)];
      const std::size_t motion = source.offset - sources_[input_index(slot)].offset;
      results[i] = make_ref<const Value>(source.buffer, offset + motion, *type);
      continue;
    }
    std::uint32_t& first = first_in_slot[static_cast<std::uint64_t>(slot) + 1];
    results[i] = make_ref<const Value>(first == PointerIndex::none
                                           ? make_ref<Buffer>(type->backend, buffer_bytes)
                                           : results[first]->buffer,
                                       offset, *type);
    first = std::min(first, i);
  }
}

std::size_t TraceFragment::bytes() const {
  return std::span(instructions_).size_bytes() + std::span(reads_).size_bytes() +
         std::span(arguments_).size_bytes() + std::span(sources_).size_bytes();
}

}  // namespace tapewind::detail
