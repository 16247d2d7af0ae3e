#include "compile/script.hpp"

#include "autograd/walk.hpp"
#include "ops/common/common.hpp"

namespace tapewind::detail {
namespace {

// The position of the seed among the inputs, where the stream follows it.
std::optional<std::size_t> seed_position(const Operation& operation) {
  if (std::holds_alternative<Random>(operation)) return 0;
  const auto* attention = std::get_if<Attention>(&operation);
  if (const auto* backward = std::get_if<AttentionBackward>(&operation))
    attention = &backward->forward;
  if (attention != nullptr && attention->drops) return Attention::seed;
  return std::nullopt;
}

Input plain_number(const Input& input) {
  const Operand number = input.number();
  if (number.is_absent()) return {};
  return number.dtype == DType::int64 ? Input(number.as<int64_t>()) : Input(number.as<double>());
}

}  // namespace

Script::Tracing::Tracing(Script& script)
    : lock_(script.mutex_),
      run_(script.draws_, RepeatableRun::Turn::traced),
      sink_(std::exchange(current_sink, static_cast<Sink*>(&script))),
      staging_(std::exchange(current_staging, static_cast<Staging*>(&script))) {}

Script::Tracing::~Tracing() {
  current_sink = sink_;
  current_staging = staging_;
}

Placeholder Script::add_placeholder(const ArrayType& type, bool is_differentiable) {
  Placeholder placeholder{no_array, new_value(type), {}};
  placeholder.array = define(*placeholder.value).array;
  if (is_differentiable && is_floating(type.dtype)) {
    placeholder.edge = variable_of("compile", source_of(placeholder.value)).edge;
  }
  return placeholder;
}

Reference Script::define(const Value& output) {
  output.buffer->is_traced = true;
  known_.emplace(output.buffer.get(), Known{output.buffer, array_count_});
  return {array_count_++, output.type};
}

void Script::add_constant(const Value& value) {
  if (value.numel() == 0) return;
  const auto count = static_cast<int64_t>(value.buffer->bytes() / size_of(value.dtype));
  const TypeRef whole = type_of(Shape{count}, value.dtype, value.device);
  constants_.emplace_back(array_count_, make_ref<const Value>(value.buffer, 0, *whole));
  known_.emplace(value.buffer.get(), Known{value.buffer, array_count_++});
}

Reference Script::reference_to(const Value& value) {
  if (value.numel() == 0) return {no_array, value.type};
  if (!known_.contains(value.buffer.get())) {
    require_filled(*value.buffer);
    add_constant(value);
  }
  return {known_.at(value.buffer.get()).array, value.type, value.offset};
}

void Script::accept(const Action& action, Inputs inputs, Outputs outputs) {
  Statement statement{action, {}, {}};
  for (const Input& input : inputs) {
    statement.inputs.push_back(input.value() != nullptr ? reference_to(*input.value())
                                                        : Reference{.number = plain_number(input)});
  }
  if (const std::optional<std::size_t> seed = seed_position(action.operation)) {
    const auto draw = inputs[*seed + 1].number().as<std::size_t>();
    statement.inputs[*seed].drawn = 2 * draw;
    statement.inputs[*seed + 1].drawn = 2 * draw + 1;
  }
  for (const Value* output : outputs)
    statement.outputs.push_back(output != nullptr ? define(*output) : Reference());
  statements_.push_back(std::move(statement));
}

ValueRef Script::transfer(const Value& value, Device device) {
  ValueRef moved = new_value(value.shape(), value.dtype, device);
  if (value.numel() != 0)
    statements_.push_back({std::nullopt, {reference_to(value)}, {define(*moved)}});
  return moved;
}

// A buffer that nothing has filled yet is about to be an output.
bool Script::is_own(const Buffer& buffer) const {
  if (const Batched* batched = buffer.batched())
    return batched->deferred || is_own(*batched->storage);
  return known_.contains(&buffer) ||
         (!buffer.is_traced && buffer.waiting_in.load() == nullptr && buffer.data() == nullptr);
}

Variable* Script::stand_in_for(Variable* variable) {
  if (const auto found = stand_ins_.find(variable); found != stand_ins_.end())
    return found->second.get();
  if (is_own(*variable->value->buffer)) return variable;
  Placeholder placeholder = add_placeholder(*variable->value->type, false);
  auto stand_in = make_ref<Variable>(placeholder.value, Edge());
  if (variable->edge) {
    stand_in->leaf = make_ref<Leaf>(*placeholder.value);
    stand_in->leaf->collects = true;
    stand_in->edge = placeholder.edge = {stand_in->leaf};
  }
  captures_.push_back({Ref<Variable>::share(variable), std::move(placeholder), stand_in});
  return (stand_ins_[variable] = std::move(stand_in)).get();
}

}  // namespace tapewind::detail
