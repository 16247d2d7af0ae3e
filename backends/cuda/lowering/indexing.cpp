#include <algorithm>
#include <bit>

#include "backends/cuda/lowering/elementwise.hpp"
#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel gather_kernel{"indexing.cuh", "Gather"};
constexpr Kernel scatter_add_kernel{"indexing.cuh", "ScatterAdd"};
constexpr Kernel scatter_kernel{"scatter.cuh", "Scatter"};
constexpr Kernel fixed_point_kernel{"scatter.cuh", "ScatterFixedPoint", "ScatterAdd"};
constexpr Kernel add_fixed_point_kernel{"scatter.cuh", "AddFixedPoint", "ScatterAdd"};
constexpr Kernel by_thread_kernel{"scatter.cuh", "ScatterByThread", "Scatter"};
constexpr Kernel by_block_kernel{"scatter.cuh", "ScatterByBlock", "Scatter"};

// Some axes of a scatter, with the strides of its values, indices and result.
struct ScatterAxes {
  Shape shape;
  std::array<Strides, 3> strides{};
  int64_t count = 1;

  void take(std::size_t axis, const std::array<const Layout*, 3>& arrays) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      strides[i][shape.size()] = arrays[i]->strides[axis];
    }
    shape.push_back(arrays[0]->shape[axis]);
    count *= shape.back();
  }
  void append_to(Call& call) const {
    call.fix(count).fix_each(shape);
    for (const Strides& steps : strides) call.fix_each(on_axes(steps, shape));
  }
};

void copy_base(const Instruction& instruction, Launcher& launcher) {
  const Operand& result = instruction.outputs[0];
  launcher.launch(copy_call(instruction.inputs[2], result, result.dtype, result.shape(),
                            result.layout->strides, launcher.target()));
}

void add_in_order(ScatterAdd kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& values = instruction.inputs[0];
  const Operand& indices = instruction.inputs[1];
  const Operand& result = instruction.outputs[0];
  const Target& target = launcher.target();
  const std::array arrays{values.layout, indices.layout, result.layout};
  ScatterAxes lists;
  ScatterAxes columns;
  for (std::size_t axis = 0; axis < values.shape().size(); ++axis) {
    if (axis != kind.axis)
      (indices.layout->strides[axis] != 0 ? lists : columns).take(axis, arrays);
  }
  coalesce_for_kernel(lists.shape, lists.strides);
  coalesce_for_kernel(columns.shape, columns.strides);

  // Every owner reads the whole list, so there are only as many as fill the GPU.
  const int64_t length = values.shape()[kind.axis];
  const int64_t limit = result.shape()[kind.axis];
  const int64_t warps = lists.count * ceil_div(columns.count, warp_size);
  const bool has_one_column = columns.count == 1;
  const int64_t useful = std::min(limit, ceil_div(length, has_one_column ? 256 : 4));
  const int64_t owners = power_of_two_for(useful, ceil_div(int64_t{target.sm_count} * 16, warps));

  Call call(scatter_add_kernel, result.dtype, lists.shape.size(), columns.shape.size(),
            has_one_column);
  call.pass(values, indices, result, target.faults).fix(length);
  for (const Layout* array : arrays) call.fix(array->strides[kind.axis]);
  call.fix(limit, owners);
  lists.append_to(call);
  columns.append_to(call);
  call.blocks = ceil_div(warps * owners, default_threads / warp_size);
  launcher.launch(call);
}

TemplateArgument index_type_for(const Instruction& scatter) {
  return index_type(std::max(
      {extent_of(scatter.inputs[0]), extent_of(scatter.inputs[1]), extent_of(scatter.outputs[0])}));
}

// A call of kernels/scatter.cuh, up to its kernel's own arguments.
Call for_each_value(const Kernel& kernel, int pass, std::size_t axis,
                    const Instruction& instruction, const Target& target) {
  const Operand& values = instruction.inputs[0];
  const Operand& indices = instruction.inputs[1];
  const Layout& result = *instruction.outputs[0].layout;
  Shape shape = values.shape();
  std::array strides{values.layout->strides, indices.layout->strides, result.strides, Strides{}};
  strides[2][axis] = 0;
  strides[3][axis] = 1;
  coalesce_for_kernel(shape, strides);

  Call call(kernel, pass, values.dtype, index_type_for(instruction), shape.size());
  call.fix(values.layout->numel).fix_each(shape);
  call.pass(values).fix_each(on_axes(strides[0], shape));
  call.pass(indices).fix_each(on_axes(strides[1], shape));
  call.fix_each(on_axes(strides[2], shape)).fix_each(on_axes(strides[3], shape));
  call.fix(result.shape[axis], result.strides[axis]).pass(target.faults);
  call.blocks = ceil_div(values.layout->numel, default_threads);
  return call;
}

void add_in_fixed_point(ScatterAdd kind, const Instruction& instruction, Launcher& launcher) {
  const Target& target = launcher.target();
  const Operand& result = instruction.outputs[0];
  const int64_t count = result.layout->numel;
  const int64_t copies = power_of_two_for((1 << 16) / count, 64);
  const int64_t sum_words = copies * count * (result.dtype == DType::float64 ? 2 : 1);
  const int64_t words = ceil_div(sum_words + ceil_div(count, 2), pack_width) * pack_width;
  const Word sums = launcher.scratch(static_cast<std::size_t>(words) * sizeof(int64_t));
  static const Operand zero = Operand::number(0);
  launcher.launch_beside(copy_call(zero, sums, DType::int64, {words}, {1}, target));

  // The rest of a word is room for the carries.
  const auto length = static_cast<std::uint64_t>(instruction.inputs[0].shape()[kind.axis]);
  const int64_t bits = 62 - static_cast<int64_t>(std::bit_width(length));
  const auto with_sums = [&](Call call) {
    return call.pass(sums.plus(sum_words * int64_t{sizeof(int64_t)}), sums)
        .fix(count, copies, bits);
  };
  for (const int pass : {0, 1}) {
    launcher.launch(
        with_sums(for_each_value(fixed_point_kernel, pass, kind.axis, instruction, target)));
  }
  Call last = with_sums(Call(add_fixed_point_kernel, result.dtype));
  last.blocks = ceil_div(count, default_threads);
  launcher.launch(last.pass(result));
}

