// Fourier transforms of every kind of length, and what is built on them.
#include <complex>
#include <numbers>

#include "tests/misuse/refusal.hpp"

namespace tapewind::test {
namespace {

Tensor parts_of(const Complex& z) { return stack({z.real, z.imag}); }

// A few frequencies of the last line, by the definition.
void expect_spectrum(const Complex& signal, const Complex& spectrum) {
  const auto line = [](const Tensor& x) { return x[-1].to_vector<double>(); };
  const auto real = line(signal.real), imag = line(signal.imag);
  const auto found_real = line(spectrum.real), found_imag = line(spectrum.imag);
  const std::size_t n = real.size(), last = found_real.size() - 1;
  for (const std::size_t k :
       {std::size_t{0}, std::min<std::size_t>(1, last), last / 3, last * 6 / 7, last}) {
    std::complex<long double> exact;
    for (std::size_t j = 0; j < n; ++j) {
      const double turns = static_cast<double>(j * k % n) / static_cast<double>(n);
      exact += std::complex(real[j], imag[j]) * std::polar(1.0, -2 * std::numbers::pi * turns);
    }
    const double rounding = signal.real.dtype() == DType::float32 ? 2e-6 : 1e-14;
    EXPECT_LT(std::abs(std::complex<long double>(found_real[k], found_imag[k]) - exact),
              rounding * std::sqrt(n))
        << "frequency " << k;
  }
}

TAPEWIND_SUITE(Fourier, all_places());

TEST_P(Fourier, TakesAnyLength) {
  // On a GPU each length costs a plan.
  std::vector<int64_t> lengths{1,   2,    3,    7,    16,          61,    67,    134,    256,
                               400, 1001, 1024, 4096, 3 * 61 * 61, 10007, 44100, 1 << 17};
  for (int64_t n = 4; device() == cpu() && n < 300; ++n) lengths.push_back(n);
  for (const int64_t n : lengths) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      SCOPED_TRACE(std::to_string(n) + " in " + to_string(dtype));
      const Shape shape{n < 2000 ? 19 : 2, n};
      const Complex z{randn(shape, on_device(dtype)), randn(shape, on_device(dtype))};
      const Complex spectrum = fft::fft(z);
      const Complex half = fft::rfft(z.real);
      expect_spectrum(z, spectrum);
      expect_spectrum({z.real, zeros_like(z.real)}, half);
      EXPECT_TRUE(matches(parts_of(fft::ifft(spectrum)), parts_of(z), rounding_of(dtype)));
      EXPECT_TRUE(matches(fft::irfft(half, n), z.real, rounding_of(dtype)));
    }
  }
}

// <A x, y> = <x, A^T y>
TEST_P(Fourier, HasTheTransposeForItsGradient) {
  for (const int64_t n : {2048, 2049, 4099}) {
    const Tensor x = randn({3, n}, on_device(DType::float64)).set_requires_grad();
    const Tensor window = rand(256, x.options()) + 0.5;
    const Tensor frames = reshape(x(Slice{}, Slice{0, 129 * 15}), {3, 129, 15});
    for (const Tensor& y :
         {fft::rfft(x).imag, fft::ifft({x, -x}).real, fft::irfft({x, 2 * x}, n),
          parts_of(fft::stft(x, window, 100)), fft::istft({frames, -frames}, window, 64, 900)}) {
      const Tensor product = sum(y * randn_like(y));
      EXPECT_TRUE(matches(sum(x * grad(product, {x}, {.retain_graph = true})[0]), product, 1e-10))
          << n;
    }
  }
}

TEST_P(Fourier, KeepsItsLinesApart) {
  Tensor x = randn({3, 64}, on_device());
  const Tensor others = parts_of(fft::rfft(x(Slice{1})));
  x.at(0, 5) = not_a_number;
  EXPECT_TRUE(matches(parts_of(fft::rfft(x))(Slice{}, Slice{1}), others, 1e-5));
}

TEST_P(Fourier, TakesIntegersAndViewsThatAreNotAligned) {
  EXPECT_TRUE(matches(fft::rfft(integers({1, 2, 3, 4})).real, values({10, -2, -2}), 1e-6));
  const Tensor x = randn(4097, on_device())(Slice{1});
  EXPECT_TRUE(matches(parts_of(fft::rfft(x)), parts_of(fft::rfft(x * 1)), 0));
}

TEST_P(Fourier, UndoesItsShortTimeTransform) {
  const Tensor x = randn({2, 3, 5000}, on_device());
  for (const auto& [size, hop] : {std::pair(512, 128), {400, 160}, {255, 1}}) {
    const Tensor window = pow(sin(arange(size, on_device()) * std::numbers::pi / size), 2);
    const Complex z = fft::stft(x, window, hop);
    EXPECT_EQ(z.real.shape(), (Shape{2, 3, size / 2 + 1, (5000 - size % 2) / hop + 1}));
    EXPECT_TRUE(matches(fft::istft(z, window, hop, 5000), x, 1e-5));
    EXPECT_TRUE(near(fft::istft(z, window, hop, 6000)(0, 0, -1), {0}, 0));
  }
}

TEST_P(Fourier, RefusesWildSizes) {
  const Tensor x = ones(8, on_device());
  const Complex z = fft::stft(x, x, 2);
  EXPECT_EQ(fft::stft(x, x, INT64_MAX).real.shape(), (Shape{5, 1}));
  EXPECT_REFUSED("leaves gaps", fft::istft(z, x, 9, 8));
  for (const int64_t n : {int64_t{0}, INT64_MIN, INT64_MAX}) {
    EXPECT_REFUSED("", fft::irfft(z, n));
    EXPECT_REFUSED("", fft::istft(z, x, 2, n));
  }
}

TEST_P(Fourier, MixesComplexNumbersWithRealOnes) {
  const Complex z{values({3}), values({4})};
  const Tensor x = values({1, 2});
  EXPECT_TRUE(near(parts_of(z + x), {4, 5, 4, 4}));
  EXPECT_TRUE(near(parts_of(x - z), {-2, -1, -4, -4}));
  EXPECT_TRUE(near(parts_of(2 * z - 1), {5, 8}));
  EXPECT_TRUE(near(parts_of(z / x), {3, 1.5, 4, 2}));
  EXPECT_TRUE(near(parts_of(25 / z), {3, -4}));
  EXPECT_TRUE(near(parts_of(x / z), {0.12, 0.24, -0.16, -0.32}));
  EXPECT_TRUE(near(abs(Complex{values({0, inf, 3e30}), values({0, inf, 4e30})}), {0, inf, 5e30}));
  const Tensor origin = leaf({0});
  EXPECT_TRUE(near(grad(abs(Complex{origin, origin}) + angle({origin, origin}), {origin})[0], {0}));
}

}  // namespace
}  // namespace tapewind::test
