#include "ops/network/standardise.hpp"

#include <algorithm>
#include <cmath>

#include "ops/common/precision.hpp"
#include "ops/reductions/reduction.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind::detail {
namespace {

// What the rules keep, in this order.
enum NormInput : std::size_t {
  x_input,
  weight_input,
  bias_input,
  centre_input,
  shift_input,
  scale_input
};

// The definition. The result depends on neither the shift nor the unit, which only keep the mean
// from rounding and the squares from overflowing.
Tensor composed_standardise(const Tensor& given, const Tensor& weight, const Tensor& bias,
                            const Standardisation& how, DType dtype) {
  const auto steps = [&](Tensor x, const Tensor& factor, const Tensor& shift) {
    if (x.numel() != 0) {
      if (how.centres) {
        x = x - mean(x.detach(), how.axes, true);
        x = x - mean(x, how.axes, true);
      }
      const double floor = std::sqrt(how.eps);
      const Tensor unit = maximum(amax(abs(x.detach()), how.axes, true), floor);
      x = x / unit;
      x = x * rsqrt(mean(pow(x, 2), how.axes, true) + pow(floor / unit, 2));
    }
    x = factor.defined() ? x * factor : x * 1;
    return shift.defined() ? x + shift : x;
  };
  return in_float32(dtype, steps, given, weight, bias);
}

void give_by_definition(Backward& step, const Standardisation& how) {
  step.give_by([&](const std::vector<Tensor>& in) {
    return std::vector{composed_standardise(in[x_input], in[weight_input], in[bias_input], how,
                                            step.grad().dtype())};
  });
}

// Shaped like x.
template <class Body>
ValueRef mapped_like(const Tensor& x, DType dtype, Body body, std::initializer_list<Input> inputs) {
  return compute(map(formula(body), x.dtype()), inputs, x.shape(), dtype, x.device());
}

// The axes of x along which its companion is broadcast.
Axes axes_beside(const Shape& companion, const Shape& x) {
  Axes axes;
  const int64_t missing = std::ssize(x) - std::ssize(companion);
  for (int64_t axis = 0; axis < std::ssize(x); ++axis) {
    if (axis < missing || companion[axis - missing] == 1) axes.push_back(axis);
  }
  return axes;
}

// The standardised x is (x - centre) * scale + shift.
struct StandardiseRule : Standardisation {
  void operator()(Backward& step) const {
    if (recording) return give_by_definition(step, *this);
    const Tensor x = step.input(x_input);
    const Tensor weight = step.input(weight_input);
    const Input grad = input_of(step.grad());
    const Input centre = step.input_value(centre_input);
    const Input scale = step.input_value(scale_input);
    const Input shift = step.input_value(shift_input);
    // Of the gradient times a factor, and of that times the standardised x.
    const auto sums_over = [&](const Axes& summed, Input factor) {
      const auto terms = [](Term a, Term g, Term w, Term c, Term s, Term h) {
        return std::array{g * w, g * w * ((a - c) * s + h)};
      };
      return sums_of<2>(terms, compute_type(x.dtype()),
                        {input_of(x), grad, factor, centre, scale, shift}, summed);
    };
    const std::array sums = sums_over(axes, has_one_weight_per_mean ? 1.0 : input_of(weight, 1));

    if (step.needs(weight_input) || step.needs(bias_input)) {
      const Shape& shape = step.input_shape(step.needs(weight_input) ? weight_input : bias_input);
      const Axes others = axes_beside(shape, x.shape());
      std::array own = sums;
      if (others.empty()) {
        const auto term = [](Term a, Term g, Term c, Term s, Term h) {
          return g * ((a - c) * s + h);
        };
        own = {step.grad(), make_tensor(mapped_like(x, sums[0].dtype(), term,
                                                    {input_of(x), grad, centre, scale, shift}))};
      } else if (!has_one_weight_per_mean) {
        own = sums_over(others, 1.0);
      }
      if (step.needs(bias_input)) step.give(bias_input, own[0]);
      if (step.needs(weight_input)) step.give(weight_input, own[1]);
    }
    if (!step.needs(x_input)) return;

    const double share = static_cast<double>(sums[0].numel()) / static_cast<double>(x.numel());
    const auto means = [](Term plain, Term tilted, Term w, Term plain_share, Term tilted_share) {
      return std::array{plain * w * plain_share, tilted * w * tilted_share};
    };
    const auto [drift, tilt] = mapped<2>(
        means, sums[0].dtype(), sums[0].shape(), sums[0].dtype(), x.device(),
        {input_of(sums[0]), input_of(sums[1]), has_one_weight_per_mean ? input_of(weight, 1) : 1.0,
         centres ? share : 0, share});
    const auto slope = [](Term a, Term g, Term w, Term c, Term s, Term h, Term d, Term t) {
      return ((g * w - d) - ((a - c) * s + h) * t) * s;
    };
    step.give(x_input, make_tensor(mapped_like(x, x.dtype(), slope,
                                               {input_of(x), grad, input_of(weight, 1), centre,
                                                scale, shift, input_of(drift), input_of(tilt)})));
  }
};

// A variance that is tiny beside eps does not matter. So squares are taken times the square of this
// power of two, which trades that end of the type's range for room at the other.
double shrinkage(double eps, DType dtype) {
  if (!(eps > 0 && std::isfinite(eps))) return 1;
  const int room = FloatFormat(dtype).greatest_exponent - 27;
  return std::ldexp(1, -std::max((room + std::min(std::ilogb(eps), 0)) / 2, 0));
}

// Null for null.
ValueRef as_dense(const ValueRef& value, const Shape& shape) {
  return value ? view_of(*contiguous(*value), *type_of(shape, value->dtype, value->device)) : value;
}

struct RowNormRule : Standardisation {
  void operator()(Backward& step) const {
    if (goes_by_definition()) return give_by_definition(step, *this);
    const Value& x = *step.input_value(x_input);
    const Shape rows{x.numel() / length, length};
    const DType dtype = compute_type(x.dtype);
    const ValueRef for_x = new_value(rows, x.dtype, x.device);
    const ValueRef for_weight = new_value({length}, dtype, x.device);
    const ValueRef for_bias = new_value(*for_weight->type);
    submit({RowNormBackward{{centres}}, dtype, &identity_formula()},
           std::array<Input, RowNormBackward::input_count>{
               as_dense(share(x), rows), shrink, eps * shrink * shrink,
               as_dense(value_or_null(step.grad()), rows),
               as_dense(step.input_value(weight_input), {length})},
           std::array{for_x.get(), for_weight.get(), for_bias.get()});
    for (const auto& [input, gradient] :
         {std::pair(x_input, for_x), {weight_input, for_weight}, {bias_input, for_bias}}) {
      if (step.needs(input))
        step.give(input, make_tensor(as_dense(gradient, step.input_shape(input))));
    }
  }

