// Reductions that are made of the basic ones.
#include <cmath>
#include <limits>

#include "ops/common/pointwise.hpp"
#include "ops/common/precision.hpp"
#include "ops/reductions/reduction.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// Neighbours are multiplied in pairs, so that factors which balance each other meet early. Nothing
// is divided, so derivatives of every order are right where elements are 0.
Tensor product_along(Tensor x, int64_t axis) {
  if (x.size(axis) == 0) return sum(x, axis, true) + 1;
  for (int64_t length = x.size(axis); length > 1; length = x.size(axis)) {
    const Tensor pairs = slice(x, axis, 0, length - 1, 2) * slice(x, axis, 1, length, 2);
    x = length % 2 == 0 ? pairs : cat({pairs, slice(x, axis, -1, length)}, axis);
  }
  return x;
}

std::array<Tensor, 2> plain_moments(const Tensor& x, const Tensor& origin, const Axes& axes) {
  std::array<Tensor, 2> sums;
  reduce_terms(Reduce::Kind::sum, moments_formula(), DType::float64,
               std::array{input_of(x), input_of(origin)}, axes, sums);
  return sums;
}

// What (x - origin) is measured in so that no power p of it overflows, and the greatest does not
// vanish.
Tensor unit_for_powers(const Tensor& x, const Tensor& origin, const Axes& axes, double p) {
  const DType dtype = compute_type(x.dtype());
  Tensor greatest;
  reduce_terms(Reduce::Kind::max, formula([](Term a, Term from) { return abs(a - from); }), dtype,
               std::array{input_of(x), input_of(origin)}, axes, {&greatest, 1});
  const auto unit = [](Term size, Term ordinary) {
    const Term is_odd = (size < 1 / ordinary) + (size > ordinary);
    return where((size > 0) * eq(size - size, 0) * is_odd, size, 1);
  };
  // Squares of ordinary numbers need none, and are spared the rounding.
  const Value& sizes = value_of("norm", greatest);
  return make_tensor(compute(map(formula(unit), dtype), {sizes, p == 2 ? 0x1p100 : 1.0}, sizes));
}

// body(inputs...), worked out in the type of `like`, with its shape and in x's compute type.
template <class Body>
ValueRef finished(Body body, const Tensor& x, const Tensor& like,
                  std::initializer_list<Input> inputs) {
  return compute(map(formula(body), like.dtype()), inputs, like.shape(), compute_type(x.dtype()),
                 x.device());
}

// With the axes kept. Where it is 0, so is the gradient.
Tensor euclidean_norm(const Tensor& x, const Axes& axes) {
  const Tensor unit = x.dtype() == DType::float64 ? unit_for_powers(x, {}, axes, 2) : Tensor();
  const Tensor squares = unit.defined()
                             ? sums_of([](Term a, Term u) { return (a / u) * (a / u); },
                                       DType::float64, {input_of(x), input_of(unit)}, axes)[0]
                             : sum_of_squares(x, axes);
  const auto rule = [](Backward& step) {
    const auto slope = [](const auto& grad, const auto& at, const auto& size) {
      const auto is_zero = eq(size, 0);
      return where(is_zero, 0, grad) * (at / where(is_zero, 1, size));
    };
    if (recording) return slope(step.grad(), widened(step.input(0)), step.result());
    const Value& input = *step.input_value(0);
    return make_tensor(compute(map(formula(slope), input.dtype),
                               {input_of(step.grad()), input, step.result_value()}, input));
  };
  const auto root = [](Term total, Term scale) { return sqrt(total) * scale; };
  return record("norm", finished(root, x, squares, {input_of(squares), input_of(unit, 1)}),
                {kept(x)}, rule, KeepResult::yes);
}

// With the axes kept. Where x is 0, so is the gradient.
Tensor p_norm(const Tensor& x, const Axes& axes, double p) {
  const Tensor unit = unit_for_powers(x, {}, axes, p);
  const auto [powers] = sums_of([](Term a, Term u, Term power) { return pow(abs(a) / u, power); },
                                x.dtype(), {input_of(x), input_of(unit), p}, axes);
  const auto root = [](Term total, Term scale, Term power) { return pow(total, power) * scale; };
  const auto rule = [p](Backward& step) {
    const Tensor share = step.input(0) / where(eq(step.result(), 0), 1, step.result());
    return step.grad() * sign(share) * pow(where(eq(share, 0), 1, abs(share)), p - 1);
  };
  return record("norm", finished(root, x, powers, {input_of(powers), input_of(unit), 1 / p}),
                {kept(x)}, rule, KeepResult::yes);
}

template <class T>
T is_infinite(const T& x) {
  return ne(eq(x, x), eq(x - x, 0));
}

// exp(x - shift). An infinite shift is the whole of a logsumexp, so then x has no say.
Tensor shifted_exp(const Tensor& x, const Tensor& shift) {
  static const Pointwise op(
      "logsumexp", Typing::floating,
      [](Term a, Term b) { return exp(where(is_infinite(b), 0, a - b)); },
      [](const auto& at) { return where(is_infinite(at.other), 0, at.grad * at.result); });
  return op(x, shift);
}

