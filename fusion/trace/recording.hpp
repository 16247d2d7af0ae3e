#pragma once

#include "core/support/pointer_index.hpp"
#include "core/values/sink.hpp"
#include "fusion/trace/trace.hpp"

namespace tapewind::detail {

// The instructions that wait on one thread: their trace, and this step's arguments for it.
class Recording {
 public:
  // An argument that was given as an Input::parameter.
  struct ParameterUse {
    std::uint32_t argument;
    Parameter address;
  };

  explicit Recording(Sink& owner) : owner_(owner) {}

  // If it throws, the instruction was not added.
  void add(const Action& action, Inputs inputs, Outputs outputs);
  // Whether to run what is here before adding more: because others may write to what it reads, or
  // to keep its memory bounded.
  bool must_run() { return wants_attention_ && is_urgent(); }
  // Completes the trace with who still holds what.
  void seal();
  // Lets go of every buffer. Those that were not filled by now never will be.
  void clear();

  bool empty() const { return size_.instructions == 0; }
  bool can_fault() const { return can_fault_; }
  Device device() const { return device_; }
  std::uint64_t number() const { return number_; }  // It changes when it is cleared.
  Extent extent() const { return size_; }
  const Trace& trace() const { return trace_; }  // Once it is sealed.
  Arguments arguments() const { return std::span(arguments_).first(size_.arguments); }
  // Null for a result that nobody holds.
  Buffer* buffer(Slot slot) const {
    return slot < 0 ? inputs_[input_index(slot)].get() : results_[static_cast<std::size_t>(slot)];
  }

  const SignatureTable& signatures() const { return signatures_; }
  // Ends the life of every trace and fragment that was made so far.
  void forget_signatures();

  std::uint64_t fingerprint = 0;                     // The sum of the signatures' hashes.
  PooledVector<ParameterUse>* parameters = nullptr;  // Where to list them, if anywhere.

 private:
  friend class TraceFragment;

  Slot slot_of(Buffer& buffer);
  Slot slot_of_input(Buffer& buffer);
  void await(Buffer& result, Slot slot);
  void make_room(Extent more);
  const Signature& look_up(const Action& action, Inputs inputs, Outputs outputs);
  void note_parameter(const Input& input, const std::uint64_t* argument);
  bool is_urgent();
  template <class Visit>
  void for_each_held_result(Visit visit) const;

  static std::uint64_t first_number();

  Sink& owner_;
  std::uint64_t number_ = first_number();
  // The lists are longer than `size_` says, by at least `room_`. Past it the instructions are still
  // those of the last recording.
  Extent size_;
  std::uint32_t room_ = 0;
  // The position of the instruction that the next is expected to repeat: in the last recording, or
  // in the last turn of a loop.
  std::uint32_t predicted_ = 0;
  Trace trace_;
  PooledVector<std::uint64_t> arguments_;
  PooledVector<Buffer*> results_;  // Past the end, all are null.
  PooledVector<Ref<Buffer>> inputs_;
  // Other threads may be reading the same weights, so their slots are not written into them.
  PointerIndex input_numbers_;
  SignatureTable signatures_;
  Device device_;
  std::size_t unchecked_bytes_ = 0;
  bool can_fault_ = false;
  bool reads_exposed_ = false;
  bool wants_attention_ = false;
};

}  // namespace tapewind::detail
