#include "fusion/trace/recording.hpp"

#include <algorithm>

#include "core/values/submit.hpp"

namespace tapewind::detail {
namespace {

// An instruction takes some 40 bytes to record and run.
constexpr std::size_t most_instructions = std::size_t{1} << 22;
constexpr std::size_t most_reads = 4 * most_instructions;
// Of inputs that only the waiting instructions keep alive.
constexpr std::size_t most_retained_bytes = std::size_t{256} << 20;

// The lists grow by this much at a time, which is still in the cache when it is filled.
constexpr std::uint32_t spare_room = 128;
// Of results that are looked at together.
constexpr std::uint32_t results_per_look = 16;

template <class T>
void extend_to(PooledVector<T>& list, std::size_t size) {
  if (list.size() < size) list.resize(size);
}

}  // namespace

std::uint64_t Recording::first_number() {
  static constinit std::atomic<std::uint64_t> count = 0;
  return (++count << 40U) + 1;
}

inline Slot Recording::slot_of(Buffer& buffer) {
  return buffer.waiting_in.load(std::memory_order_relaxed) == &owner_ ? buffer.slot
                                                                      : slot_of_input(buffer);
}

[[gnu::noinline]] Slot Recording::slot_of_input(Buffer& buffer) {
  if (buffer.is_exposed.load(std::memory_order_relaxed)) reads_exposed_ = wants_attention_ = true;
  std::uint32_t& number = input_numbers_[&buffer];
  if (number == PointerIndex::none) [[unlikely]] {
    require_filled(buffer);
    inputs_.push_back(Ref<Buffer>::share(&buffer));
    number = static_cast<std::uint32_t>(inputs_.size() - 1);
    unchecked_bytes_ += buffer.bytes();
    if (unchecked_bytes_ >= most_retained_bytes) wants_attention_ = true;
  }
  return input_slot(number);
}

inline void Recording::await(Buffer& result, Slot slot) {
  results_[static_cast<std::size_t>(slot)] = &result;
  result.slot = slot;
  result.waiting_in.store(&owner_, std::memory_order_relaxed);
}

[[gnu::noinline]] void Recording::make_room(Extent more) {
  const Extent end = size_ + more;
  extend_to(trace_.instructions, end.instructions + spare_room);
  extend_to(trace_.reads, end.reads + spare_room);
  extend_to(arguments_, end.arguments + spare_room);
  extend_to(results_, end.results + spare_room + results_per_look);
  owner_.awaited = results_.data();
  room_ = spare_room;
  if (end.instructions >= most_instructions || end.reads >= most_reads) wants_attention_ = true;
}

void Recording::add(const Action& action, Inputs inputs, Outputs outputs) {
  const auto operands = static_cast<std::uint32_t>(inputs.size() + outputs.size());
  if (room_ <= operands) [[unlikely]] {
    make_room({1, operands, operands, operands});
    room_ += operands;
  }
  room_ -= operands;

  Slot* read = &trace_.reads[size_.reads];
  std::uint64_t* argument = &arguments_[size_.arguments];
  const Signature* signature = trace_.instructions[predicted_];
  const bool may_repeat = signature != nullptr && signature->input_count == inputs.size() &&
                          signature->operands.size() == operands && action == *signature;
  const OperandType* expected = may_repeat ? signature->operands.data() : nullptr;
  const auto expect = [&](std::uint64_t key) {
    if (expected != nullptr && (expected++)->key != key) [[unlikely]] {
      expected = nullptr;
    }
  };
  for (const Input& input : inputs) {
    if (const Value* array = input.value()) [[likely]] {
      *read++ = slot_of(*array->buffer);
      if (!array->spans_buffer()) *argument++ = array->offset;
      expect(OperandType::key_of(*array));
      continue;
    }
    if (parameters != nullptr) note_parameter(input, argument);
    const Operand number = input.number();
    if (number.is_number()) *argument++ = number.word;
    expect(OperandType::key_of(number));
  }
  for (const Value* output : outputs) expect(output != nullptr ? OperandType::key_of(*output) : 0);
  if (expected == nullptr) [[unlikely]] {
    signature = &look_up(action, inputs, outputs);
  }

  // Nothing can fail from here on.
  auto result = static_cast<Slot>(size_.results);
  for (const Value* output : outputs) {
    if (output != nullptr) await(*output->buffer, result++);
  }
  trace_.instructions[size_.instructions] = signature;
  size_ += signature->extent;
  ++predicted_;
  device_ = signature->device;
  fingerprint += signature->hash;
  can_fault_ |= signature->can_fault;
}

[[gnu::noinline]] const Signature& Recording::look_up(const Action& action, Inputs inputs,
                                                      Outputs outputs) {
  const Signature& signature = signatures_.intern(action, inputs, outputs);
  predicted_ =
      std::min(std::exchange(signature.last_position, size_.instructions), size_.instructions);
  return signature;
}

[[gnu::noinline]] void Recording::note_parameter(const Input& input,
                                                 const std::uint64_t* argument) {
  if (input.parameter() == nullptr) return;
  parameters->push_back(
      {static_cast<std::uint32_t>(argument - arguments_.data()), input.parameter()});
}

[[gnu::noinline]] bool Recording::is_urgent() {
  wants_attention_ = false;
  if (reads_exposed_ || size_.instructions >= most_instructions || size_.reads >= most_reads)
    return true;
  if (unchecked_bytes_ < most_retained_bytes) return false;
  unchecked_bytes_ = 0;
  std::size_t retained = 0;
  for (const Ref<Buffer>& input : inputs_) retained += input->has_one_holder() ? input->bytes() : 0;
  // A result that is waiting has no memory yet, so an updated weight is no more than it was.
  std::size_t spared = 0;
  for_each_held_result([&](const Buffer& result) { spared += result.bytes(); });
  return retained >= most_retained_bytes + spared;
}

// Nearly all are null by the end of a step, and are passed over a group at a time.
template <class Visit>
void Recording::for_each_held_result(Visit visit) const {
  for (std::uint32_t first = 0; first < size_.results; first += results_per_look) {
    std::uintptr_t any = 0;
    for (const Buffer* result : std::span(results_).subspan(first, results_per_look)) {
      any |= std::bit_cast<std::uintptr_t>(result);
    }
    if (any == 0) continue;
    for (std::uint32_t slot = first; slot < std::min(first + results_per_look, size_.results);
         ++slot) {
      if (results_[slot] != nullptr) visit(*results_[slot]);
    }
  }
}

void Recording::seal() {
  room_ = 0;
  trace_.instructions.resize(size_.instructions);
  trace_.reads.resize(size_.reads);
  trace_.extent = size_;
  trace_.input_count = static_cast<std::uint32_t>(inputs_.size());
  for_each_held_result([&](Buffer& result) { trace_.live_results.push_back(result.slot); });
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    const Buffer& buffer = *inputs_[input];
    if (buffer.has_one_holder() && !buffer.is_exposed)
      trace_.dead_inputs.push_back(input_slot(input));
  }
}

void Recording::clear() {
  for_each_held_result([&](Buffer& result) {
    results_[static_cast<std::size_t>(result.slot)] = nullptr;
    if (!Sink::stop_waiting(result)) Buffer::destroy(&result);
  });
  size_ = {};
  ++number_;
  room_ = predicted_ = 0;
  trace_.live_results.clear();
  trace_.dead_inputs.clear();
  inputs_.clear();
  input_numbers_.clear();
  unchecked_bytes_ = 0;
  can_fault_ = reads_exposed_ = wants_attention_ = false;
}

void Recording::forget_signatures() {
  trace_.instructions.clear();
  signatures_ = {};
}

}  // namespace tapewind::detail
