#include "backends/cpu/lowering/program.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tapewind::detail::cpu_backend {
namespace {

// Whether one operand of one node is all that reads the register.
bool has_one_use(const Formula& formula, Register value) {
  auto uses = std::count(formula.results().begin(), formula.results().end(), value);
  for (const Node& node : formula.nodes().subspan(value + 1 - formula.input_count())) {
    // A commit hands its operand on, to any number of readers.
    const int weight = node.fn == Fn::commit ? 2 : 1;
    for (const Register operand : node.operands) uses += operand == value ? weight : 0;
  }
  return uses == 1;
}

}  // namespace

template <class T>
Program<T>::Program(const Formula& formula, const Streams& streams, bool commits,
                    int64_t short_length)
    : short_length_(short_length),
      input_count_(formula.input_count()),
      stream_count_(input_count_ + formula.results().size()),
      next_place_(static_cast<Place>(input_count_ + formula.nodes().size())) {
  take_inputs(streams);
  take_nodes(formula, commits);
  take_results(formula, streams);
  assign_scratch();
}

template <class T>
void Program<T>::make_uniform(Place place, T value) {
  storage_[place] = Storage::uniform;
  uniforms_[place] = value;
  planes_[place] = {&uniforms_[place], 0, 0};
}

template <class T>
auto Program<T>::add_call(MapKernel kernel, const std::array<Place, 3>& operands, Place target)
    -> Place {
  storage_[target] = Storage::undecided;
  calls_[call_count_++] = {kernel, operands, target};
  return target;
}

template <class T>
void Program<T>::take_inputs(const Streams& streams) {
  for (Place input = 0; input < static_cast<Place>(input_count_); ++input) {
    const Stream& stream = streams[input];
    place_of_stream_[input] = place_of_register_[input] = input;
    storage_[input] = Storage::stream;
    if (stream.is_uniform) {
      make_uniform(input, read_as<T>(stream.plane.data, stream.dtype));
    } else if (!suits_kernels(stream)) {
      transposes_ = transposes_ || (stream.plane.column_stride > 1 && stream.plane.row_stride == 1);
      place_of_register_[input] =
          add_call(converter(stream.dtype, dtype_of<T>()), {input, input, input}, next_place_++);
    }
  }
}

template <class T>
void Program<T>::take_nodes(const Formula& formula, bool commits) {
  const KernelsOf<T>& table = kernels<T>();
  auto target = static_cast<Place>(input_count_);
  for (const Node& node : formula.nodes()) {
    place_of_register_[target] = target;
    if (node.fn == Fn::constant) {
      make_uniform(target++, convert<T>(node.constant));
      continue;
    }
    const std::size_t count = operand_count(node.fn);
    const Place a = place_of_register_[node.operands[0]];
    const Place b = count > 1 ? place_of_register_[node.operands[1]] : a;
    const Place c = count > 2 ? place_of_register_[node.operands[2]] : a;
    const auto is_uniform = [&](Place place) { return storage_[place] == Storage::uniform; };
    const auto fn = static_cast<std::size_t>(node.fn);
    if (node.fn == Fn::commit) {
      place_of_register_[target] = commits ? a : b;
    } else if (is_uniform(a) && is_uniform(b) && is_uniform(c)) {
      make_uniform(target, table.scalars[fn](uniforms_[a], uniforms_[b], uniforms_[c]));
    } else if (!fuse_with_last_call(node.fn, {a, b, c}, target, formula)) {
      add_call(table.maps.functions[fn], {a, b, c}, target);
    }
    ++target;
  }
}

// Makes one call of a node and the last call, if nothing else reads that and a kernel does both.
template <class T>
bool Program<T>::fuse_with_last_call(Fn fn, std::array<Place, 3> operands, Place target,
                                     const Formula& formula) {
  if (call_count_ == 0) return false;
  const MapKernels& maps = kernels<T>().maps;
  const KernelCall last = calls_[call_count_ - 1];
  const auto last_gives = [&](Place place, Fn first) {
    return place == last.target && last.kernel == maps.functions[static_cast<std::size_t>(first)] &&
           has_one_use(formula, place);
  };
  const auto is_plain_zero = [&](Place place) {
    return storage_[place] == Storage::uniform && uniforms_[place] == 0 &&
           !std::signbit(uniforms_[place]);
  };
  auto [a, b, c] = operands;
  const auto [x, y, unused] = last.operands;
  if (fn == Fn::add && a == last.target) std::swap(a, b);
  KernelCall both;
  if ((fn == Fn::add || fn == Fn::subtract) && last_gives(b, Fn::multiply)) {
    both = {fn == Fn::add ? maps.add_product : maps.subtract_product, {a, x, y}, target};
  } else if (fn == Fn::relu && last_gives(a, Fn::add)) {
    both = {maps.relu_of_sum, {x, y, x}, target};
  } else if (fn == Fn::where && is_plain_zero(b) && last_gives(a, Fn::less_equal)) {
    both = {maps.zero_if_at_most, {x, y, c}, target};
  } else {
    return false;
  }
  --call_count_;
  add_call(both.kernel, both.operands, target);
  return true;
}