// The first and last position of each axis that is shorter in `reduced`.
Tensor corners(const Value& x, const Shape& reduced) {
  Shape shape = x.shape();
  Strides strides = x.layout.strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != reduced[axis]) strides[axis] *= std::exchange(shape[axis], 2) - 1;
  }
  return make_tensor(view_of(x, {shape, strides}));
}

// The gradient rule of `var`, and of `std`, which is 0 where that is.
struct SpreadRule {
  enum : std::size_t { x_input, origin_input, offset_input };

  Tensor operator()(Backward& step) const {
    if (recording) {
      const Tensor shifted = widened(step.input(x_input)) - widened(step.input(origin_input));
      const Tensor centred = shifted - mean(shifted, axes, true);
      return is_root ? root_slope(step.grad(), centred, step.result(), divisor)
                     : step.grad() * (2 / divisor) * centred;
    }
    const auto of_root = [](Term x, Term origin, Term offset, Term grad, Term root, Term count) {
      return root_slope(grad, (x - origin) - offset, root, count);
    };
    const auto of_variance = [](Term x, Term origin, Term offset, Term grad, Term, Term count) {
      return grad * (2 / count) * ((x - origin) - offset);
    };
    const Value& x = *step.input_value(x_input);
    return make_tensor(compute(map(is_root ? formula(of_root) : formula(of_variance), x.dtype),
                               {x, step.input_value(origin_input), step.input_value(offset_input),
                                input_of(step.grad()), step.result_value(), divisor},
                               x));
  }

  template <class T>
  static T root_slope(const T& grad, const T& centred, const T& root, const auto& count) {
    const auto is_zero = eq(root, 0);
    return where(is_zero, 0, grad / count) * (centred / where(is_zero, 1, root));
  }

  Axes axes;
  double divisor;
  bool is_root;
};

// With the axes kept.
Tensor spread(const char* op, const Tensor& x, const Axes& axes, int64_t correction, bool is_root) {
  const Moments sums(x, axes);
  const auto count = static_cast<double>(sums.count);
  const double divisor = std::max(count - static_cast<double>(correction), 0.0);
  const auto statistics = [](Term origin, Term total, Term squares, Term unit, Term n, Term share,
                             Term takes_root, Term split) {
    const Term variance = relu(squares - total * (total / n)) / share;
    const Term offset = total / n * unit;
    const Term centre = leading_bits(origin + offset, split);
    return std::array{where(takes_root, sqrt(variance) * unit, variance * unit * unit), centre,
                      (origin - centre) + offset};
  };
  const DType dtype = compute_type(x.dtype());
  const auto [result, centre, offset] =
      mapped<3>(statistics, DType::float64, sums.total.shape(), dtype, x.device(),
                {input_of(sums.origin), input_of(sums.total), input_of(sums.squares),
                 input_of(sums.unit, 1), count, divisor, is_root ? 1 : 0, splitter_for(dtype)});
  return record(op, value_or_null(result), {kept(x), kept(centre), kept(offset)},
                SpreadRule{axes, divisor, is_root}, KeepResult::yes);
}

// `steps` takes a floating-point x, keeps the axes, and gives its compute type.
template <class Steps>
Tensor reduced_by(const char* op, const Tensor& x, const Axes& axes, bool keepdims, Steps steps) {
  require_floating(op, "x", value_of(op, x));
  const Shape shape = reduced_shape(op, x.shape(), axes, keepdims);
  const DType dtype = restored(x.dtype());
  const Autocast suspended(DType::float32);
  const Tensor result = reshape(steps(x), shape);
  return is_half(dtype) ? result.to(dtype) : result;
}

Tensor running_sum(const Tensor& x, Cumsum scan, DType dtype) {
  const Value& value = value_of("cumsum", x);
  return record(
      "cumsum",
      compute({scan, compute_type(dtype)}, {contiguous(value)}, value.shape(), dtype, value.device),
      {x}, [scan](Backward& step) {
        return running_sum(step.grad(), {scan.axis, !scan.reverse}, step.grad().dtype());
      });
}

// Roughly how many elements are 0, or are not.
Tensor count_of(const char* op, const Tensor& x, bool is_zero, const Axes& axes, bool keepdims) {
  const Shape shape = reduced_shape(op, value_of(op, x).shape(), axes, keepdims);
  // No integer or 16-bit number becomes 0 in float32.
  const DType dtype = x.dtype() == DType::float64 ? DType::float64 : DType::float32;
  const auto [count] = is_zero
                           ? sums_of([](Term a) { return eq(a, 0); }, dtype, {input_of(x)}, axes)
                           : sums_of([](Term a) { return ne(a, 0); }, dtype, {input_of(x)}, axes);
  return reshape(count, shape);
}

}  // namespace

