#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/lowering/program.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/instructions/term.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

using Operands = std::span<const Operand>;

template <class T>
void map_one_element(const Formula& formula, Operands inputs, Operands outputs) {
  std::array<T, Formula::max_inputs + Formula::max_nodes> values;
  T* next = values.data();
  for (const Operand& input : inputs) *next++ = read_as<T>(address_of(input), input.dtype);
  const auto& functions = kernels<T>().scalars;
  for (const Node& node : formula.nodes()) {
    const auto [a, b, c] = node.operands;
    if (node.fn == Fn::constant) {
      *next++ = convert<T>(node.constant);
    } else if (node.fn == Fn::commit) {
      *next++ = values[may_commit() ? a : b];
    } else {
      *next++ = functions[static_cast<std::size_t>(node.fn)](values[a], values[b], values[c]);
    }
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    write_as(outputs[i].data(), outputs[i].dtype, values[formula.results()[i]]);
  }
}

// Most eager ops are a function or two of small arrays that are alike or have one element, and of
// numbers. Each function is then one kernel call, with nothing to prepare.
template <class T>
bool map_call_by_call(const Formula& formula, Operands inputs, Operands outputs) {
  constexpr std::size_t most_inputs = 4;
  constexpr std::size_t most_nodes = 6;
  constexpr int64_t most_kept = 128;  // Elements of a value between two functions.
  constexpr int64_t most_elements = least_work_per_thread / 8;
  const std::span<const Node> nodes = formula.nodes();
  const int64_t count = outputs[0].layout->numel;
  if (outputs.size() != 1 || inputs.size() > most_inputs || nodes.empty() ||
      nodes.size() > most_nodes || count > (nodes.size() == 1 ? most_elements : most_kept) ||
      outputs[0].dtype != dtype_of<T>() || !outputs[0].layout->contiguous ||
      formula.results()[0] + 1U != inputs.size() + nodes.size()) {
    return false;
  }

  std::array<T, most_inputs + most_nodes> numbers;
  std::array<Plane, most_inputs + most_nodes> planes;
  std::size_t next = 0;
  for (const Operand& input : inputs) {
    if (input.is_number()) {
      numbers[next] = input.as<T>();
      planes[next] = {&numbers[next], 0, 0};
    } else if (input.dtype == dtype_of<T>() &&
               (input.layout->numel == 1 ||
                (input.layout->contiguous && input.layout->numel == count))) {
      planes[next] = {input.data(), 0, input.layout->numel == count ? 1 : 0};
    } else {
      return false;
    }
    ++next;
  }
  const auto& functions = kernels<T>().maps.functions;
  const auto has_kernel = [&](const Node& node) {
    return functions[static_cast<std::size_t>(node.fn)] != nullptr;
  };
  if (!has_kernel(nodes.back())) return false;
  alignas(pool::alignment) std::array<std::array<T, most_kept>, most_nodes - 1> kept;
  for (const Node& node : nodes) {
    if (node.fn == Fn::constant) {
      numbers[next] = convert<T>(node.constant);
      planes[next] = {&numbers[next], 0, 0};
    } else {
      if (!has_kernel(node)) return false;
      const auto [a, b, c] = node.operands;
      planes[next] = {
          &node == &nodes.back() ? outputs[0].data() : kept[next - inputs.size()].data(), 0, 1};
      functions[static_cast<std::size_t>(node.fn)](planes[a], planes[b], planes[c], planes[next], 1,
                                                   count);
    }
    ++next;
  }
  return true;
}

// Calls run(streams, rows, columns) for each plane's share. Rows are counted through all planes.
template <class Run>
void map_part(const LoopNest& nest, Range rows, Range columns, const Run& run) {
  if (rows.begin == 0 && columns.begin == 0 && nest.planes() == 1) {
    return run(nest.streams(), rows.size(), columns.size());
  }
  Streams streams;
  for (int64_t next = rows.begin; next < rows.end;) {
    const int64_t row = next % nest.rows();
    const int64_t count = std::min(nest.rows() - row, rows.end - next);
    nest.locate(next / nest.rows(), row, columns.begin, streams);
    run(streams, count, columns.size());
    next += count;
  }
}

// Calls body(rows, columns) for each thread's part.
template <class Body>
void share_out(const LoopNest& nest, int64_t work_per_element, const Body& body) {
  constexpr int64_t line = 16;
  const Range rows{0, nest.planes() * nest.rows()};
  const Range columns{0, nest.columns()};
  const int64_t work = rows.size() * columns.size() * work_per_element;
  if (rows.size() < 8 && columns.size() > rows.size() * line) {
    parallel_for(columns.size(), line, work, [&](Range part) { body(rows, part); });
  } else {
    parallel_for(rows.size(), 1, work, [&](Range part) { body(part, columns); });
  }
}