// False if the lines are too few, or suit neither a thread nor a block.
bool scatter_by_lines(bool adds, std::size_t axis, const Instruction& instruction,
                      Launcher& launcher) {
  const std::array operands{instruction.inputs.data(), &instruction.inputs[1],
                            instruction.outputs.data()};
  const std::array arrays{operands[0]->layout, operands[1]->layout, operands[2]->layout};
  ScatterAxes lines;
  for (std::size_t other = 0; other < arrays[0]->rank(); ++other) {
    if (other != axis) lines.take(other, arrays);
  }
  coalesce_for_kernel(lines.shape, lines.strides);

  const Target& target = launcher.target();
  const int64_t length = arrays[0]->shape[axis];
  const int64_t limit = arrays[2]->shape[axis];
  const bool is_last = arrays[2]->strides[axis] == 1;
  const bool suits_threads =
      lines.count >= int64_t{target.sm_count} * default_threads && length <= (is_last ? 16 : 1024);
  const bool suits_blocks = is_last && lines.count >= target.sm_count && length >= 128 &&
                            length < (1 << 20) && limit <= std::min<int64_t>(4 * length, 2048);
  if (!suits_threads && !suits_blocks) return false;

  const DType dtype = operands[2]->dtype;
  Call call(suits_threads ? by_thread_kernel : by_block_kernel, adds, dtype,
            index_type_for(instruction), lines.shape.size());
  call.fix(lines.count).fix_each(lines.shape);
  for (std::size_t i = 0; i < operands.size(); ++i)
    call.pass(*operands[i]).fix_each(on_axes(lines.strides[i], lines.shape));
  call.fix(length);
  for (const Layout* array : arrays) call.fix(array->strides[axis]);
  call.fix(limit).pass(target.faults);
  call.blocks = suits_threads ? ceil_div(lines.count, default_threads) : lines.count;
  if (!suits_threads)
    call.shared_bytes = static_cast<std::size_t>(limit) * (4 + (adds ? 2 * size_of(dtype) : 0));
  launcher.launch(call);
  return true;
}

}  // namespace

void lower(Gather kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& source = instruction.inputs[0];
  const Operand& indices = instruction.inputs[1];
  const Operand& result = instruction.outputs[0];
  Shape shape = result.shape();
  std::array strides{source.layout->strides, indices.layout->strides};
  const int64_t axis_stride = std::exchange(strides[0][kind.axis], 0);
  coalesce_for_kernel(shape, strides);

  const int widest = 16 / static_cast<int>(size_of(result.dtype));
  const bool packs = !launcher.target().wants_stand_ins && result.layout->numel >= (1 << 15) &&
                     strides[1][shape.size() - 1] == 0 && axis_stride % widest == 0 &&
                     is_packed(source, shape, strides[0], shape.size() - 1, widest) &&
                     Word(result).is_aligned();
  const int width = packs ? widest : 1;
  Call call(gather_kernel, result.dtype,
            index_type(std::max(extent_of(source), extent_of(indices))), shape.size(), width);
  call.fix(result.layout->numel).fix_each(shape);
  call.pass(source).fix_each(on_axes(strides[0], shape));
  call.pass(indices).fix_each(on_axes(strides[1], shape));
  call.fix(source.shape()[kind.axis], axis_stride).pass(result, launcher.target().faults);
  call.set_threads(result.layout->numel / width);
  launcher.launch(call);
}

void lower(ScatterAdd kind, const Instruction& instruction, Launcher& launcher) {
  copy_base(instruction, launcher);
  if (scatter_by_lines(true, kind.axis, instruction, launcher)) return;
  const Layout& values = *instruction.inputs[0].layout;
  const int64_t length = values.shape[kind.axis];
  // Fixed point takes more launches, and more passes over the result.
  const bool is_dense = instruction.outputs[0].layout->numel <= 4 * values.numel;
  const bool is_long =
      length > (is_dense ? 4096 : 32768) || (is_dense && length > 512 && values.numel > (1 << 20));
  (is_long ? add_in_fixed_point : add_in_order)(kind, instruction, launcher);
}

void lower(Scatter kind, const Instruction& instruction, Launcher& launcher) {
  copy_base(instruction, launcher);
  if (scatter_by_lines(false, kind.axis, instruction, launcher)) return;
  const Operand& result = instruction.outputs[0];
  const bool is_huge = index_type_for(instruction).value == 64;
  void* const claims =
      launcher.scratch(static_cast<std::size_t>(result.layout->numel) * (is_huge ? 8 : 4));
  for (const int pass : {0, 1, 2}) {
    const Call call =
        for_each_value(scatter_kernel, pass, kind.axis, instruction, launcher.target())
            .pass(claims, result);
    pass == 0 ? launcher.launch_beside(call) : launcher.launch(call);
  }
}

}  // namespace tapewind::detail::cuda_backend
