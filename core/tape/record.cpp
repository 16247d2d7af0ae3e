#include "core/tape/record.hpp"

namespace tapewind::detail {

const Shape& Backward::input_shape(std::size_t input) const {
  const Edge& edge = entry_->inputs[input].edge;
  return edge.entry->results[edge.result].type->shape;
}

Tensor Backward::input(std::size_t index) const {
  const Entry::Argument& input = entry_->inputs[index];
  if (!input.saved) return {};
  return make_tensor(input.saved, recording && attaches_ ? input.edge : Edge{});
}

Tensor Backward::result(std::size_t index) const {
  if (!result_value(index)) return {};
  const auto position = static_cast<std::uint32_t>(index);
  return make_tensor(result_value(index),
                     recording && attaches_ ? Edge{Ref<Entry>::share(entry_), position} : Edge{});
}

void note_batch_axes(Entry& entry, std::span<const Use> inputs, std::span<const Tensor> results) {
  std::optional<BatchAxes>& axes = entry.annotate().batch_axes;
  if (axes) return;  // It moves an axis, and knows best.
  axes.emplace();
  for (const Use& input : inputs) {
    if (input.variable != nullptr) axes->include(batch_axes(*input.variable->value));
  }
  for (const Tensor& result : results) {
    if (result.defined()) axes->include(batch_axes(value_of(entry.name, result)));
  }
  for (const Tensor& result : results) {
    if (Variable* variable = TensorAccess::variable(result))
      variable->value = with_batch_axes(*variable->value, *axes);
  }
}

}  // namespace tapewind::detail
