#include "backends/cuda/lowering/elementwise.hpp"

#include <algorithm>

#include "core/instructions/term.hpp"

namespace tapewind::detail::cuda_backend {

int64_t extent_of(const Shape& shape, const Strides& strides) {
  int64_t numel = 1;
  int64_t last = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    numel *= shape[axis];
    last += (shape[axis] - 1) * strides[axis];
  }
  return std::max(numel, last + 1);
}

bool is_packed(const Word& first, const Shape& shape, const Strides& strides, std::size_t axis,
               int width) {
  for (std::size_t other = 0; other < shape.size(); ++other) {
    if (other != axis && strides[other] % width != 0) return false;
  }
  return strides[axis] == 1 && shape[axis] % width == 0 && first.is_aligned();
}

void coalesce_for_kernel(Shape& shape, std::span<Strides> arrays) {
  coalesce(shape, arrays);
  if (shape.empty()) shape.push_back(1);
}

Elementwise::Elementwise(const Formula& formula, DType compute, const Shape& shape)
    : formula_(&formula), compute_(compute), shape_(shape) {
  for (const int64_t size : shape) numel_ *= size;
  const std::size_t room = formula.input_count() + formula.results().size() + 2;
  slots_.reserve(room);
  strides_.reserve(room);
}

Elementwise::Elementwise(const Instruction& instruction)
    : Elementwise(instruction.formula != nullptr ? *instruction.formula : identity_formula(),
                  instruction.compute, instruction.outputs[0].shape()) {
  const std::size_t own_inputs = traits_of(instruction.operation).own_inputs;
  is_epilogue_ = own_inputs != 0;
  for (const Operand& input : instruction.inputs.subspan(own_inputs)) add(input);
  for (const Operand& output : instruction.outputs.first(formula_->results().size())) add(output);
}

Elementwise Elementwise::store(const Word& first, DType dtype, const Shape& shape) {
  Elementwise epilogue(identity_formula(), compute_type(dtype), shape);
  epilogue.is_epilogue_ = true;
  epilogue.add_array(first, dtype, Layout(shape).strides);
  return epilogue;
}

void Elementwise::add(const Operand& operand) {
  slots_.push_back({operand, operand.dtype, !operand.is_array()});
  strides_.push_back(operand.is_array() ? broadcast_strides(*operand.layout, shape_.size())
                                        : Strides{});
}

void Elementwise::add_array(const Word& first, DType dtype, const Strides& strides) {
  slots_.push_back({first, dtype, false});
  strides_.push_back(strides);
}

void Elementwise::read_result_from(const Word& first, DType dtype) {
  slots_.insert(slots_.begin(), {first, dtype, false});
  strides_.insert(strides_.begin(), Layout(shape_).strides);
  is_epilogue_ = false;
}

void Elementwise::coalesce(std::span<Strides> companions, std::size_t kept) {
  strides_.insert(strides_.end(), companions.begin(), companions.end());
  const Shape whole = shape_;
  const std::size_t leading = whole.size() - kept;
  if (kept == 0) {
    coalesce_for_kernel(shape_, strides_);
  } else if (leading != 0) {
    const PooledVector<Strides> before = strides_;
    while (shape_.size() > leading) shape_.erase(leading);
    detail::coalesce(shape_, strides_);
    for (std::size_t axis = leading; axis < whole.size(); ++axis) {
      for (std::size_t i = 0; i < before.size(); ++i) strides_[i][shape_.size()] = before[i][axis];
      shape_.push_back(whole[axis]);
    }
  }
  std::copy(strides_.end() - std::ssize(companions), strides_.end(), companions.begin());
  strides_.resize(slots_.size());
}

int64_t Elementwise::extent() const {
  int64_t extent = 0;
  for (const Strides& strides : strides_) extent = std::max(extent, extent_of(shape_, strides));
  return extent;
}

bool Elementwise::has_halves() const {
  return std::any_of(slots_.begin(), slots_.end(),
                     [](const Slot& slot) { return is_half(slot.dtype); });
}

int Elementwise::shared_rows() const {
  int mask = 0;
  for (std::size_t i = 0; shape_.size() == 2 && i < formula_->input_count(); ++i) {
    if (strides_[i][0] == 0 && strides_[i][1] != 0) mask |= 1 << i;
  }
  return mask;
}

void Elementwise::append_to(Call& call, int width, const Target& target) const {
  const std::size_t rank = shape_.size();
  const auto access_of = [&](const Slot& slot, const Strides& strides) {
    if (slot.is_number) return Access::number;
    if (width == 1) return Access::strided;
    if (strides[rank - 1] == 0) return Access::repeated;
    return is_packed(slot.word, shape_, strides, rank - 1, width) ? Access::packed
                                                                  : Access::strided;
  };

  TemplateArgument formula;
  formula.kind = TemplateArgument::Kind::formula;
  call.specialise(formula);
  call.body.formula = formula_;
  FormulaSignature& signature = call.body.signature;
  signature = {compute_, static_cast<std::uint8_t>(rank), is_epilogue_};
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    signature.slots.at(i) = {slots_[i].dtype, access_of(slots_[i], strides_[i])};
    call.pass(slots_[i].word);
    if (!slots_[i].is_number) call.fix_each(on_axes(strides_[i], shape_));
  }
  if (reads_faults(*formula_)) call.pass(target.faults);
}

}  // namespace tapewind::detail::cuda_backend
