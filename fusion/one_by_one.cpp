// Running a recording without a plan.
#include <exception>

#include "core/small_array.hpp"
#include "core/term.hpp"
#include "fusion/recording.hpp"

namespace tapewind::detail {
namespace {

// Steps through a recording's instructions. Operands are numbered within the current one.
class Cursor {
 public:
  explicit Cursor(const Recording& recording) : recording_(recording), trace_(recording.trace()) {}

  bool at_end() const { return index_ == trace_.instructions.size(); }
  std::size_t index() const { return index_; }
  void advance() {
    first_ += operand_count();
    ++index_;
  }

  void run() const {
    SmallArray<Operand, 8> operands(operand_count());
    SmallArray<Buffer*, 4> donors(instruction().output_count);
    for (std::size_t i = 0; i < input_count(); ++i) operands[i] = operand(i);
    try {
      for (std::size_t i = input_count(); i < operand_count(); ++i) {
        if (!traced(i).is_array()) continue;
        Buffer* donor = donors[i - input_count()] = donor_for(i);
        donor != nullptr ? buffer(i).take_storage(*donor) : buffer(i).allocate();
        operands[i] = operand(i);
      }
      const std::span<const Operand> all(operands);
      backend_.run({instruction().action, all.first(input_count()), all.subspan(input_count())});
    } catch (...) {
      for (std::size_t i = input_count(); i < operand_count(); ++i) {
        if (Buffer* donor = donors[i - input_count()]) donor->take_storage(buffer(i));
        if (traced(i).is_array()) buffer(i).release_storage();
      }
      throw;
    }
    for (std::size_t i = 0; i < operand_count(); ++i) {
      if (traced(i).is_array() && dies_here(i)) buffer(i).release_storage();
    }
  }

  // Gives each result that updates a variable the variable's old value.
  void hold_back() const {
    for (std::size_t result = 0; result < instruction().output_count; ++result) {
      const std::optional<std::size_t> old = replaced_input(instruction().action, result);
      if (!old || buffer(*old).data() == nullptr) continue;
      const std::size_t output = input_count() + result;
      if (trace_.fates[traced(*old).slot] == Fate::dropped && fits(*old, output)) {
        buffer(output).take_storage(buffer(*old));
      } else {
        copy(*old, output);
      }
    }
  }

 private:
  const TracedInstruction& instruction() const { return trace_.instructions[index_]; }
  std::size_t input_count() const { return instruction().input_count; }
  std::size_t operand_count() const { return input_count() + instruction().output_count; }
  const TracedOperand& traced(std::size_t i) const { return trace_.operands[first_ + i]; }
  Buffer& buffer(std::size_t i) const { return recording_.buffer(traced(i).slot); }

  Operand operand(std::size_t i) const {
    const TracedOperand& known = traced(i);
    const std::uint64_t argument = recording_.arguments()[first_ + i];
    if (!known.is_array()) return {known.kind, known.dtype, nullptr, argument};
    return Operand::array(buffer(i).data() + argument, known.layout->layout, known.dtype);
  }

  bool dies_here(std::size_t i) const {
    const std::uint32_t slot = traced(i).slot;
    return recording_.slots()[slot].last_use == index_ && trace_.fates[slot] == Fate::dropped;
  }

  bool fits(std::size_t input, std::size_t output) const {
    return traced(input).layout == traced(output).layout && traced(input).spans_buffer &&
           traced(input).dtype == traced(output).dtype;
  }

  // The buffer that an output may overwrite: as in eager work, the input that it replaces.
  Buffer* donor_for(std::size_t output) const {
    const std::size_t input = output - input_count();
    const Operation& operation = instruction().action.operation;
    const bool is_map = std::holds_alternative<Map>(operation);
    if (!(is_map || std::holds_alternative<Patch>(operation)) || input >= input_count() ||
        !fits(input, output) || !dies_here(input)) {
      return nullptr;
    }
    for (std::size_t other = 0; other < input_count(); ++other) {
      const bool shares = traced(other).is_array() && traced(other).slot == traced(input).slot;
      if (other != input && shares) return nullptr;
    }
    return &buffer(input);
  }

  // If even this fails, the output stays unfilled, and says so to whoever reads it.
  void copy(std::size_t input, std::size_t output) const {
    try {
      buffer(output).allocate();
      const std::array operands{operand(input), operand(output)};
      backend_.run({{Map{}, compute_type(operands[0].dtype), &identity_formula()},
                    {&operands.front(), 1},
                    {&operands.back(), 1}});
    } catch (const std::exception&) {
      buffer(output).release_storage();
    }
  }

  const Recording& recording_;
  const Trace& trace_;
  Backend& backend_ = backend_for(trace_.device);
  std::size_t index_ = 0;
  std::size_t first_ = 0;
};

}  // namespace

void run_one_by_one(const Recording& recording) {
  Cursor cursor(recording);
  try {
    for (; !cursor.at_end(); cursor.advance()) cursor.run();
  } catch (...) {
    abandon(recording, cursor.index());
    throw;
  }
}

void abandon(const Recording& recording, std::size_t first) noexcept {
  for (Cursor cursor(recording); !cursor.at_end(); cursor.advance()) {
    if (cursor.index() >= first) cursor.hold_back();
  }
}

}  // namespace tapewind::detail