template <class T>
void Program<T>::take_results(const Formula& formula, const Streams& streams) {
  const std::size_t count = formula.results().size();
  std::array<Place, Formula::max_results> values;
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = place_of_register_[formula.results()[i]];
    // Another result may be written over this input.
    if (count > 1 && storage_[values[i]] == Storage::stream) {
      values[i] =
          add_call(kernels<T>().maps.copy, {values[i], values[i], values[i]}, next_place_++);
    }
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Stream& output = streams[input_count_ + i];
    Place place = values[i];
    if (!can_write_directly(place, output, streams)) {
      place =
          add_call(converter(dtype_of<T>(), output.dtype), {place, place, place}, next_place_++);
    }
    storage_[place] = Storage::stream;
    place_of_stream_[input_count_ + i] = place;
  }
}

// Whether the call that computes `value` can put it in the output, and not in a temporary.
template <class T>
bool Program<T>::can_write_directly(Place value, const Stream& output,
                                    const Streams& streams) const {
  if (storage_[value] != Storage::undecided || !suits_kernels(output) ||
      output.plane.column_stride != 1) {
    return false;
  }
  for (std::size_t later = call_count_ - 1; calls_[later].target != value; --later) {
    for (const Place read : calls_[later].operands) {
      if (read < input_count_ && streams[read].plane.data == output.plane.data) return false;
    }
  }
  return true;
}

template <class T>
void Program<T>::assign_scratch() {
  // Going backward, a temporary takes a block where it is last read, and leaves it where it is
  // made.
  std::array<std::uint8_t, max_places> block_of;
  std::array<std::uint8_t, max_places> vacant;
  std::size_t vacant_count = 0;
  std::uint8_t block_count = 0;
  const auto assign_block = [&](Place place) {
    if (storage_[place] != Storage::undecided) return;
    storage_[place] = Storage::scratch;
    temporaries_[temporary_count_++] = place;
    block_of[place] = vacant_count != 0 ? vacant[--vacant_count] : block_count++;
  };
  for (std::size_t index = call_count_; index-- > 0;) {
    const KernelCall& call = calls_[index];
    assign_block(call.target);
    if (storage_[call.target] == Storage::scratch) vacant[vacant_count++] = block_of[call.target];
    for (const Place operand : call.operands) assign_block(operand);
  }
  if (temporary_count_ == 0) return;
  // Temporaries are a line further apart than they need be, or all would share the same cache sets.
  constexpr int64_t line = pool::alignment / sizeof(T);
  const int64_t share = std::uint32_t{scratch_size} / block_count;
  block_size_ = std::min(largest_block, (share / line - 1) * line);
  for (const Place place : std::span(temporaries_.data(), temporary_count_)) {
    planes_[place] = {&scratch_[block_of[place] * (block_size_ + line)], 0, 1};
  }
}

template <class T>
void Program<T>::run(const Streams& streams, int64_t rows, int64_t columns) {
  const auto run_block = [&](int64_t row, int64_t column, int64_t height, int64_t width) {
    for (std::size_t stream = 0; stream < stream_count_; ++stream) {
      if (!streams[stream].is_uniform)
        planes_[place_of_stream_[stream]] = streams[stream].from(row, column);
    }
    for (std::size_t i = 0; i < temporary_count_; ++i) planes_[temporaries_[i]].row_stride = width;
    for (const KernelCall& call : std::span(calls_.data(), call_count_)) {
      const auto [a, b, c] = call.operands;
      call.kernel(planes_[a], planes_[b], planes_[c], planes_[call.target], height, width);
    }
  };
  if (rows * columns <= block_size_ || (block_size_ == 0 && !transposes_)) {
    return run_block(0, 0, rows, columns);
  }
  // As one long row, blocks begin at whole vectors whatever the width.
  const auto has_no_gaps = [&](const Stream& stream) {
    return stream.is_uniform ||
           (stream.plane.column_stride == 1 && stream.plane.row_stride == columns);
  };
  if (std::all_of(streams.begin(), streams.begin() + stream_count_, has_no_gaps)) {
    columns *= std::exchange(rows, 1);
  }
  // A transposed operand is read in squares, so that all of each cache line is used.
  constexpr int64_t square_side = 32;
  const int64_t size = block_size_ != 0 ? block_size_ : largest_block;
  const int64_t width = std::min(columns, transposes_ ? std::min(size, square_side) : size);
  const int64_t height = size / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      run_block(row, column, std::min(height, rows - row), std::min(width, columns - column));
    }
  }
}

template class Program<float>;
template class Program<double>;
template class Program<int64_t>;

}  // namespace tapewind::detail::cpu_backend
