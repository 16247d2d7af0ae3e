#include "backends/cuda/lowering/cudnn.hpp"
#include "backends/cuda/lowering/lines.hpp"
#include "backends/cuda/lowering/lower.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel softmax_kernel{"softmax.cuh", "Softmax"};
constexpr Kernel staged_kernel{"softmax.cuh", "StagedSoftmax"};
constexpr Kernel softmax_stand_in{"row_stand_ins.cuh", "SoftmaxStandIn", "Softmax"};

constexpr int64_t most_staged_bytes = 128;  // Of a row, over all inputs.
constexpr int64_t fewest_staged_rows = 1 << 15;

void lower_pass(const SoftmaxPass& pass, const Instruction& instruction, Launcher& launcher) {
  const DType x = instruction.inputs[0].dtype;
  const DType gradient = instruction.inputs.back().dtype;
  const DType out = instruction.outputs[0].dtype;
  const bool converts = gradient != pass.dtype || out != pass.dtype;
  if (launcher.target().route == Route::vendor && !converts && Cudnn::takes(pass)) {
    return launcher.call_vendor([pass](Vendor& vendor) { vendor.get<Cudnn>().softmax(pass); });
  }
  const AxisSplit& split = pass.split;
  const int64_t lines = split.outer * split.inner;
  const bool is_log = pass.kind == Softmax::Kind::log;
  const LineWork work{
      .split = split,
      .dtype = pass.dtype,
      .inputs = pass.is_backward ? 2 : 1,
      .is_aligned = pass.x.is_aligned() && pass.gradient.is_aligned() && pass.out.is_aligned()};
  const auto launch = [&](Call& call) {
    launcher.launch(
        call.pass(pass.x, pass.gradient, pass.out).fix(lines, split.length, split.inner));
  };

  const int width = widest_pack(pass.dtype);
  const int64_t row_bytes = split.length * work.inputs * static_cast<int64_t>(size_of(pass.dtype));
  const bool is_staged = !converts && split.inner == 1 && split.length % width != 0 &&
                         row_bytes <= most_staged_bytes && lines >= fewest_staged_rows &&
                         work.is_aligned;
  const int64_t packs = ceil_div(split.length, width);
  const LineLayout layout = is_staged ? LineLayout{.depth = static_cast<int>(packs) * width}
                                      : choose_layout(work, launcher.target());
  if (launcher.target().wants_stand_ins && layout.has_stand_in()) {
    Call call(softmax_stand_in, pass.dtype, x, gradient, out, pass.is_backward, is_log);
    layout.apply_to_stand_in(call, split, pass.dtype);
    return launch(call);
  }
  if (is_staged) {
    Call call(staged_kernel, pass.dtype, pass.is_backward, is_log, packs);
    call.blocks = ceil_div(lines, default_threads);
    call.shared_bytes = static_cast<std::size_t>(default_threads * row_bytes);
    return launch(call);
  }
  Call call(softmax_kernel, pass.dtype, x, gradient, out, index_type(lines * split.length),
            pass.is_backward, is_log);
  layout.apply(call, split, pass.dtype);
  launch(call);
}

SoftmaxPass pass_of(Softmax softmax, const Instruction& instruction) {
  const bool is_backward = instruction.inputs.size() == 2;
  return {.kind = softmax.kind,
          .is_backward = is_backward,
          .dtype = instruction.compute,
          .split = split_at(instruction.inputs[0].shape(), softmax.axis),
          .x = instruction.inputs[0],
          .gradient = is_backward ? Word(instruction.inputs[1]) : Word(),
          .out = instruction.outputs[0]};
}

}  // namespace

void lower(Softmax kind, const Instruction& instruction, Launcher& launcher) {
  lower_pass(pass_of(kind, instruction), instruction, launcher);
}

void lower(SoftmaxBackward kind, const Instruction& instruction, Launcher& launcher) {
  lower_pass(pass_of(kind.forward, instruction), instruction, launcher);
}

}  // namespace tapewind::detail::cuda_backend
