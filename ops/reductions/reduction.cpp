#include "tapewind/ops/reduction.hpp"

#include <algorithm>
#include <limits>

#include "core/support/small_array.hpp"
#include "ops/common/precision.hpp"
#include "ops/reductions/reduction.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

// Which axes are reduced, and whether they stay with size 1.
class Reduced {
 public:
  Reduced(const char* op, const Shape& shape, const Axes& axes, bool keepdims)
      : keepdims_(keepdims) {
    for (const int64_t axis : axes) {
      const unsigned bit = 1U << axis_index(op, axis, shape);
      if ((mask_ & bit) != 0) fail("{}: {} names an axis of {} twice", op, axes, shape);
      mask_ |= bit;
    }
    const unsigned all = (1U << shape.size()) - 1;
    mask_ = axes.empty() ? all : mask_ & all;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) count_ *= has(axis) ? shape[axis] : 1;
  }

  // Of the elements that go into each result.
  int64_t count() const { return count_; }

  Shape result_shape(const Shape& shape, bool keepdims) const {
    Shape result;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (!has(axis) || keepdims) result.push_back(has(axis) ? 1 : shape[axis]);
    }
    return result;
  }

  // A result, or its gradient, in the form that broadcasts against an input of `shape`.
  Tensor aligned(const Tensor& result, const Shape& shape) const {
    return keepdims_ ? result : reshape(result, result_shape(shape, true));
  }

  ValueRef run(Reduce::Kind kind, DType dtype, std::initializer_list<Input> inputs,
               const Formula* epilogue = nullptr) const {
    const Value& x = *inputs.begin()->value();
    const DType through = kind == Reduce::Kind::sum ? dtype : x.dtype;
    ValueRef result = compute({instruction(kind), compute_type(through), epilogue}, inputs,
                              result_shape(x.shape(), false), dtype, x.device);
    return keepdims_ ? view_of(*result, Layout(result_shape(x.shape(), true))) : result;
  }

  // The result when there is nothing to reduce.
  ValueRef of_nothing(const Value& x, Number result, DType dtype) const {
    return filled(result_shape(x.shape(), keepdims_), result, dtype, x.device);
  }

  Reduce instruction(Reduce::Kind kind) const { return {kind, static_cast<std::uint8_t>(mask_)}; }

  void require_elements(const char* op, const Shape& shape, Reduce::Kind kind) const {
    if (count_ != 0) return;
    const bool is_least = kind == Reduce::Kind::min || kind == Reduce::Kind::argmin;
    fail("{}: x is {}, and there is no {} of nothing", op, shape, is_least ? "minimum" : "maximum");
  }

 private:
  bool has(std::size_t axis) const { return ((mask_ >> axis) & 1U) != 0; }

  unsigned mask_ = 0;
  bool keepdims_;
  int64_t count_ = 1;
};

const Formula& quotient() {
  return formula([](Term total, Term count) { return total / count; });
}

Tensor extreme(const char* op, Reduce::Kind kind, const Tensor& x, const Axes& axes,
               bool keepdims) {
  const Value& value = value_of(op, x);
  const Reduced reduced(op, value.shape(), axes, keepdims);
  reduced.require_elements(op, value.shape(), kind);
  const auto rule = [reduced, axes](Backward& step) {
    const Shape& shape = step.input_shape(0);
    const Tensor input = step.input(0);
    const Tensor winners = eq(input, reduced.aligned(step.result(), shape)) + ne(input, input);
    return where(winners, reduced.aligned(step.grad(), shape) / sum(winners, axes, true), 0);
  };
  return record(op, reduced.run(kind, value.dtype, {value}), {kept(x)}, rule, KeepResult::yes);
}