  int64_t length;
  double shrink;
};

}  // namespace

Standardised standardise(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Standardisation& how) {
  const DType result_type = restored(x.dtype());
  if (x.numel() == 0 || (wants_definitions && !how.has_one_weight_per_mean)) {
    return {composed_standardise(x, weight, bias, how, result_type)};
  }
  const Moments sums(x, how.axes, how.centres);
  const auto statistics = [](Term origin, Term total, Term squares, Term unit, Term n, Term eps,
                             Term split) {
    const Term spread = relu(squares / n - (total / n) * (total / n));
    const Term offset = total / n * unit;
    const Term centre = leading_bits(origin + offset, split);
    // Neither eps nor the variance may leave the range on the way.
    const Term larger = maximum(unit, sqrt(eps));
    const Term scale =
        1 / sqrt(spread * (unit / larger) * (unit / larger) + eps / larger / larger) / larger;
    return std::array{centre, scale, ((centre - origin) - offset) * scale, spread * unit * unit};
  };
  const DType dtype = compute_type(x.dtype());
  const auto [centre, scale, shift, variance] =
      mapped<4>(statistics, DType::float64, sums.squares.shape(), dtype, x.device(),
                {input_of(sums.origin), input_of(sums.total), input_of(sums.squares),
                 input_of(sums.unit, 1), sums.count, how.eps, splitter_for(dtype)});
  ValueRef result = mapped_like(
      x, result_type,
      [](Term a, Term c, Term s, Term h, Term w, Term b) { return ((a - c) * s + h) * w + b; },
      {input_of(x), input_of(centre), input_of(scale), input_of(shift), input_of(weight, 1),
       input_of(bias)});
  return {record(op, std::move(result),
                 {kept(x), kept(weight), kept(bias), kept(centre), kept(shift), kept(scale)},
                 StandardiseRule{how}),
          centre, variance};
}

Tensor standardise_rows(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const Standardisation& how) {
  const Value& value = value_of(op, x);
  int64_t length = 1;
  for (const int64_t axis : how.axes) length *= x.size(axis);
  if (value.numel() == 0 || length > RowNorm::longest_row || wants_definitions || is_batching()) {
    return standardise(op, x, weight, bias, how).result;
  }
  const Shape rows{value.numel() / length, length};
  const DType dtype = compute_type(value.dtype);
  const double shrink = shrinkage(how.eps, dtype);
  const ValueRef factor = as_dense(value_or_null(weight), {length});
  const ValueRef shift = as_dense(value_or_null(bias), {length});
  const Formula& affine = formula([](Term z, Term w, Term b) { return z * w + b; });
  const ValueRef result = compute({RowNorm{how.centres}, dtype, &affine},
                                  {as_dense(share(value), rows), shrink, how.eps * shrink * shrink,
                                   factor ? Input(factor) : 1.0, shift ? Input(shift) : 0.0},
                                  rows, restored(value.dtype), value.device);
  return record(op, as_dense(result, value.shape()), {kept(x), kept(weight), kept(bias)},
                RowNormRule{how, length, shrink});
}

Tensor rescaled(const char* op, const Tensor& x, const Tensor& centre, const Tensor& scale,
                const Tensor& shift) {
  const auto rule = [](Backward& step) {
    const Tensor grad = widened(step.grad());
    if (step.needs(0)) step.give(0, grad * step.input(2));
    if (step.needs(2)) step.give(2, grad * (widened(step.input(0)) - step.input(1)));
    if (step.needs(3)) step.give(3, grad);
  };
  ValueRef result = mapped_like(x, restored(x.dtype()),
                                [](Term a, Term c, Term s, Term h) { return (a - c) * s + h; },
                                {input_of(x), input_of(centre), input_of(scale), input_of(shift)});
  return record(op, std::move(result), {kept(x, has_edge(scale)), kept(centre), kept(scale), shift},
                rule);
}

}  // namespace tapewind::detail
