// Iota, Cumsum, LinearScan and Nonzero.
#include <algorithm>
#include <numeric>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

template <class From, class To>
void running_sums(const From* x, AxisSplit split, bool reverse, To* out) {
  // Wide enough that rounding does not pile up; and integers wrap.
  using Sum = std::conditional_t<std::is_integral_v<From>, std::uint64_t, double>;
  constexpr int64_t width = 512;
  const int64_t strips = ceil_div(split.inner, width);
  const int64_t step = reverse ? -split.inner : split.inner;
  const int64_t work = 4 * split.outer * split.length * split.inner;
  parallel_for(split.outer * strips, 1, work, [=](Range part) {
    for (int64_t strip = part.begin; strip < part.end; ++strip) {
      const int64_t line = split.inner == 1 ? strip : strip / strips;
      const int64_t column = (strip - line * strips) * width;
      int64_t at = (line * split.length + (reverse ? split.length - 1 : 0)) * split.inner + column;
      if (split.inner == 1) {
        Sum sum = 0;
        for (int64_t i = 0; i < split.length; ++i, at += step)
          out[at] = convert<To>(sum += convert<Sum>(x[at]));
        continue;
      }
      const int64_t count = std::min(width, split.inner - column);
      std::array<Sum, width> sums;
      std::fill_n(sums.begin(), count, Sum{0});
      for (int64_t row = 0; row < split.length; ++row, at += step) {
        for (int64_t i = 0; i < count; ++i)
          out[at + i] = convert<To>(sums[i] += convert<Sum>(x[at + i]));
      }
    }
  });
}

template <class T, bool has_terms>
void linear_scan(const T* factors, const T* terms, AxisSplit split, bool reverse, T* out) {
  using State = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  constexpr int64_t width = 512;
  const int64_t strips = ceil_div(split.inner, width);
  const int64_t step = reverse ? -split.inner : split.inner;
  const T* const links = reverse ? factors + split.inner : factors;
  const auto start = [=](int64_t at) {
    return static_cast<State>((has_terms ? terms : factors)[at]);
  };
  const auto advance = [=](State& state, int64_t at) {
    state *= static_cast<State>(links[at]);
    if constexpr (has_terms) state += static_cast<State>(terms[at]);
    out[at] = static_cast<T>(state);
  };
  const int64_t work = 4 * split.outer * split.length * split.inner;
  parallel_for(split.outer * strips, 1, work, [=](Range part) {
    for (int64_t strip = part.begin; strip < part.end; ++strip) {
      const int64_t line = split.inner == 1 ? strip : strip / strips;
      const int64_t column = (strip - line * strips) * width;
      int64_t at = (line * split.length + (reverse ? split.length - 1 : 0)) * split.inner + column;
      if (split.inner == 1) {
        State state = start(at);
        out[at] = static_cast<T>(state);
        for (int64_t i = 1; i < split.length; ++i) advance(state, at += step);
        continue;
      }
      const int64_t count = std::min(width, split.inner - column);
      std::array<State, width> states;
      for (int64_t i = 0; i < count; ++i) out[at + i] = static_cast<T>(states[i] = start(at + i));
      for (int64_t row = 1; row < split.length; ++row) {
        at += step;
        for (int64_t i = 0; i < count; ++i) advance(states[i], at + i);
      }
    }
  });
}

// Lists of indices are written whether or not they are kept, so that no branch is mispredicted.
void list_nonzeros(const Operand& x, int64_t* out) {
  constexpr int64_t run = 1024;
  const Shape& shape = x.shape();
  const Staged<bool> truths(x, run);
  std::array<int64_t, run> found;
  Strides position{};
  int64_t line_start = 0;
  const std::size_t last = shape.size() - 1;
  for_each_piece(x.layout->numel, run, [&](Range part) {
    const bool* const is_set = truths.read(part.begin, part.size());
    std::size_t count = 0;
    for (int64_t i = 0; i < part.size(); ++i) {
      found[count] = part.begin + i;
      count += is_set[i] ? 1 : 0;
    }
    for (const int64_t element : std::span(found).first(count)) {
      while (element >= line_start + shape[last]) {
        line_start += shape[last];
        for (std::size_t axis = last; axis-- > 0 && ++position[axis] == shape[axis];)
          position[axis] = 0;
      }
      for (std::size_t axis = 0; axis < last; ++axis) *out++ = position[axis];
      *out++ = element - line_start;
    }
  });
}

}  // namespace

void execute(const Iota& /*iota*/, const Instruction& instruction) {
  const Operand& result = instruction.outputs[0];
  std::iota(result.data<int64_t>(), result.data<int64_t>() + result.layout->numel, int64_t{0});
}

void execute(const Cumsum& cumsum, const Instruction& instruction) {
  const Operand& x = instruction.inputs[0];
  const Operand& out = instruction.outputs[0];
  with_type(x.dtype, [&]<class From>(From) {
    const auto scan = [&]<class To>(To) {
      running_sums(x.data<const From>(), split_at(x.shape(), cumsum.axis), cumsum.reverse,
                   out.data<To>());
    };
    if constexpr (Half<From>) {
      out.dtype == x.dtype ? scan(From{}) : scan(float{});
    } else {
      scan(std::conditional_t<std::is_integral_v<From>, int64_t, From>{});
    }
  });
}

void execute(const LinearScan& scan, const Instruction& instruction) {
  const Operand& factors = instruction.inputs[0];
  const Operand& terms = instruction.inputs[1];
  with_compute_type(instruction.compute, [&]<class T>(T) {
    const auto run = terms.is_array() ? linear_scan<T, true> : linear_scan<T, false>;
    run(factors.data<const T>(), terms.data<const T>(), split_at(factors.shape(), 1), scan.reverse,
        instruction.outputs[0].data<T>());
  });
}

void execute(const Nonzero& /*nonzero*/, const Instruction& instruction) {
  list_nonzeros(instruction.inputs[0], instruction.outputs[0].data<int64_t>());
}

}  // namespace tapewind::detail::cpu_backend
