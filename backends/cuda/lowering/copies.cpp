// Concat and SliceUpdate.
#include <algorithm>

#include "backends/cuda/lowering/elementwise.hpp"
#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel concat_kernel{"copies.cuh", "Concat", "Copies"};
constexpr Kernel slice_update_kernel{"copies.cuh", "SliceUpdate", "Patch"};

// A part this large repays a launch of its own, with wide accesses.
constexpr int64_t least_lone_elements = 1 << 19;
constexpr std::size_t most_table_words = Call::max_words - (4 + 4 * max_rank);

bool is_lone(const Operand& part) { return part.layout->numel >= least_lone_elements; }

// Neighbouring parts of a concatenation that are copied by one launch.
struct PartRun {
  // As many of the first as one can take.
  PartRun(std::span<const Operand> rest, std::size_t axis)
      : shape(rest[0].shape()), rank(std::max<std::size_t>(shape.size(), 2)) {
    const Layout* const first = rest[0].layout;
    std::size_t count = 1;
    for (; count < rest.size() && !is_lone(rest[0]) && !is_lone(rest[count]); ++count) {
      const Layout* const next = rest[count].layout;
      const bool still_shared = shares_layout && (next == first || *next == *first);
      if ((count + 1) * (still_shared ? 1 : 2 + rank) > most_table_words) break;
      shares_layout = still_shared;
      shape[axis] += next->shape[axis];
    }
    parts = rest.first(count);
  }

  std::span<const Operand> parts;
  Shape shape;       // Of them all.
  std::size_t rank;  // The kernel's.
  bool shares_layout = true;
};

Call concat_call(const PartRun& run, std::size_t axis, const Word& to, const Operand& whole,
                 const Target& target) {
  const auto on_kernel_axes = [&](const Strides& strides) {
    return std::span(strides).first(run.rank);
  };
  PooledVector<Word> table(run.parts.begin(), run.parts.end());
  int64_t extent = std::max(extent_of(whole), extent_of(run.parts[0]));
  if (!run.shares_layout) {
    table.reserve(run.parts.size() * (2 + run.rank));
    for (int64_t start = 0; const Operand& part : run.parts) {
      table.push_back(Word::constant(std::exchange(start, start + part.shape()[axis])));
      for (const int64_t stride : on_kernel_axes(part.layout->strides))
        table.push_back(Word::constant(stride));
      extent = std::max(extent, extent_of(part));
    }
  }
  Shape shape = run.shape;
  if (shape.size() < run.rank) shape.push_back(1);
  const int64_t count = Layout(shape).numel;
  Strides on_axis{};
  on_axis[axis] = 1;

  Call call(concat_kernel, whole.dtype, index_type(extent), run.rank);
  call.fix(count).fix_each(shape).fix_each(on_kernel_axes(on_axis));
  call.pass(to).fix_each(on_kernel_axes(whole.layout->strides));
  call.fix(run.parts.size(), run.shares_layout ? run.parts[0].shape()[axis] : 0);
  call.fix_each(on_kernel_axes(run.parts[0].layout->strides));
  call.pass_table(table, target.wants_stand_ins);
  call.blocks = ceil_div(count, default_threads);
  return call;
}

}  // namespace

void lower(Concat kind, const Instruction& instruction, Launcher& launcher) {
  const Target& target = launcher.target();
  const Operand& whole = instruction.outputs[0];
  const Strides& strides = whole.layout->strides;
  const int64_t bytes_per_position =
      strides[kind.axis] * static_cast<int64_t>(size_of(whole.dtype));

  Word to = whole;
  for (std::span<const Operand> rest = instruction.inputs; !rest.empty();) {
    const PartRun run(rest, kind.axis);
    if (run.parts.size() > 1 || rest[0].word != to.value()) {
      launcher.launch_beside(is_lone(rest[0])
                                 ? copy_call(rest[0], to, whole.dtype, run.shape, strides, target)
                                 : concat_call(run, kind.axis, to, whole, target));
    }
    to = to.plus(run.shape[kind.axis] * bytes_per_position);
    rest = rest.subspan(run.parts.size());
  }
}

void lower(SliceUpdate kind, const Instruction& instruction, Launcher& launcher) {
  const Operand& base = instruction.inputs[0];
  const Operand& part = instruction.inputs[1];
  const Operand& whole = instruction.outputs[0];
  if (!base.is_array() || base.word != whole.word) {
    launcher.launch(copy_call(base, whole, whole.dtype, whole.shape(), whole.layout->strides,
                              launcher.target()));
  }

  Shape shape = part.shape();
  std::array strides{part.layout->strides, whole.layout->strides, Strides{}};
  auto& [part_strides, whole_strides, on_axis] = strides;
  const int64_t axis_stride = std::exchange(whole_strides[kind.axis], 0);
  on_axis[kind.axis] = 1;
  coalesce_for_kernel(shape, strides);

  Call call(slice_update_kernel, whole.dtype,
            index_type(std::max(extent_of(part), extent_of(whole))), shape.size(), kind.adds);
  call.fix(part.layout->numel).fix_each(shape);
  call.pass(part).fix_each(on_axes(part_strides, shape));
  call.pass(whole).fix_each(on_axes(whole_strides, shape));
  call.fix_each(on_axes(on_axis, shape)).fix(axis_stride);
  call.pass(instruction.inputs[2], instruction.inputs[3]);
  call.set_threads(part.layout->numel);
  launcher.launch(call);
}

}  // namespace tapewind::detail::cuda_backend
