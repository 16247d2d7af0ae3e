#include "backends/cpu/plan/formula_compiler.hpp"

#include <algorithm>
#include <functional>

#include "backends/cpu/plan/micro_ops.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/instructions/term.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// From here on, a kernel that works on several vectors at once repays its longer start.
constexpr int64_t fewest_interleaved_vectors = 8;

bool is_uniform(const Operand& operand) {
  return !operand.is_array() || operand.layout->strides == Strides{};
}

bool is_arithmetic(Fn fn) { return fn == Fn::add || fn == Fn::subtract || fn == Fn::multiply; }

template <class Body>
MicroOp::Run with_arithmetic(Fn fn, const Body& body) {
  if (fn == Fn::add) return body(std::plus());
  return fn == Fn::subtract ? body(std::minus()) : body(std::multiplies());
}

template <class T, class Inner, class Outer, bool is_inner_left>
void scalar_pair(const MicroOp& op, Bases bases) {
  const T inner = Inner()(*op.a.in<const T>(bases), *op.b.in<const T>(bases));
  const T c = *op.c.in<const T>(bases);
  *op.out.in<T>(bases) = is_inner_left ? Outer()(inner, c) : Outer()(c, inner);
}

}  // namespace

FormulaCompiler::FormulaCompiler(Assembler& assembler, const Instruction& instruction)
    : assembler_(assembler),
      instruction_(instruction),
      formula_(instruction.formula != nullptr ? *instruction.formula : identity_formula()),
      shift_(std::max<std::size_t>(traits_of(instruction.operation).own_inputs, 1) - 1),
      first_operand_(std::holds_alternative<Map>(instruction.operation) ? 0 : 1) {}

Place FormulaCompiler::define(Register value) {
  const Place place = destination(value, 0);
  locations_[value] = {place, layout_.numel == 1};
  return place;
}

void FormulaCompiler::compile() {
  auto target = static_cast<Register>(formula_.input_count());
  for (const Node& node : formula_.nodes()) {
    if (!locations_[target] && !compile_pair(node, target)) compile_node(node, target);
    ++target;
  }
  store_results();
}

auto FormulaCompiler::load(Register value) -> Location {
  if (!locations_[value]) {
    const Operand& operand = operand_of(value);
    if (!is_uniform(operand)) {
      locations_[value] = {assembler_.dense(operand, layout_.shape, compute_)};
    } else if (operand.dtype == compute_) {
      locations_[value] = {assembler_.place_of(operand), true};
    } else {
      locations_[value] = {assembler_.scratch(size_of(compute_)), true};
      assembler_.copy({assembler_.place_of(operand), operand.dtype},
                      {locations_[value]->place, compute_}, {});
    }
  }
  return *locations_[value];
}

Place FormulaCompiler::spread(Register value) {
  const Location location = load(value);
  if (!location.is_scalar || layout_.numel == 1) return location.place;
  const Place place =
      assembler_.scratch(static_cast<std::size_t>(layout_.numel) * size_of(compute_));
  assembler_.copy({location.place, compute_}, {place, compute_, layout_.strides}, layout_.shape);
  return place;
}

// An output may lie over an input, which must then not be needed any more.
bool FormulaCompiler::is_read_later(const Operand& output, std::size_t first_node) const {
  const auto is_under_output = [&](Register value) {
    return value >= first_operand_ && value < formula_.input_count() &&
           assembler_.coincide(operand_of(value), output);
  };
  const auto reads_it = [&](const Node& node) {
    const auto is_defined = locations_[formula_.input_count() + (&node - formula_.nodes().data())];
    return !is_defined &&
           std::any_of(node.operands.begin(), node.operands.begin() + operand_count(node.fn),
                       is_under_output);
  };
  const std::span<const Node> later = formula_.nodes().subspan(first_node);
  return std::any_of(later.begin(), later.end(), reads_it) ||
         std::any_of(formula_.results().begin(), formula_.results().end(), is_under_output);
}

// The output that the value goes to, if it can be computed there; else scratch memory.
Place FormulaCompiler::destination(Register value, std::size_t first_later_node) {
  locations_[value] = Location{};  // Its own node is no later reader.
  for (std::size_t result = 0; result < formula_.results().size(); ++result) {
    const Operand& output = instruction_.outputs[result];
    if (formula_.results()[result] != value || output.dtype != compute_ ||
        is_read_later(output, first_later_node)) {
      continue;
    }
    is_stored_[result] = true;
    return assembler_.place_of(output);
  }
  return assembler_.scratch(static_cast<std::size_t>(layout_.numel) * size_of(compute_));
}

