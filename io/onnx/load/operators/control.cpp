// Branches and loops, which are C++'s own, and the sequences that they pass around.
#include <algorithm>

#include "io/onnx/load/call.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

const Block& block_of(const Call& call, std::string_view name) {
  for (const Block& block : call.node.blocks) {
    if (block.name == name) return block;
  }
  fail("it has no {}", name);
}

Data inputs_between(const Call& call, std::size_t first, std::size_t last) {
  Data data;
  for (; first < last; ++first) data.push_back(call.datum(first));
  return data;
}

void give_all(Call& call, const Data& data) {
  for (std::size_t output = 0; output < data.size(); ++output) call.give(output, data[output]);
}

Tensor run_if(Call& call) {
  const Block& branch = block_of(call, call.integer(0) != 0 ? "then_branch" : "else_branch");
  require_count("outputs", call.node.outputs.size(), branch.outputs.size());
  give_all(call, call.machine.run(branch, {}));
  return {};
}

// The turns of a body whose outputs are the next state, and then values that are collected.
class Turns {
 public:
  Turns(Call& call, Data first)
      : state(std::move(first)), call_(call), body_(block_of(call, "body")) {
    if (body_.outputs.size() < state.size()) fail("its body has too few outputs");
    collected_.resize(body_.outputs.size() - state.size());
  }

  std::size_t collected_count() const { return collected_.size(); }

  void take(Data inputs) {
    const std::size_t carried = state.size();
    state = call_.machine.run(body_, std::move(inputs));
    for (std::size_t i = 0; i < collected_.size(); ++i) {
      collected_[i].push_back(call_.placed(state[carried + i]));
    }
    state.resize(carried);
  }

  Tensor stacked(std::size_t index, int64_t axis, bool is_reversed) {
    Tensors& parts = collected_[index];
    if (is_reversed) std::reverse(parts.begin(), parts.end());
    if (!parts.empty()) return stack(parts, axis);
    // Only the declaration says what a turn would have given.
    const Port& port = body_.outputs[state.size() + index];
    Shape shape(port.shape.value_or(Integers()));
    for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
    shape.insert(from_front(axis, std::ssize(shape) + 1), 0);
    return zeros(shape, call_.options(port.dtype.value_or(DType::float32)));
  }

  Data state;

 private:
  Call& call_;
  const Block& body_;
  std::vector<Tensors> collected_;
};

Datum on_host(Number number, DType dtype) {
  const AtOnce at_once;
  return {scalar(number, {dtype}), true};
}

// The condition is the first of the state.
Tensor run_loop(Call& call) {
  if (!call.has(0) && !call.has(1))
    fail("it has neither a count nor a condition, and would never end");
  Data first = inputs_between(call, 1, std::max<std::size_t>(call.node.inputs.size(), 2));
  if (!call.has(1)) first[0] = on_host(1, DType::boolean);
  Turns turns(call, std::move(first));
  const int64_t count = call.integer(0, to_the_end);
  for (int64_t turn = 0; turn < count && (!call.has(1) || element_of<bool>(turns.state[0]));
       ++turn) {
    Data inputs{on_host(turn, DType::int64)};
    inputs.insert(inputs.end(), turns.state.begin(), turns.state.end());
    turns.take(std::move(inputs));
  }
  Data outputs(turns.state.begin() + 1, turns.state.end());
  for (std::size_t i = 0; i < turns.collected_count(); ++i)
    outputs.push_back({turns.stacked(i, 0, false)});
  give_all(call, outputs);
  return {};
}

