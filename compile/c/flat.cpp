#include "compile/c/flat.hpp"

#include <algorithm>

#include "compile/c/kernels.hpp"
#include "ops/common/common.hpp"

namespace tapewind::detail::c {
namespace {

class Flattener {
 public:
  Flattener(const Routine& routine, Flat& flat)
      : flat_(flat), known_(routine.captured_arrays()), places_(known_.size()) {
    for (std::size_t i = 0; i < routine.inputs().size(); ++i) {
      const Placeholder& input = routine.inputs()[i];
      places_[input.array] = {add_origin({i, input.value->dtype}), 0, input.value->type->bytes};
    }
    for (const Statement* statement : routine.statements()) {
      is_foldable(*statement) ? run_statement(*statement, known_, {}) : add(*statement);
    }
    for (const Reference& output : routine.outputs()) add_output(output);
    Trace& trace = flat.trace;
    trace.input_count = static_cast<std::uint32_t>(flat.origins.size());
  }

 private:
  // Where an array lies. Its bytes are 0 if it is only a part of its slot.
  struct Place {
    Slot slot;
    std::size_t offset, bytes;
  };
  struct Read {
    Place place;
    TypeRef type;
  };

  bool is_known(const Reference& input) const {
    return input.array == no_array || known_[input.array];
  }

  // Unless that would make the file much longer.
  bool is_foldable(const Statement& statement) const {
    int64_t most = 64;
    for (const Reference& input : statement.inputs) {
      if (!is_known(input) || input.drawn) return false;
      if (input.array != no_array) most += known_[input.array]->numel();
    }
    return std::all_of(
        statement.outputs.begin(), statement.outputs.end(),
        [&](const Reference& output) { return !output.type || output.type->numel <= most; });
  }

  Slot add_origin(Flat::Origin origin) {
    flat_.origins.push_back(origin);
    return input_slot(flat_.origins.size() - 1);
  }

  Place embedded(const Value& value) {
    if (!pools_.contains(value.dtype))
      pools_[value.dtype] = add_origin({std::nullopt, value.dtype});
    return {
        pools_[value.dtype],
        static_cast<std::size_t>(flat_.constants[value.dtype].add(value)) * size_of(value.dtype),
        0};
  }

  Read read_of(const Reference& input) {
    if (input.array == no_array) return {{0, 0, 0}, {}};
    std::optional<Place>& place = places_[input.array];
    if (!place) place = embedded(*known_[input.array]);
    return {{place->slot, place->offset + input.offset, place->bytes}, input.type};
  }

  // A known factor is laid out as its product reads it best.
  Read factor_of(const Statement& product, std::size_t side) {
    const Reference& factor = product.inputs[side];
    if (!is_known(factor) || factor.type->rank() != 2) return read_of(factor);
    const Shape& left = product.inputs[0].type->shape;
    const DenseAxis best = best_dense_axis(left[0], left[1], product.inputs[1].type->shape[1]);
    const bool is_turned = best == (side == 0 ? DenseAxis::rows : DenseAxis::depth);
    Read& read = factors_[{factor.array, factor.offset, factor.type->hash, is_turned}];
    if (read.type) return read;
    const ValueRef given = value_in(known_, factor);
    const ValueRef packed =
        contiguous(is_turned ? *view_of(*given, *transposed(*given->type, 0, 1)) : *given);
    return read = {embedded(*packed), is_turned ? transposed(*packed->type, 0, 1) : packed->type};
  }

  // Signatures are made from values, of which only the types count.
  static ValueRef value_like(const ArrayType& given, bool is_whole) {
    const TypeRef type = type_of(given, given.dtype, cpu());
    const std::size_t offset = is_whole ? 0 : size_of(given.dtype);
    return make_ref<const Value>(make_ref<Buffer>(type->backend, offset + type->reach), offset,
                                 *type);
  }

  void add(const Statement& statement) {
    const Action action =
        statement.action.value_or(map(identity_formula(), statement.outputs[0].type->dtype));
    std::vector<ValueRef> values;
    std::vector<Input> inputs;
    for (const Reference& input : statement.inputs) {
      if (!input.type) {
        const Operand number = inputs.emplace_back(input.number).number();
        if (number.is_number()) flat_.arguments.push_back(number.word);
        continue;
      }
      const bool is_factor = std::holds_alternative<Matmul>(action.operation) && inputs.size() < 2;
      const auto [place, type] = is_factor ? factor_of(statement, inputs.size()) : read_of(input);
      if (!type)
        fail("save_c: {} has no form in C for an empty tensor", traits_of(action.operation).name);
      const bool is_whole = place.bytes == type->reach;
      inputs.emplace_back(values.emplace_back(value_like(*type, is_whole)));
      flat_.trace.reads.push_back(place.slot);
      if (!is_whole) flat_.arguments.push_back(place.offset);
    }
    std::vector<const Value*> outputs;
    auto slot = static_cast<Slot>(flat_.trace.extent.results);
    for (const Reference& output : statement.outputs) {
      outputs.push_back(output.type ? values.emplace_back(value_like(*output.type, true)).get()
                                    : nullptr);
      if (output.type) places_[output.array] = {slot++, 0, output.type->bytes};
    }
    flat_.trace.extent +=
        flat_.trace.instructions.emplace_back(&flat_.signatures.intern(action, inputs, outputs))
            ->extent;
  }

  void add_output(Reference output) {
    if (output.type->numel == 0) return flat_.outputs.push_back({std::nullopt, output.type, 0});
    if (read_of(output).place.slot < 0) {
      const Reference copy{static_cast<ArrayId>(places_.size()), output.type->dense()};
      places_.emplace_back();
      add({std::nullopt, {output}, {copy}});
      output = copy;
    }
    const Slot slot = read_of(output).place.slot;
    flat_.outputs.push_back({slot, output.type, output.offset});
    flat_.trace.live_results.push_back(slot);
  }

  Flat& flat_;
  Arrays known_;
  std::vector<std::optional<Place>> places_;  // By array.
  std::map<DType, Slot> pools_;
  std::map<std::tuple<ArrayId, std::size_t, std::uint64_t, bool>, Read> factors_;
};

}  // namespace

int64_t Constants::add(const Value& value) {
  type_name(value.dtype);
  const ValueRef wide =
      downloaded(*converted(value, is_floating(value.dtype) ? DType::float64 : DType::int64));
  const auto* const words = reinterpret_cast<const std::uint64_t*>(wide->data());
  const auto [known, is_new] =
      positions.try_emplace(std::string(reinterpret_cast<const char*>(words), wide->type->bytes));
  if (!is_new) return known->second;
  // Vectors then do not straddle cache lines.
  while (value.numel() >= 8 && elements.size() % 8 != 0) elements.emplace_back("0");
  known->second = std::ssize(elements);
  for (const std::uint64_t word : std::span(words, static_cast<std::size_t>(value.numel()))) {
    elements.push_back(
        literal({.kind = Operand::Kind::number, .dtype = wide->dtype, .word = word}, value.dtype));
  }
  return known->second;
}

Flat::Flat(const Routine& routine) { Flattener(routine, *this); }

}  // namespace tapewind::detail::c