// A scalar that goes through memory takes longer to arrive than to compute. So one that only the
// next node reads stays in a register.
bool FormulaCompiler::compile_pair(const Node& inner, Register value) {
  const std::span<const Node> later = formula_.nodes().subspan(value + 1 - formula_.input_count());
  const auto target = static_cast<Register>(value + 1);
  const auto reads_it = [&](const Node& node) {
    return std::count(node.operands.begin(), node.operands.begin() + operand_count(node.fn), value);
  };
  if (layout_.numel != 1 || later.empty() || locations_[target] || !is_arithmetic(inner.fn) ||
      !is_arithmetic(later[0].fn) || reads_it(later[0]) != 1 ||
      std::any_of(later.begin() + 1, later.end(), reads_it) ||
      std::count(formula_.results().begin(), formula_.results().end(), value) != 0) {
    return false;
  }
  const Node& outer = later[0];
  const bool is_left = outer.operands[0] == value;
  MicroOp op{.a = load(inner.operands[0]).place,
             .b = load(inner.operands[1]).place,
             .c = load(outer.operands[is_left ? 1 : 0]).place};
  op.out = destination(target, target + 1 - formula_.input_count());
  locations_[target] = {op.out, true};
  with_floating_type(compute_, [&]<class T>(T) {
    op.run = with_arithmetic(inner.fn, [&]<class Inner>(Inner) {
      return with_arithmetic(outer.fn, [&]<class Outer>(Outer) {
        return is_left ? scalar_pair<T, Inner, Outer, true> : scalar_pair<T, Inner, Outer, false>;
      });
    });
  });
  assembler_.emit(op);
  return true;
}

void FormulaCompiler::compile_node(const Node& node, Register target) {
  with_floating_type(compute_, [&]<class T>(T) {
    if (node.fn == Fn::constant) {
      locations_[target] = {assembler_.constant(convert<T>(node.constant)), true};
      return;
    }
    const std::size_t arity = operand_count(node.fn);
    std::array<Location, 3> operands;
    for (std::size_t i = 0; i < 3; ++i) operands[i] = load(node.operands[i < arity ? i : 0]);
    const bool is_scalar =
        std::all_of(operands.begin(), operands.end(), std::mem_fn(&Location::is_scalar));
    const int64_t count = is_scalar ? 1 : layout_.numel;
    const KernelsOf<T>& table = kernels<T>();
    const bool is_long = count >= fewest_interleaved_vectors * table.lanes;
    if (!is_scalar && (node.fn == Fn::commit || (arity == 3 && !is_long))) {
      for (std::size_t i = 0; i < arity; ++i) operands[i] = {spread(node.operands[i])};
    }
    const auto [a, b, c] = operands;
    const Place out = count == layout_.numel
                          ? destination(target, target + 1 - formula_.input_count())
                          : assembler_.scratch(sizeof(T));
    locations_[target] = {out, is_scalar};

    const int64_t written = assembler_.is_scratch(out) ? round_up(count, table.lanes) : count;
    MicroOp op{.out = out,
               .a = a.place,
               .b = b.place,
               .c = c.place,
               .columns = assembler_.narrow(count),
               .depth = assembler_.narrow(written)};
    const auto fn = static_cast<std::size_t>(node.fn);
    const MicroMaps& maps = table.micro_maps[fn];
    if (node.fn == Fn::commit) {
      op.run = micro::commit<T>;
    } else if (is_scalar) {
      op.run = maps.scalars;
    } else if (is_long) {
      op.run = micro::map_many;
      op.extra = &table.maps.functions[fn];
      op.strides = {a.is_scalar ? 0 : 1, b.is_scalar ? 0 : 1, c.is_scalar ? 0 : 1};
    } else {
      op.run = a.is_scalar   ? maps.scalar_and_vector
               : b.is_scalar ? maps.vector_and_scalar
                             : maps.vectors;
    }
    assembler_.emit(op);
  });
}

void FormulaCompiler::store_results() {
  const std::span<const Register> results = formula_.results();
  std::array<Location, Formula::max_results> values;
  for (std::size_t result = 0; result < results.size(); ++result) {
    if (is_stored_[result]) continue;
    values[result] = load(results[result]);
    // Another result may be written over this input.
    if (results.size() > 1 && results[result] >= first_operand_ &&
        results[result] < formula_.input_count()) {
      assembler_.refuse();
    }
  }
  for (std::size_t result = 0; result < results.size(); ++result) {
    if (is_stored_[result]) continue;
    const auto [place, is_scalar] = values[result];
    assembler_.copy({place, compute_, is_scalar ? Strides{} : layout_.strides},
                    assembler_.strided(instruction_.outputs[result], layout_.rank()),
                    layout_.shape);
  }
}

void compile_map(Assembler& assembler, const Instruction& instruction) {
  if (instruction.outputs[0].layout->numel > Assembler::most_elements) return assembler.refuse();
  FormulaCompiler(assembler, instruction).compile();
}

}  // namespace tapewind::detail::cpu_backend
