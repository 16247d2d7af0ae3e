// Fourier transforms and their windows. A last axis of size 2 holds complex numbers.
#include <numbers>

#include "io/onnx/load/call.hpp"
#include "tapewind/ops/fft.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

Complex as_complex(const Tensor& x) {
  const Tensor real = select(x, -1, 0);
  return {real,
          within("the last axis", x.size(-1), 1, 2) == 2 ? select(x, -1, 1) : zeros_like(real)};
}

Tensor as_pairs(const Complex& z) { return stack({z.real, z.imag}, -1); }

Tensor spectrum_of(const Tensor& x, int64_t axis, bool is_one_sided) {
  if (!is_one_sided) return as_pairs(fft::fft(as_complex(x), axis));
  if (x.size(-1) == 1) return as_pairs(fft::rfft(select(x, -1, 0), axis));
  return slice(spectrum_of(x, axis, false), axis, 0, x.size(axis) / 2 + 1);
}

Tensor transformed(const Call& call, Tensor x) {
  const int64_t axis =
      from_front(call.node.opset < 20 ? call.integer("axis", 1) : call.integer(2, -2), x.ndim());
  within("the axis", axis, 0, x.ndim() - 2);
  const int64_t size = x.size(axis);
  if (call.flag("inverse") && call.flag("onesided")) {
    return unsqueeze(fft::irfft(as_complex(x), call.integer(1, 2 * (size - 1)), axis), -1);
  }
  x = padded_along(x, axis, 0, within("dft_length", call.integer(1, size), 1) - size);
  if (call.flag("inverse")) return as_pairs(fft::ifft(as_complex(x), axis));
  return spectrum_of(x, axis, call.flag("onesided"));
}

// ONNX asks for a spectrum's zeros exactly, which float32 would lose beside its peaks.
Tensor run_dft(Call& call) {
  const Tensor x = call[0];
  return transformed(call, call.flag("inverse") ? x : x.to(DType::float64)).to(x.dtype());
}

// Unlike `fft::stft`, it neither centres its frames nor pads the signal.
Tensor run_stft(Call& call) {
  require_rank("the signal", call[0], 2, 3);
  const Tensor x = call[0].ndim() == 2 ? unsqueeze(call[0], 2) : call[0];
  const int64_t hop = within("frame_step", call.integer(1), 1);
  const int64_t size = within(
      "frame_length", call.integer(3, call.has(2) ? call[2].numel() : x.size(1)), 1, x.size(1));
  const TensorOptions there{.device = x.device()};
  const Tensor samples =
      unsqueeze(arange(0, x.size(1) - size + 1, hop, there), 1) + arange(size, there);
  const Tensor frames =
      reshape(index_select(x, 1, flatten(samples)), {x.size(0), samples.size(0), size, x.size(2)});
  return spectrum_of(call.has(2) ? frames * unsqueeze(call[2], 1) : frames, 2,
                     call.flag("onesided", true));
}

// a - b cos(angle) + c cos(2 angle)
Tensor cosine_window(const Call& call, double a, double b, double c) {
  const int64_t size = call.integer(0);
  const TensorOptions options = call.options(call.dtype("output_datatype", DType::float32));
  const double period = static_cast<double>(size) - (call.flag("periodic", true) ? 0 : 1);
  const Tensor angles =
      arange(size, {DType::float64, options.device}) * (2 * std::numbers::pi / period);
  return (a - b * cos(angles) + c * cos(2 * angles)).to(*options.dtype);
}

Tensor run_hamming_window(Call& call) {
  if (call.node.opset < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, call.real("alpha", 0.54), call.real("beta", 0.46), 0);
}

constexpr std::string_view of_window = "output_datatype periodic";

constexpr Operator signal_table[] = {
    {"DFT", "x|hh", "axis inverse onesided", run_dft},
    {"STFT", "xh|xh", "onesided", run_stft},
    {"HannWindow", "h", of_window, [](Call& c) { return cosine_window(c, 0.5, 0.5, 0); },
     Site::if_read},
    {"HammingWindow", "h", "alpha beta output_datatype periodic", run_hamming_window,
     Site::if_read},
    {"BlackmanWindow", "h", of_window, [](Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); },
     Site::if_read},
};

}  // namespace

Operators signal_operators() { return signal_table; }

}  // namespace tapewind::detail::onnx::loading
