#include "compile/c/body.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "compile/c/kernels.hpp"
#include "compile/c/turns.hpp"
#include "core/instructions/term.hpp"
#include "core/support/fail.hpp"
#include "fusion/passes/passes.hpp"

namespace tapewind::detail::c {
namespace {

// Hands out the elements of one array, the first gap that fits first.
class Pool {
 public:
  int64_t take(int64_t count) {
    int64_t start = 0;
    for (const auto& [first, end] : taken_) {
      if (start + count <= first) break;
      start = count >= 8 ? (end + 7) / 8 * 8 : end;
    }
    size = std::max(size, taken_[start] = start + count);
    return start;
  }
  void give_back(int64_t start) { taken_.erase(start); }

  int64_t size = 0;

 private:
  std::map<int64_t, int64_t> taken_;
};

class BodyWriter {
 public:
  BodyWriter(Code& code, const std::string& prefix, const Flat& flat) : code_(code), flat_(flat) {
    for (std::size_t i = 0; i < flat.origins.size(); ++i) {
      const auto [input, dtype] = flat.origins[i];
      addresses_[input_slot(i)] = {
          input ? fmt::format("input_{}", *input) : constants_name(prefix, dtype), 0};
    }
  }

  std::map<DType, int64_t> write() {
    Extent done;
    for (const Loop& loop : find_loops(trace_)) {
      write_part({done, loop.begin - done});
      write_part(loop);
      done = loop.end();
    }
    write_part({done, trace_.extent - done});
    for (std::size_t i = 0; i < flat_.outputs.size(); ++i) write_output(i);
    std::map<DType, int64_t> sizes;
    for (const auto& [dtype, pool] : pools_) sizes[dtype] = pool.size;
    return sizes;
  }

 private:
  struct Loan {
    DType dtype;
    int64_t start;
  };
  // The turns of a loop, or straight code.
  struct Part {
    const Loop& loop;
    const Cut& cut;
    const Graph& graph;
    std::vector<std::optional<Loan>> temporaries =
        std::vector<std::optional<Loan>>(graph.arrays.size());

    std::uint64_t argument(const Flat& flat, Id id, std::uint32_t turn) const {
      return flat.arguments[loop.begin.arguments + turn * loop.body.arguments + id];
    }
    Slot slot(Id array, std::uint32_t turn) const {
      const Slot own = graph.slot_of(array);
      return own < 0 ? cut.inputs[input_index(own)].at(turn)
                     : static_cast<Slot>(loop.begin.results + turn * loop.body.results) + own;
    }
  };

  Loan borrow(DType dtype, int64_t count) { return {dtype, pools_[dtype].take(count)}; }
  static Address address_of(Loan loan, int64_t shift = 0) {
    return {"work->" + member_name(loan.dtype), loan.start + shift};
  }

  void write_part(const Loop& loop) {
    if (loop.body.instructions == 0) return;
    Cut cut(trace_, loop, lifetimes_, SlotMap<std::uint8_t>(trace_, 0));
    cut.block.carries.clear();
    Graph graph(cut.block);
    for (const auto pass :
         {fold_constants, eliminate_dead_code, eliminate_common_subexpressions, fuse_maps})
      pass(graph);
    for (const Cut::Column& column : cut.columns) place_column(loop, column);

    Part part{loop, cut, graph};
    const auto write_nodes = [&] {
      PooledVector<Id> uses = graph.use_counts();
      for (const GraphNode& node : graph.nodes) write_node(part, node, uses);
    };
    loop.turns == 1
        ? write_nodes()
        : code_.block(fmt::format("for (long t = 0; t < {}; ++t)", loop.turns), write_nodes);
    for (; !expiries_.empty() && expiries_.begin()->first <= loop.end().reads;
         expiries_.erase(expiries_.begin())) {
      pools_[expiries_.begin()->second.dtype].give_back(expiries_.begin()->second.start);
    }
  }

  // A result that only the next few turns read goes round a ring. Others are kept for every turn.
  void place_column(const Loop& loop, const Cut::Column& column) {
    const auto slot = [&](std::uint32_t turn) {
      return static_cast<Slot>(loop.begin.results + turn * loop.body.results) + column.result;
    };
    std::uint32_t depth = column.distance + 1;
    std::uint32_t lifetime = 0;
    for (std::uint32_t turn = 0; turn < loop.turns; ++turn) {
      lifetime = std::max(lifetime, lifetimes_[slot(turn)]);
      if (lifetimes_[slot(turn)] > loop.end().reads) depth = std::max(depth, loop.turns - turn);
    }
    depth = depth > most_ring_depth ? loop.turns : std::min(depth, loop.turns);
    const Loan loan = borrow(column.type->dtype, depth * column.type->numel);
    for (std::uint32_t turn = 0; turn < loop.turns; ++turn)
      addresses_[slot(turn)] = address_of(loan, turn % depth * column.type->numel);
    expiries_.emplace(lifetime, loan);
  }

