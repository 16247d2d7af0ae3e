#include "io/onnx/load/call.hpp"

#include <algorithm>
#include <numeric>

#include "io/onnx/load/tensors.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

template <class T>
const T& only(const std::vector<T>& list, std::string_view name) {
  if (list.size() != 1) fail("its attribute {} is of the wrong type", name);
  return list[0];
}

}  // namespace

const Datum& Call::datum(std::size_t input) const {
  return machine[input < node.inputs.size() ? node.inputs[input] : no_slot];
}

bool Call::has(std::size_t input) const {
  return datum(input).tensor.defined() || datum(input).sequence;
}

Tensor Call::placed(const Datum& datum) const {
  return is_on_host_ ? datum.tensor : machine.on_device(datum);
}

Tensors Call::all_inputs() const {
  Tensors inputs;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) inputs.push_back((*this)[i]);
  return inputs;
}

Integers Call::integers(std::size_t input) const {
  return has(input) ? elements_of<int64_t>(datum(input)) : Integers();
}

std::vector<double> Call::reals(std::size_t input) const {
  return has(input) ? elements_of<double>(datum(input)) : std::vector<double>();
}

int64_t Call::integer(std::size_t input, int64_t otherwise) const {
  return has(input) ? element_of<int64_t>(datum(input)) : otherwise;
}

double Call::real(std::size_t input, double otherwise) const {
  return has(input) ? element_of<double>(datum(input)) : otherwise;
}

int64_t Call::integer(std::string_view name, int64_t otherwise) const {
  return has(name) ? only(node.attribute(name)->integers, name) : otherwise;
}

double Call::real(std::string_view name, double otherwise) const {
  return has(name) ? only(node.attribute(name)->reals, name) : otherwise;
}

bool Call::flag(std::string_view name, bool otherwise) const {
  return integer(name, otherwise ? 1 : 0) != 0;
}

Integers Call::integers(std::string_view name) const {
  return has(name) ? node.attribute(name)->integers : Integers();
}

Integers Call::integers(std::string_view name, std::size_t input) const {
  return has(name) ? integers(name) : integers(input);
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const std::string& given = only(node.attribute(name)->texts, name);
  if (std::find(choices.begin(), choices.end(), given) != choices.end()) return given;
  fail("tapewind does not support the {} {}", name, excerpt(given));
}

DType Call::dtype(std::string_view name, DType otherwise) const {
  const DType named = dtype_for(integer(name)).value_or(otherwise);
  return is_on_host_ ? named : machine.current(named);
}

int64_t Call::axis(const Tensor& x, int64_t otherwise) const {
  return from_front(integer("axis", otherwise), x.ndim());
}

TensorOptions Call::options(DType dtype) const {
  if (is_on_host_) return {dtype};
  return {machine.current(dtype), machine.device()};
}

bool Call::wants(std::size_t output) const {
  return output < node.outputs.size() && node.outputs[output] != no_slot;
}

void Call::give(std::size_t output, Datum datum) {
  if (wants(output)) machine[node.outputs[output]] = std::move(datum);
}

int64_t from_front(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Integers axes_or_all(Integers axes, int64_t rank) {
  for (int64_t& axis : axes) axis = from_front(axis, rank);
  if (!axes.empty()) return axes;
  axes.resize(static_cast<std::size_t>(rank));
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape part_of(const Shape& shape, int64_t first, int64_t last) {
  Shape part;
  for (; first < std::min<int64_t>(last, std::ssize(shape)); ++first) part.push_back(shape[first]);
  return part;
}

Shape joined(Shape front, const Shape& back) {
  for (const int64_t size : back) front.push_back(size);
  return front;
}

int64_t count_of(const Shape& shape) { return Layout(shape).numel; }

Tensor laid_along(const Tensor& list, int64_t axis, int64_t rank) {
  Shape shape{list.numel()};
  while (++axis < rank) shape.push_back(1);
  return reshape(list, shape);
}

Tensor positions_along(const Tensor& x, int64_t axis) {
  return laid_along(arange(x.size(axis), {.device = x.device()}), axis, x.ndim());
}

Tensor as_real(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(DType::float64); }

Tensor padded_along(const Tensor& x, int64_t axis, int64_t before, int64_t after, Number value) {
  if (before == 0 && after == 0) return x;
  // One end may be cut by more than x has, if the other is padded.
  if (const int64_t excess = -std::min(before, after) - x.size(axis);
      excess > 0 && before + after + x.size(axis) >= 0) {
    return before < after ? padded_along(x, axis, before + excess, after - excess, value)
                          : padded_along(x, axis, before - excess, after + excess, value);
  }
  Integers widths(static_cast<std::size_t>(2 * (x.ndim() - 1 - from_front(axis, x.ndim()))));
  widths.insert(widths.end(), {before, after});
  return pad(x, widths, {.value = value});
}

void require_count(const char* what, std::size_t count, std::size_t wanted) {
  if (count != wanted) fail("it has {} {}, but needs {}", count, what, wanted);
}

void require_rank(const char* what, const Tensor& x, int64_t least, int64_t most) {
  if (x.ndim() >= least && x.ndim() <= most) return;
  fail("{} is {}, which is too {} axes", what, x.shape(), x.ndim() < least ? "few" : "many");
}

int64_t within(const char* what, int64_t number, int64_t least, int64_t most) {
  if (number >= least && number <= most) return number;
  fail("{} is {}, but must be from {} to {}", what, number, least, most);
}

}  // namespace tapewind::detail::onnx::loading
