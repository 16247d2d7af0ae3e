#include "tapewind/ops/fft.hpp"

#include "ops/signal/complex.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

constexpr Fourier adjoint(Fourier fourier) {
  using enum FourierKind;
  constexpr std::array opposites{backward, forward, to_real, from_real};
  return {opposites[static_cast<std::size_t>(fourier.kind)], fourier.normalises};
}

// Along the last axis, where the signal has `length` samples. A real one has no imaginary part.
Complex fourier_transform(const char* op, Fourier fourier, const Complex& z, int64_t length) {
  const Value& given = value_of(op, z.real);
  Shape shape = given.shape();
  const int64_t items = given.numel() / shape.back();
  const Shape rows_in{items, shape.back()};
  shape.back() = fourier.kind == FourierKind::from_real ? length / 2 + 1 : length;

  const std::size_t input_count = fourier.kind == FourierKind::from_real ? 1 : 2;
  const std::size_t output_count = fourier.kind == FourierKind::to_real ? 1 : 2;
  const auto as_rows = [&](const Tensor& part) {
    return part.defined() ? view_of(*contiguous(value_of(op, part)), Layout(rows_in)) : ValueRef();
  };
  const std::array parts{as_rows(z.real), as_rows(z.imag)};
  std::array<ValueRef, 2> rows_out;
  for (std::size_t i = 0; i < output_count; ++i)
    rows_out[i] = new_value({items, shape.back()}, given.dtype, given.device);
  const std::array<Input, 2> inputs{parts[0], parts[1]};
  const std::array outputs{rows_out[0].get(), rows_out[1].get()};
  submit({fourier, given.dtype}, Inputs(inputs).first(input_count),
         Outputs(outputs).first(output_count));

  std::array<Tensor, 2> results;
  for (std::size_t i = 0; i < output_count; ++i)
    results[i] = make_tensor(view_of(*rows_out[i], Layout(shape)));
  const std::array<Use, 2> uses{z.real, z.imag};
  record_all(op, std::span(results).first(output_count), uses,
             [op, fourier, length](Backward& step) {
               Complex gradient{step.grad(0), {}};
               if (fourier.kind != FourierKind::to_real) {
                 gradient.imag = step.grad(1).defined() ? step.grad(1) : zeros_like(step.grad(0));
                 if (!gradient.real.defined()) gradient.real = zeros_like(gradient.imag);
               }
               const Complex back = fourier_transform(op, adjoint(fourier), gradient, length);
               if (step.needs(0)) step.give(0, back.real);
               if (step.needs(1)) step.give(1, back.imag);
             });
  return {results[0], results[1]};
}

// Takes a part to the form in which it is transformed, and the result back.
class TransformedAxis {
 public:
  TransformedAxis(const char* op, const Tensor& x, int64_t axis)
      : dtype_(value_of(op, x).dtype), axis_(axis) {
    if (x.ndim() == 0) fail("{}: the tensor has no axes", op);
    is_last_ = axis_index(op, axis, x.shape()) + 1 == x.shape().size();
    if (x.size(axis) == 0) fail("{}: axis {} of {} is empty", op, axis, x.shape());
  }

  Tensor enter(const Tensor& x) const {
    return swapped(is_floating(dtype_) ? widened(x) : x.to(DType::float32));
  }
  Complex enter(const Complex& z) const { return {enter(z.real), enter(z.imag)}; }
  Tensor leave(const Tensor& x) const { return rounded_to(restored(dtype_), swapped(x)); }
  Complex leave(const Complex& z) const { return {leave(z.real), leave(z.imag)}; }

 private:
  Tensor swapped(const Tensor& x) const { return is_last_ ? x : transpose(x, axis_, -1); }

  DType dtype_;
  int64_t axis_;
  bool is_last_ = true;
};

Complex complex_transform(const char* op, Fourier fourier, const Complex& z, int64_t axis) {
  require_complex(op, z);
  const TransformedAxis along(op, z.real, axis);
  return along.leave(fourier_transform(op, fourier, along.enter(z), z.real.size(axis)));
}

}  // namespace

Complex fft::fft(const Complex& z, int64_t axis) {
  return complex_transform("fft", {FourierKind::forward}, z, axis);
}

Complex fft::ifft(const Complex& z, int64_t axis) {
  return complex_transform("ifft", {FourierKind::backward, true}, z, axis);
}

Complex fft::rfft(const Tensor& x, int64_t axis) {
  const TransformedAxis along("rfft", x, axis);
  return along.leave(
      fourier_transform("rfft", {FourierKind::from_real}, {along.enter(x), {}}, x.size(axis)));
}

Tensor fft::irfft(const Complex& z, int64_t length, int64_t axis) {
  require_complex("irfft", z);
  const TransformedAxis along("irfft", z.real, axis);
  if (length < 1) fail("irfft: length is {}, but must be at least 1", length);
  Shape shape = z.real.shape();
  shape[axis] = length;
  require_addressable(shape);
  Complex spectrum = along.enter(z);
  if (const int64_t missing = length / 2 + 1 - z.real.size(axis); missing != 0) {
    spectrum = {pad(spectrum.real, {0, missing}), pad(spectrum.imag, {0, missing})};
  }
  return along.leave(
      fourier_transform("irfft", {FourierKind::to_real, true}, spectrum, length).real);
}

}  // namespace tapewind