  void write_node(Part& part, const GraphNode& node, PooledVector<Id>& uses) {
    for (const View& output : node.outputs) {
      if (output.is_array() && !part.graph.arrays[output.array].held)
        part.temporaries[output.array] = borrow(output.dtype, output.layout.numel);
    }
    code_.reuse_names();
    code_.line("/* {}, giving {} */", traits_of(node.action.operation).name,
               to_string(node.outputs[0].shape()));
    std::vector<Loan> scratch;
    const auto borrow_scratch = [&](const Shape& shape) {
      const Layout layout(shape);
      const Address address =
          address_of(scratch.emplace_back(borrow(node.action.compute, layout.numel)));
      return Variable{address.array, address.offset, layout, node.action.compute};
    };
    code_.block("", [&] {
      Kernel kernel{node.action, {}, {}, borrow_scratch};
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const std::size_t own = node.first_formula_input();
        const bool is_unused = node.action.formula != nullptr && i >= own &&
                               !node.action.formula->uses(own == 0 ? i : i - own + 1);
        const bool is_position = node.is<SliceUpdate>() && i >= 2;
        kernel.inputs.push_back(
            is_unused ? Variable()
                      : variable_for(part, node.inputs[i],
                                     is_position ? DType::int64 : node.action.compute, "const "));
      }
      for (const View& output : node.outputs)
        kernel.outputs.push_back(variable_for(part, output, output.dtype, ""));
      write_kernel(code_, kernel);
    });
    for (const Loan loan : scratch) pools_[loan.dtype].give_back(loan.start);
    const auto release_if_done = [&](Id array) {
      if (uses[array] != 0 || !part.temporaries[array]) return;
      const Loan loan = *std::exchange(part.temporaries[array], std::nullopt);
      pools_[loan.dtype].give_back(loan.start);
    };
    node.for_each_dependency([&](Id array) {
      --uses[array];
      release_if_done(array);
    });
    for (const View& output : node.outputs) {
      if (output.is_array()) release_if_done(output.array);
    }
  }

  Variable variable_for(const Part& part, const View& view, DType of_numbers,
                        const char* constness) {
    if (view.kind == Operand::Kind::absent) return {};
    if (!view.is_array()) {
      std::vector<Operand> numbers;
      for (std::uint32_t turn = 0; turn < part.loop.turns; ++turn) {
        numbers.push_back({.kind = view.kind,
                           .dtype = view.dtype,
                           .word = part.argument(flat_, view.argument, turn)});
      }
      return {.name = number_by_turn(code_, numbers, of_numbers),
              .dtype = of_numbers,
              .is_number = true};
    }
    std::vector<Address> addresses;
    for (std::uint32_t turn = 0; turn < part.loop.turns; ++turn) {
      const std::optional<Loan>& temporary = part.temporaries[view.array];
      Address& address = addresses.emplace_back(
          temporary ? address_of(*temporary) : addresses_[part.slot(view.array, turn)]);
      const std::size_t bytes =
          view.shift + (view.argument != no_id ? part.argument(flat_, view.argument, turn) : 0);
      address.offset += static_cast<int64_t>(bytes / size_of(view.dtype));
    }
    const Address address =
        address_by_turn(code_, addresses, constness + std::string(type_name(view.dtype)));
    return {address.array, address.offset, view.layout, view.dtype};
  }

  void write_output(std::size_t index) {
    const auto& [slot, type, offset] = flat_.outputs[index];
    if (!slot) return;
    const Address& from = addresses_[*slot];
    const Variable result{from.array,
                          from.offset + static_cast<int64_t>(offset / size_of(type->dtype)), *type,
                          type->dtype};
    const Variable output{fmt::format("output_{}", index), 0, type->dense(), type->dtype};
    if (type->contiguous && type->numel > 1) {
      return code_.line("memcpy({0}, {1} + {2}, {3} * sizeof *{0});", output.name, result.name,
                        result.offset, type->numel);
    }
    code_.loops(type->shape,
                [&](const Index& at) { code_.line("{} = {};", output[at], result[at]); });
  }

  Code& code_;
  const Flat& flat_;
  const Trace& trace_ = flat_.trace;
  Lifetimes lifetimes_{trace_};
  SlotMap<Address> addresses_{trace_, {}};
  std::map<DType, Pool> pools_;
  std::multimap<std::uint32_t, Loan> expiries_;  // By how many reads have been made by then.
};

}  // namespace

std::string member_name(DType dtype) { return to_string(dtype) + 's'; }

std::string constants_name(const std::string& prefix, DType dtype) {
  return prefix + '_' + member_name(dtype);
}

std::map<DType, int64_t> write_body(Code& code, const std::string& prefix, const Flat& flat) {
  return BodyWriter(code, prefix, flat).write();
}

}  // namespace tapewind::detail::c
