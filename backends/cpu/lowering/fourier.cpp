// Fourier. Real samples of an even number are taken in pairs, as a complex line of half the length.
#include <algorithm>
#include <mutex>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/lowering/fourier_plan.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/support/recently_used.hpp"
#include "core/support/scratch.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// Each is made from its length. They outlive `main`, as tensors may.
template <class Plan>
std::shared_ptr<const Plan> plan_of_length(int64_t length) {
  static std::mutex mutex;
  static auto& plans = *new RecentlyUsed<int64_t, Plan>(32, 1 << 23);
  const std::lock_guard lock(mutex);
  return plans.find(length, static_cast<std::size_t>(length), length);
}

template <class T>
class RealFourierPlan {
 public:
  explicit RealFourierPlan(int64_t length)
      : length_(length), half_(length / 2), size_(is_paired() ? half_ : length), complex_(size_) {
    if (is_paired()) roots_.resize(length);
    for (int64_t k = 0; is_paired() && k < half_; ++k) {
      const std::complex<double> root = root_of_unity(k, length);
      roots_[k] = static_cast<T>(root.real());
      roots_[half_ + k] = static_cast<T>(root.imag());
    }
  }

  const FourierPlan<T>& complex() const { return complex_; }

  void from_real(const T* x, ComplexMatrix<T> spectra, int64_t lines, bool normalises) const {
    const auto [of_ends, of_middle] = weights(normalises);
    const Scratch<T> room(2 * lines * size_ + 1);  // `untangle` reads past a line.
    const ComplexMatrix<T> all{room.data(), room.data() + lines * size_, size_};
    if (is_paired()) {
      for (int64_t i = 0; i < lines * size_; ++i) {
        all.real[i] = x[2 * i];
        all.imag[i] = x[2 * i + 1];
      }
    } else {
      std::copy_n(x, lines * size_, all.real);
      std::fill_n(all.imag, lines * size_, T{0});
    }
    complex_.forward(all, all, lines, 1);
    for (int64_t line = 0; line < lines; ++line) {
      const ComplexMatrix<T> z = all.from(line);
      const ComplexMatrix<T> out = spectra.from(line);
      if (is_paired()) {
        kernels<T>().untangle(z, half_, roots_.data(), 1, of_middle / 2, out);
        out.real[half_] = of_ends * (z.real[0] - z.imag[0]);
        out.imag[half_] = 0;
      } else {
        scale_middle(z, of_middle, out);
      }
      out.real[0] = of_ends * (is_paired() ? z.real[0] + z.imag[0] : z.real[0]);
      out.imag[0] = 0;
    }
  }

  void to_real(ComplexMatrix<const T> spectra, T* x, int64_t lines, bool normalises) const {
    const auto [of_ends, of_middle] = weights(normalises);
    const Scratch<T> room(2 * lines * size_);
    const ComplexMatrix<T> all{room.data(), room.data() + lines * size_, size_};
    if (!is_paired()) std::fill_n(room.data(), 2 * lines * size_, T{0});
    for (int64_t line = 0; line < lines; ++line) {
      const ComplexMatrix<const T> in = spectra.from(line);
      const ComplexMatrix<T> z = all.from(line);
      if (is_paired()) {
        kernels<T>().untangle(in, half_, roots_.data(), -1, of_middle / 2, z);
        z.imag[0] = of_ends * (in.real[0] - in.real[half_]);
      } else {
        scale_middle(in, of_middle, z);
      }
      z.real[0] = of_ends * (is_paired() ? in.real[0] + in.real[half_] : in.real[0]);
    }
    complex_.forward(with_parts_swapped(all), with_parts_swapped(all), lines, 1);
    if (!is_paired()) return static_cast<void>(std::copy_n(all.real, lines * size_, x));
    for (int64_t i = 0; i < lines * size_; ++i) {
      x[2 * i] = all.real[i];
      x[2 * i + 1] = all.imag[i];
    }
  }

 private:
  bool is_paired() const { return length_ % 2 == 0; }

  // Of the frequencies that are their own mirror images, and of the others.
  std::array<T, 2> weights(bool normalises) const {
    const auto n = static_cast<T>(length_);
    return {normalises ? 1 / n : 1, normalises ? 2 / n : 1};
  }

  void scale_middle(ComplexMatrix<const T> in, T scale, ComplexMatrix<T> out) const {
    for (int64_t k = 1; k <= half_; ++k) out.real[k] = scale * in.real[k];
    for (int64_t k = 1; k <= half_; ++k) out.imag[k] = scale * in.imag[k];
  }

  int64_t length_, half_, size_;
  FourierPlan<T> complex_;
  std::vector<T> roots_;  // The real parts of the first half of them, then the imaginary ones.
};

template <class T>
ComplexMatrix<T> complex_lines(std::span<const Operand> parts) {
  return {parts[0].data<T>(), parts[1].data<T>(), parts[0].shape()[1]};
}

// Calls body(first, count) for as many lines at a time as the plan takes.
template <class T, class Body>
void for_each_line_group(const FourierPlan<T>& plan, int64_t lines, const Body& body) {
  parallel_for(lines, plan.group(), lines * plan.work_per_line(), [&](Range own) {
    for (int64_t first = own.begin; first < own.end; first += plan.group())
      body(first, std::min(plan.group(), own.end - first));
  });
}

template <class T>
void transform_complex(Fourier fourier, const Instruction& instruction) {
  ComplexMatrix<const T> in = complex_lines<const T>(instruction.inputs);
  ComplexMatrix<T> out = complex_lines<T>(instruction.outputs);
  if (fourier.kind == Fourier::Kind::backward) {
    in = with_parts_swapped(in);
    out = with_parts_swapped(out);
  }
  const Shape& shape = instruction.inputs[0].shape();
  const T scale = fourier.normalises ? 1 / static_cast<T>(shape[1]) : 1;
  const auto plan = plan_of_length<FourierPlan<T>>(shape[1]);
  for_each_line_group(*plan, shape[0], [&](int64_t first, int64_t count) {
    plan->forward(in.from(first), out.from(first), count, scale);
  });
}

template <class T>
void transform_real(Fourier fourier, const Instruction& instruction) {
  const bool is_analysis = fourier.kind == Fourier::Kind::from_real;
  const Operand& samples = (is_analysis ? instruction.inputs : instruction.outputs)[0];
  const auto spectra = complex_lines<T>(is_analysis ? instruction.outputs : instruction.inputs);
  const int64_t length = samples.shape()[1];
  const auto plan = plan_of_length<RealFourierPlan<T>>(length);
  for_each_line_group(plan->complex(), samples.shape()[0], [&](int64_t first, int64_t count) {
    T* const x = samples.data<T>() + first * length;
    is_analysis ? plan->from_real(x, spectra.from(first), count, fourier.normalises)
                : plan->to_real(spectra.from(first), x, count, fourier.normalises);
  });
}

}  // namespace

void execute(const Fourier& fourier, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    fourier.kind < Fourier::Kind::from_real ? transform_complex<T>(fourier, instruction)
                                            : transform_real<T>(fourier, instruction);
  });
}

}  // namespace tapewind::detail::cpu_backend
