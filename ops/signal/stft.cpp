// Short-time Fourier transforms.
#include "ops/signal/complex.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/fft.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// `count` frames of `size` samples, which start `hop` apart in a signal of `length`.
struct Framing {
  // [..., length] as [..., count, size]: a view, in which they overlap.
  Tensor frames_of(const Tensor& signal) const;
  // Its transpose, which adds up what overlaps.
  Tensor overlapped(const Tensor& frames) const;

  int64_t count, size, hop, length;
};

Tensor Framing::frames_of(const Tensor& signal) const {
  const Value& samples = value_of("stft", signal);
  const std::size_t last = samples.rank() - 1;
  Shape shape = samples.shape();
  shape.back() = count;
  shape.push_back(size);
  Strides strides = samples.layout.strides;
  strides[last + 1] = strides[last];
  strides[last] *= hop;
  return record("frames", view_of(samples, {shape, strides}), {signal},
                [*this](Backward& step) { return overlapped(step.grad()); });
}

// Each frame is cut into pieces of one hop. Those that fall on one place lie on a diagonal.
Tensor Framing::overlapped(const Tensor& frames) const {
  const int64_t pieces = (size - 1) / hop + 1;
  const int64_t width = pieces * hop;
  const int64_t places = count + pieces - 1;
  Shape shape = frames.shape();
  shape.erase(shape.size() - 1);
  shape.back() = places * hop;

  const Tensor rows = reshape(frames.detach(), {frames.numel() / (count * size), count, size});
  const ValueRef padded =
      contiguous(value_of("istft", pad(rows, {0, width - size, pieces - 1, pieces - 1})));
  const Layout diagonals({rows.size(0), places, pieces, hop},
                         {padded->layout.strides[0], width, width - hop, 1});
  const Tensor sums =
      sum(make_tensor(view_of(*padded, diagonals, rows.numel() != 0 ? width - hop : 0)), 2);
  const Tensor signal = pad(reshape(sums, shape), {0, length - shape.back()});
  return record("overlap_add", value_or_null(signal), {frames},
                [*this](Backward& step) { return frames_of(step.grad()); });
}

// Its size.
int64_t check_window(const char* op, const char* name, const Value& signal, const Tensor& window,
                     int64_t hop) {
  const Value& weights = value_of(op, window);
  require_floating(op, name, signal);
  require_floating(op, "window", weights);
  require_same_device(op, name, signal, "window", weights);
  if (weights.rank() != 1 || weights.numel() == 0) {
    fail("{}: window is {}, but must have one axis, which is not empty", op, weights.shape());
  }
  if (hop < 1) fail("{}: hop is {}, but must be at least 1", op, hop);
  return weights.numel();
}

// `pad` would look up every sample, and its gradient scatter them.
Tensor reflected(const Tensor& x, int64_t margin) {
  return cat({flip(slice(x, -1, 1, margin + 1), -1), x, flip(slice(x, -1, -margin - 1, -1), -1)},
             -1);
}

Complex with_last_axes_swapped(const Complex& z) {
  return {transpose(z.real, -1, -2), transpose(z.imag, -1, -2)};
}

}  // namespace

Complex fft::stft(const Tensor& x, const Tensor& window, int64_t hop) {
  const int64_t size = check_window("stft", "x", value_of("stft", x), window, hop);
  if (x.ndim() == 0 || x.size(-1) <= size / 2) {
    fail("stft: x is {}, but a window of {} needs [..., samples] with more than {}", x.shape(),
         size, size / 2);
  }
  const DType dtype = restored(promote(x.dtype(), window.dtype()));
  const Tensor signal = reflected(widened(x), size / 2);
  const int64_t length = signal.size(-1);
  const int64_t count = (length - size) / hop + 1;
  const Framing framing{count, size, count > 1 ? hop : size, length};
  return rounded_to(dtype,
                    with_last_axes_swapped(rfft(framing.frames_of(signal) * widened(window))));
}

Tensor fft::istft(const Complex& z, const Tensor& window, int64_t hop, int64_t length) {
  require_complex("istft", z);
  const int64_t size = check_window("istft", "z", value_of("istft", z.real), window, hop);
  if (z.real.ndim() < 2 || z.real.size(-2) != size / 2 + 1 || z.real.size(-1) == 0) {
    fail("istft: z is {}, but a window of {} needs [..., {}, frames]", z.real.shape(), size,
         size / 2 + 1);
  }
  if (hop > size) fail("istft: hop is {}, which leaves gaps between windows of {}", hop, size);
  if (length < 1) fail("istft: length is {}, but must be at least 1", length);
  const DType dtype = restored(promote(z.real.dtype(), window.dtype()));
  const int64_t count = z.real.size(-1);
  const Framing framing{count, size, hop, size + (count - 1) * hop};
  const auto centred = [&](const Tensor& frames) {
    return slice(framing.overlapped(frames), -1, size / 2,
                 size / 2 + std::min(length, framing.length));
  };

  // The window is measured in its greatest weight, or its squares might leave the range.
  const Tensor unit = max(abs(widened(window.detach())));
  const Tensor weights = widened(window) / unit;
  const Tensor sums = centred(irfft(with_last_axes_swapped(widened(z)), size) * weights);
  const Tensor envelope = centred(expand(pow(weights, 2), {count, size})) * unit;
  return rounded_to(dtype, pad(sums / envelope, {0, length - sums.size(-1)}));
}

}  // namespace tapewind