Tensor run_scan(Call& call) {
  const std::size_t count = call.node.inputs.size();
  const std::size_t scanned =
      within("num_scan_inputs", call.integer("num_scan_inputs"), 1, static_cast<int64_t>(count));
  const auto list = [&](const char* name, std::size_t size) {
    Integers given = call.has(name) ? call.integers(name) : Integers(size);
    require_count(name, given.size(), size);
    return given;
  };
  const Integers axes = list("scan_input_axes", scanned);
  const Integers backward = list("scan_input_directions", scanned);
  Tensors sequences;
  for (std::size_t i = count - scanned; i < count; ++i) sequences.push_back(call[i]);
  const int64_t steps = sequences[0].size(axes[0]);
  for (std::size_t i = 0; i < scanned; ++i)
    within("a sequence's length", sequences[i].size(axes[i]), steps, steps);

  Turns turns(call, inputs_between(call, 0, count - scanned));
  for (int64_t step = 0; step < steps; ++step) {
    Data inputs = turns.state;
    for (std::size_t i = 0; i < scanned; ++i) {
      inputs.push_back({select(sequences[i], axes[i], backward[i] != 0 ? -1 - step : step)});
    }
    turns.take(std::move(inputs));
  }
  const Integers output_axes = list("scan_output_axes", turns.collected_count());
  const Integers reversed = list("scan_output_directions", turns.collected_count());
  Data outputs = turns.state;
  for (std::size_t i = 0; i < turns.collected_count(); ++i) {
    outputs.push_back({turns.stacked(i, output_axes[i], reversed[i] != 0)});
  }
  give_all(call, outputs);
  return {};
}

const Tensors& sequence_in(const Call& call) {
  if (!call.datum(0).sequence) fail("its input is not a sequence");
  return *call.datum(0).sequence;
}

Tensor give_sequence(Call& call, Tensors parts) {
  call.give(0, Datum{.sequence = std::make_shared<const Tensors>(std::move(parts))});
  return {};
}

int64_t sequence_position(int64_t position, int64_t size, int64_t last) {
  return within("the position", position, -size, last) < 0 ? position + size : position;
}

Tensor run_sequence_at(Call& call) {
  const Tensors& parts = sequence_in(call);
  return parts[sequence_position(call.integer(1), std::ssize(parts), std::ssize(parts) - 1)];
}

Tensor run_sequence_insert(Call& call) {
  Tensors parts = sequence_in(call);
  const int64_t size = std::ssize(parts);
  parts.insert(parts.begin() + sequence_position(call.integer(2, size), size, size), call[1]);
  return give_sequence(call, std::move(parts));
}

Tensor run_sequence_erase(Call& call) {
  Tensors parts = sequence_in(call);
  const int64_t size = std::ssize(parts);
  parts.erase(parts.begin() + sequence_position(call.integer(1, -1), size, size - 1));
  return give_sequence(call, std::move(parts));
}

Tensor run_split_to_sequence(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  if (call.has(1) && call.datum(1).tensor.ndim() > 0)
    return give_sequence(call, split(x, call.integers(1), axis));
  Tensors parts = split(x, call.integer(1, 1), axis);
  if (!call.has(1) && !call.flag("keepdims", true)) {
    for (Tensor& part : parts) part = squeeze(part, axis);
  }
  return give_sequence(call, std::move(parts));
}

Tensor run_concat_from_sequence(Call& call) {
  const int64_t axis = call.integer("axis");
  return call.flag("new_axis") ? stack(sequence_in(call), axis) : cat(sequence_in(call), axis);
}

Tensor run_optional_get_element(Call& call) {
  call.give(0, call.datum(0));
  return {};
}

constexpr Operator control_table[] = {
    {"If", "h", "then_branch else_branch", run_if, Site::device},
    {"Loop", "|hh*", "body", run_loop, Site::device},
    {"Scan", "x*",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     run_scan, Site::device, 9},
    {"SequenceEmpty", "", "dtype", [](Call& c) { return give_sequence(c, {}); }, Site::device},
    {"SequenceConstruct", "x*", "", [](Call& c) { return give_sequence(c, c.all_inputs()); },
     Site::device},
    {"SequenceLength", "x", "",
     [](Call& c) { return scalar(sequence_in(c).size(), {DType::int64}); }, Site::host},
    {"SequenceAt", "xh", "", run_sequence_at, Site::device},
    {"SequenceInsert", "xx|h", "", run_sequence_insert, Site::device},
    {"SequenceErase", "x|h", "", run_sequence_erase, Site::device},
    {"SplitToSequence", "x|h", "axis keepdims", run_split_to_sequence, Site::device},
    {"ConcatFromSequence", "x", "axis new_axis", run_concat_from_sequence, Site::device},
    {"OptionalHasElement", "|x", "", [](Call& c) { return scalar(c.has(0), {DType::boolean}); },
     Site::host},
    {"OptionalGetElement", "x", "", run_optional_get_element, Site::device},
};

}  // namespace

Operators control_operators() { return control_table; }

}  // namespace tapewind::detail::onnx::loading