// Any function of one or two bools is c0 ^ (c1 & a) ^ (c2 & b) ^ (c3 & a & b).
void map_bools(const Formula& formula, const LoopNest& nest) {
  const std::size_t count = formula.input_count();
  std::array<std::uint8_t, 4> c{};
  const Layout scalar;
  for (std::size_t i = 0; i < c.size(); ++i) {
    const std::array bits{Operand::number(i % 2), Operand::number(i / 2)};
    const Operand truth = Operand::array(&c[i], scalar, DType::boolean);
    map_one_element<int64_t>(formula, Operands(bits).first(count), {&truth, 1});
  }
  c[3] ^= c[0] ^ c[1] ^ c[2];
  c[1] ^= c[0];
  c[2] ^= c[0];
  const auto run = [c, count](const Streams& streams, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      const auto line = [&](std::size_t i) {
        return static_cast<std::uint8_t*>(streams[i].from(row, 0).data);
      };
      const auto apply = [columns, terms = c, a = line(0), b = line(count - 1), out = line(count)](
                             auto a_step, auto b_step, auto out_step) {
        for (int64_t i = 0; i < columns; ++i) {
          const std::uint8_t p = a[i * a_step];
          const std::uint8_t q = b[i * b_step];
          out[i * out_step] = terms[0] ^ (terms[1] & p) ^ (terms[2] & q) ^ (terms[3] & p & q);
        }
      };
      const std::array steps{streams[0].plane.column_stride, streams[count - 1].plane.column_stride,
                             streams[count].plane.column_stride};
      constexpr std::integral_constant<int64_t, 1> one;
      steps == std::array<int64_t, 3>{1, 1, 1} ? apply(one, one, one)
                                               : apply(steps[0], steps[1], steps[2]);
    }
  };
  share_out(nest, 1, [&](Range rows, Range columns) { map_part(nest, rows, columns, run); });
}

// It needs no arithmetic, unless it transposes, which a Program does in squares.
bool is_plain_copy(const Formula& formula, DType compute, const Streams& streams) {
  return formula.nodes().empty() && formula.input_count() == 1 && formula.results().size() == 1 &&
         streams[0].dtype == streams[1].dtype && compute_type(streams[0].dtype) == compute &&
         (streams[0].plane.column_stride <= 1 || streams[0].plane.row_stride != 1);
}

template <class T>
[[gnu::noinline]] void map_arrays(const Formula& formula, Operands inputs, Operands outputs) {
  const LoopNest nest = LoopNest::merged(inputs, outputs);
  if (is_plain_copy(formula, dtype_of<T>(), nest.streams())) {
    const MapKernel move = converter(inputs[0].dtype, inputs[0].dtype);
    const auto run = [move](const Streams& at, int64_t rows, int64_t columns) {
      move(at[0].plane, at[0].plane, at[0].plane, at[1].plane, rows, columns);
    };
    return share_out(nest, 1,
                     [&](Range rows, Range columns) { map_part(nest, rows, columns, run); });
  }
  const auto is_bool = [](const Operand& operand) { return operand.dtype == DType::boolean; };
  if (std::is_integral_v<T> && outputs.size() == 1 && is_bool(outputs[0]) &&
      (inputs.size() == 1 || inputs.size() == 2) && is_bool(inputs.front()) &&
      is_bool(inputs.back())) {
    return map_bools(formula, nest);
  }
  const bool commits = may_commit();
  const int64_t short_length =
      nest.columns() < short_row && nest.rows() > 2 * short_row ? nest.columns() : 0;
  share_out(nest, work_per_element(formula), [&](Range rows, Range columns) {
    Program<T> program(formula, nest.streams(), commits, short_length);
    map_part(nest, rows, columns, [&](const Streams& at, int64_t height, int64_t width) {
      program.run(at, height, width);
    });
  });
}

}  // namespace

int64_t work_per_element(const Formula& formula) {
  int64_t work = 1;
  for (const Node& node : formula.nodes()) {
    const bool is_transcendental = (node.fn >= Fn::exp && node.fn <= Fn::erf) ||
                                   (node.fn >= Fn::pow && node.fn <= Fn::polygamma);
    work += is_transcendental ? 8 : 1;
  }
  return work;
}

[[gnu::flatten]] void map(const Formula& formula, DType compute, Operands inputs,
                          Operands outputs) {
  with_compute_type(compute, [&]<class T>(T) {
    if (outputs[0].layout->numel == 1) return map_one_element<T>(formula, inputs, outputs);
    if (!map_call_by_call<T>(formula, inputs, outputs)) map_arrays<T>(formula, inputs, outputs);
  });
}

void copy(const Operand& from, const Operand& to) {
  map(identity_formula(), compute_type(to.dtype), {&from, 1}, {&to, 1});
}

void execute(const Map& /*map*/, const Instruction& instruction) {
  map(*instruction.formula, instruction.compute, instruction.inputs, instruction.outputs);
}

}  // namespace tapewind::detail::cpu_backend
