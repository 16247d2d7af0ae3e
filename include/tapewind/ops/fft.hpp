/// Discrete Fourier transforms of any length from 1 up, with NumPy's signs and scaling: only the
/// inverse ones divide by the length. Integers become float32.
#pragma once

#include "tapewind/ops/complex.hpp"

namespace tapewind::fft {

Complex fft(const Complex& z, int64_t axis = -1);
Complex ifft(const Complex& z, int64_t axis = -1);

/// Of n real samples, the first n / 2 + 1 frequencies. The others mirror them.
Complex rfft(const Tensor& x, int64_t axis = -1);
/// The way back, to `length` samples. z is cut, or padded with zeros, to length / 2 + 1
/// frequencies.
Tensor irfft(const Complex& z, int64_t length, int64_t axis = -1);

/// Of x [..., samples] and a window [n]: the `rfft` of a frame around every `hop`-th sample, times
/// the window, as [..., n / 2 + 1, frames]. x is reflected at its ends, so it needs over n / 2
/// samples.
Complex stft(const Tensor& x, const Tensor& window, int64_t hop);
/// The way back, to [..., length], by least squares. `hop` is at most n. A sample where every
/// frame's window is 0 is NaN, and those past the last frame are 0.
Tensor istft(const Complex& z, const Tensor& window, int64_t hop, int64_t length);

}  // namespace tapewind::fft