Tensor detail::count_nonzero(const Tensor& x, const Axes& axes) {
  const Value& value = value_of("nonzero", x);
  return sums_of([](Term a) { return ne(a, 0); }, DType::float64, {value}, axes)[0].to(
      DType::int64);
}

Tensor detail::sum_of_squares(const Tensor& x, const Axes& axes) {
  // The CPU has a kernel for moments, which is faster than a formula though it finds more.
  if (x.device() == cpu() && x.numel() >= (1 << 14)) return plain_moments(x, {}, axes)[1];
  return sums_of([](Term a) { return a * a; }, DType::float64, {input_of(x)}, axes)[0];
}

// In float64, 16-bit numbers need no origin. For float32 a few elements give one that costs no more
// digits than the count has.
Moments::Moments(const Tensor& x, const Axes& axes, bool centres) {
  const Value& value = value_of("var", x);
  const Shape shape = reduced_shape("var", value.shape(), axes, true);
  count = value.numel() / std::max<int64_t>(Layout(shape).numel, 1);
  if (value.dtype == DType::float64) {
    if (centres) origin = mean(x.detach(), axes, true);
    unit = unit_for_powers(x, origin, axes, 2);
  } else if (centres && value.dtype == DType::float32 && value.numel() != 0) {
    origin = mean(corners(value, shape), axes, true);
  }
  const auto scaled = [](Term a, Term from, Term size) {
    const Term deviation = (a - from) / size;
    return std::array{deviation, deviation * deviation};
  };
  const std::array sums =
      unit.defined()
          ? sums_of<2>(scaled, DType::float64, {value, input_of(origin), input_of(unit)}, axes)
          : plain_moments(x, origin, axes);
  total = centres ? sums[0] : Tensor();
  squares = sums[1];
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  const Shape shape = value_of("prod", x).shape();
  const Shape kept = reduced_shape("prod", shape, axes, true);
  // Partial products leave the range of float32 after a few factors.
  const bool floating = is_floating(x.dtype());
  Tensor result = x.to(floating ? DType::float64 : DType::int64);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != kept[axis]) result = product_along(result, static_cast<int64_t>(axis));
  }
  return reshape(floating ? result.to(restored(x.dtype())) : result,
                 reduced_shape("prod", shape, axes, keepdims));
}

Tensor var(const Tensor& x, const Axes& axes, VarOptions options) {
  return reduced_by("var", x, axes, options.keepdims, [&](const Tensor& given) {
    return spread("var", given, axes, options.correction, false);
  });
}

Tensor std(const Tensor& x, const Axes& axes, VarOptions options) {
  return reduced_by("std", x, axes, options.keepdims, [&](const Tensor& given) {
    return spread("std", given, axes, options.correction, true);
  });
}

Tensor norm(const Tensor& x, const Axes& axes, NormOptions options) {
  const double p = options.p;
  if (!(p > 0)) fail("norm: p is {}, but must be above 0", p);
  return reduced_by("norm", x, axes, options.keepdims, [&](const Tensor& given) {
    if (p == 2 && given.numel() != 0) return euclidean_norm(given, axes);
    const Tensor wide = widened(given);
    if (p == 1 || wide.numel() == 0) return sum(abs(wide), axes, true);
    return std::isinf(p) ? amax(abs(wide), axes, true) : p_norm(wide, axes, p);
  });
}

Tensor normalize(const Tensor& x, int64_t axis) {
  require_floating("normalize", "x", value_of("normalize", x));
  axis_index("normalize", axis, x.shape());
  const auto steps = [&](const Tensor& wide) {
    return wide / maximum(norm(wide, axis, {.keepdims = true}), 1e-12);
  };
  return in_float32(steps, x);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduced_by("logsumexp", x, axes, keepdims, [&](const Tensor& given) {
    const Tensor wide = widened(given);
    if (wide.numel() == 0) return log(sum(wide, axes, true));
    // The result does not depend on the shift, so that needs no gradient.
    const Tensor greatest = amax(wide.detach(), axes, true);
    return log(sum(shifted_exp(wide, greatest), axes, true)) + greatest;
  });
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  return count_of("any", x, false, axes, keepdims) > 0;
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  return eq(count_of("all", x, true, axes, keepdims), 0);
}

Tensor prod(const Tensor& x) { return prod(x, Axes()); }
Tensor var(const Tensor& x) { return var(x, Axes()); }
Tensor std(const Tensor& x) { return std(x, Axes()); }
Tensor norm(const Tensor& x) { return norm(x, Axes()); }
Tensor any(const Tensor& x) { return any(x, Axes()); }
Tensor all(const Tensor& x) { return all(x, Axes()); }

Tensor cumsum(const Tensor& x, int64_t axis) {
  const std::size_t along = axis_index("cumsum", axis, value_of("cumsum", x).shape());
  const DType dtype = is_floating(x.dtype()) ? restored(x.dtype()) : DType::int64;
  return x.ndim() == 0 ? x.to(dtype) : running_sum(x, {static_cast<std::uint8_t>(along)}, dtype);
}

}  // namespace tapewind
