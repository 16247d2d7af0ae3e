// Fourier. cuFFT takes three launches, and ends a plan's graph. So a small transform is summed
// directly, by one kernel that merges with its neighbours.
#include "backends/cuda/lowering/cufft.hpp"
#include "backends/cuda/lowering/elementwise.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "core/instructions/term.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr Kernel direct_fourier_kernel{"fourier.cuh", "DirectFourier", "Fourier"};
constexpr Kernel interleave_kernel{"fourier.cuh", "Interleave"};

void transform_directly(Fourier fourier, int64_t length, const Instruction& instruction,
                        Launcher& launcher) {
  const int64_t results = instruction.outputs[0].layout->numel;
  const int64_t lanes = power_of_two_for(ceil_div(length, 4), warp_size);
  Call call(direct_fourier_kernel, fourier.kind, fourier.normalises, instruction.compute);
  // A real operand stands in for its own imaginary part, which is never touched.
  call.pass(instruction.inputs.front(), instruction.inputs.back(), instruction.outputs.front(),
            instruction.outputs.back());
  call.fix(results, length, lanes);
  call.blocks = ceil_div(results * lanes, default_threads);
  launcher.launch(call);
}

void transform_by_cufft(Fourier fourier, int64_t length, const Instruction& instruction,
                        Launcher& launcher) {
  const DType dtype = instruction.compute;
  const bool from_real = fourier.kind == Fourier::Kind::from_real;
  const bool to_real = fourier.kind == Fourier::Kind::to_real;
  const Operand& input = instruction.inputs[0];
  const Operand& output = instruction.outputs[0];
  const auto room_for = [&](int64_t count) {
    return launcher.scratch(static_cast<std::size_t>(count) * size_of(dtype));
  };

  const int64_t count = (to_real ? input : output).layout->numel;
  void* const pairs = room_for(2 * count);
  const auto interleave = [&](bool joins, std::span<const Operand> parts) {
    Call call(interleave_kernel, joins, fourier.kind, fourier.normalises, dtype, index_type(count));
    call.pass(parts[0], parts[1], pairs).fix(count, length);
    call.blocks = ceil_div(count, interleave_depth * default_threads);
    launcher.launch(call);
  };
  // cuFFT reads and writes real samples in pairs, so those that are not aligned go through a copy.
  const Operand& samples = to_real ? output : input;
  void* const staged = (from_real || to_real) && !Word(samples).is_aligned()
                           ? room_for(samples.layout->numel)
                           : nullptr;
  const Word aligned = staged != nullptr ? Word(staged) : Word(samples);
  const auto copy = [&](const Word& from, const Word& to) {
    Elementwise work(identity_formula(), dtype, samples.shape());
    work.add_array(from, dtype, samples.layout->strides);
    work.add_array(to, dtype, samples.layout->strides);
    launcher.launch(map_call(std::move(work), launcher.target()));
  };

  Vendor* const vendor = launcher.target().vendor;
  const auto plan = vendor != nullptr
                        ? CufftPlan::find(*vendor, {fourier.kind, dtype, input.shape()[0], length})
                        : nullptr;
  void* const workspace =
      plan && plan->workspace_bytes() != 0 ? launcher.scratch(plan->workspace_bytes()) : nullptr;
  const Word in = from_real ? aligned : pairs;
  const Word out = to_real ? aligned : pairs;

  if (from_real && staged != nullptr) copy(samples, staged);
  if (!from_real) interleave(true, instruction.inputs);
  launcher.call_vendor([=](Vendor& /*vendor*/) { plan->run(in.data(), out.data(), workspace); });
  if (!to_real) interleave(false, instruction.outputs);
  if (to_real && staged != nullptr) copy(staged, samples);
}

}  // namespace

void lower(Fourier kind, const Instruction& instruction, Launcher& launcher) {
  constexpr int64_t longest_direct = 1024;
  constexpr double multiplications_per_term = 100;  // Each has a sine and a cosine.
  const Layout& result = *instruction.outputs[0].layout;
  const int64_t length = std::max(instruction.inputs[0].shape()[1], result.shape[1]);
  const double work =
      multiplications_per_term * static_cast<double>(length) * static_cast<double>(result.numel);
  const bool is_direct =
      length <= 2 || (length <= longest_direct && !launcher.target().leaves_to_vendor(work, false));
  (is_direct ? transform_directly : transform_by_cufft)(kind, length, instruction, launcher);
}

}  // namespace tapewind::detail::cuda_backend
