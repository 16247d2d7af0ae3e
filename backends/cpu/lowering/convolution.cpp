#include "backends/cpu/lowering/convolution.hpp"

#include <array>

#include "backends/cpu/lowering/execute.hpp"
#include "core/support/scratch.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

void convolve_channels_last(const ConvolutionCase& work) {
  work.is_depthwise() ? convolve_depthwise(work) : convolve_pixels(work);
}

// Room for a contiguous array's elements with the channels last.
class Turned {
 public:
  explicit Turned(const Operand& array)
      : array_(array), room_(array.layout->numel * static_cast<int64_t>(size_of(array.dtype))) {}

  Operand operand() const { return Operand::array(room_.data(), layout_, array_.dtype); }
  void fill() const {
    const Layout from = with_channels_last(*array_.layout);
    copy(Operand::array(array_.data(), from, array_.dtype),
         Operand::array(room_.data(), dense_, array_.dtype));
  }

 private:
  const Operand& array_;
  Scratch<std::byte> room_;
  Layout dense_{with_channels_last(*array_.layout).shape};
  Layout layout_ = with_channels_second(dense_);
};

}  // namespace

// Then a vector holds channels, and so is full whatever the image's size and the stride.
bool prefers_channels_last(const ConvolutionCase& work) {
  if (work.is_depthwise()) return work.groups >= 16;
  // Planes read the filters as they lie. On one small image, packing those is most of the traffic.
  const int64_t pixels =
      work.in_channels * work.image.area() + work.out_channels * work.windows.area();
  if (work.batch == 1 && work.windows.area() >= 32 && work.out_channels * work.filter_size > pixels)
    return false;
  return std::min(work.in_channels, work.out_channels) >= 32;
}

void execute(const Convolution& convolution, const Instruction& instruction) {
  const ConvolutionCase work(convolution, instruction);
  if (convolution.channels_last) return convolve_channels_last(work);
  const bool is_wide_product = is_plain_product(work) && work.windows.area() >= 128;
  if (is_wide_product || !prefers_channels_last(work)) return convolve_planes(work);

  const Turned first(instruction.inputs[0]);
  const Turned second(instruction.inputs[1]);
  const Turned result(instruction.outputs[0]);
  first.fill();
  second.fill();
  const std::array inputs{first.operand(), second.operand()};
  const Operand output = result.operand();
  const Instruction turned{static_cast<const Action&>(instruction), inputs, {&output, 1}};
  convolve_channels_last({convolution, turned});
  copy(output, instruction.outputs[0]);
}

}  // namespace tapewind::detail::cpu_backend