Tensor position_of_extreme(const char* op, Reduce::Kind kind, const Tensor& x, int64_t axis) {
  const Value& value = value_of(op, x);
  const Reduced reduced(op, value.shape(), axis, false);
  reduced.require_elements(op, value.shape(), kind);
  ValueRef result = value.rank() == 0 ? reduced.of_nothing(value, 0, DType::int64)
                                      : reduced.run(kind, DType::int64, {value});
  return announced(op, make_tensor(std::move(result)), {x});
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  const Value& value = value_of("sum", x);
  const Reduced reduced("sum", value.shape(), axes, keepdims);
  const DType dtype = is_floating(value.dtype) ? restored(value.dtype) : DType::int64;
  ValueRef result = reduced.count() == 0 ? reduced.of_nothing(value, 0, dtype)
                                         : reduced.run(Reduce::Kind::sum, dtype, {value});
  return record("sum", std::move(result), {x}, [reduced](Backward& step) {
    const Shape& shape = step.input_shape(0);
    return expand(reduced.aligned(step.grad(), shape), shape);
  });
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  const Value& value = value_of("mean", x);
  require_floating("mean", "x", value);
  const Reduced reduced("mean", value.shape(), axes, keepdims);
  const DType dtype = restored(value.dtype);
  ValueRef result =
      reduced.count() == 0
          ? reduced.of_nothing(value, std::numeric_limits<double>::quiet_NaN(), dtype)
          : reduced.run(Reduce::Kind::sum, dtype, {value, reduced.count()}, &quotient());
  return record("mean", std::move(result), {x}, [reduced](Backward& step) {
    const Shape& shape = step.input_shape(0);
    return expand(reduced.aligned(step.grad() / reduced.count(), shape), shape);
  });
}

Tensor sum(const Tensor& x) { return sum(x, Axes()); }
Tensor mean(const Tensor& x) { return mean(x, Axes()); }
Tensor max(const Tensor& x) { return extreme("max", Reduce::Kind::max, x, Axes(), false); }
Tensor min(const Tensor& x) { return extreme("min", Reduce::Kind::min, x, Axes(), false); }

Tensor amax(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme("amax", Reduce::Kind::max, x, axes, keepdims);
}

Tensor amin(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme("amin", Reduce::Kind::min, x, axes, keepdims);
}

Tensor argmax(const Tensor& x, int64_t axis) {
  return position_of_extreme("argmax", Reduce::Kind::argmax, x, axis);
}

Tensor argmin(const Tensor& x, int64_t axis) {
  return position_of_extreme("argmin", Reduce::Kind::argmin, x, axis);
}

Shape detail::reduced_shape(const char* op, const Shape& shape, const Axes& axes, bool keepdims) {
  return Reduced(op, shape, axes, keepdims).result_shape(shape, keepdims);
}

void detail::reduce_terms(Reduce::Kind kind, const Formula& body, DType dtype, Inputs inputs,
                          const Axes& axes, std::span<Tensor> results) {
  // Fewer stay in the cache, and a plan can merge a map and a Reduce with their neighbours.
  constexpr int64_t fewest_unstored = 1 << 14;
  const Value& x = *inputs[0].value();
  const Reduced reduced("sum", x.shape(), axes, true);
  const bool stores = x.numel() < fewest_unstored || x.rank() == max_rank || wants_definitions;
  SmallArray<ValueRef, 2> values(results.size());
  SmallArray<const Value*, 2> outputs(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    values[i] =
        new_value(stores ? x.shape() : reduced.result_shape(x.shape(), false), dtype, x.device);
    outputs[i] = values[i].get();
  }
  submit(stores ? map(body, dtype) : Action{MapReduce{reduced.instruction(kind)}, dtype, &body},
         inputs, outputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!stores) {
      results[i] = make_tensor(view_of(*values[i], Layout(reduced.result_shape(x.shape(), true))));
    } else {
      results[i] = make_tensor(reduced.count() == 0 ? reduced.of_nothing(x, 0, dtype)
                                                    : reduced.run(kind, dtype, {values[i]}));
    }
  }
}

Tensor detail::sum_to(const Tensor& x, const ArrayType& type) {
  const Shape& shape = type.shape;
  const Shape& stretched = value_of("backward", x).shape();
  const std::size_t added = stretched.size() - shape.size();
  Axes axes;
  for (std::size_t axis = 0; axis < stretched.size(); ++axis) {
    if (stretched[axis] != (axis < added ? 1 : shape[axis - added])) {
      axes.push_back(static_cast<int64_t>(axis));
    }
  }
  Tensor total = axes.empty() ? x : sum(x.dtype() == type.dtype ? x : widened(x), axes);
  return value_of("backward", total).shape() == shape ? total : reshape(total, shape);
}

}  // namespace tapewind
