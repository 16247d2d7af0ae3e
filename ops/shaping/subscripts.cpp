// Reading and writing by NumPy's subscripts.
#include "ops/common/update.hpp"
#include "ops/shaping/selection.hpp"
#include "ops/shaping/views.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

Tensor read_place(const char* op, const Tensor& x, std::span<const Subscript> subscripts) {
  const Selection selection(op, value_of(op, x).shape(), subscripts);
  if (selection.pickers().empty()) return as_read_from(x, selection.block_of(x));
  return Picks(op, selection, x.device()).taken_from(selection.block_of(x));
}

// What `=` writes to elements of x that have this shape.
Tensor fitted(TensorOrNumber value, const Shape& shape, const Tensor& x) {
  if (value.tensor() == nullptr) return expand(scalar(value.number(), x.options()), shape);
  const Value& given = value_of("at", *value.tensor());
  if (given.rank() > 0 || given.device != cpu()) {
    require_same_device("at", "the tensor", value_of("at", x), "the value", given);
  }
  Shape sizes = given.shape();
  while (sizes.size() > shape.size() && sizes[0] == 1) sizes.erase(0);
  if (broadcast(sizes, shape) != shape) {
    fail("at: the value is {}, which does not broadcast to {}", given.shape(), shape);
  }
  Tensor part = *value.tensor();
  if (given.device != x.device()) part = part.to(x.device());
  if (given.dtype != x.dtype()) part = part.to(x.dtype());
  if (sizes.size() != given.rank()) part = reshape(part, sizes);
  return sizes == shape ? part : expand(part, shape);
}

// If one mask is all that picks, that mask as it broadcasts to the block.
Tensor only_mask(const Selection& selection, Device device) {
  if (selection.pickers().size() != 1) return {};
  const auto& [mask, axis, count] = selection.pickers()[0];
  if (mask->dtype() != DType::boolean || (mask->device() != device && mask->device() != cpu()))
    return {};
  Shape shape = mask->shape();
  while (axis + shape.size() < selection.block_shape().size()) shape.push_back(1);
  return reshape(mask->to(device), shape);
}

// Updates a part, as `+=` does. Null replaces it without reading it.
using PartUpdate = void (*)(Tensor& part, TensorOrNumber value);

Tensor new_block(const Selection& selection, const Tensor& x, TensorOrNumber value,
                 PartUpdate update) {
  const auto renewed = [&](const Shape& shape, const auto& read) {
    if (update == nullptr) return fitted(value, shape, x);
    Tensor part = read();
    update(part, value);
    return part;
  };
  const auto block = [&] { return selection.block_of(x); };
  const Shape& shape = selection.block_shape();
  if (selection.pickers().empty()) {
    if (update != nullptr || !selection.is_whole()) return renewed(shape, block);
    // As after any other write, x has elements of its own, and the old ones have a gradient of 0.
    return where(ones({}, {DType::boolean, x.device()}), renewed(shape, block), block());
  }
  // One value for all needs no list of the mask's positions, and so no wait for the device.
  if (value.tensor() == nullptr || value_of("at", *value.tensor()).rank() == 0) {
    const Tensor mask = only_mask(selection, x.device());
    if (mask.defined()) return where(mask, renewed(shape, block), block());
  }
  const Picks picks("at", selection, x.device());
  const Tensor old = block();
  return picks.put_into(old, renewed(picks.shape(), [&] { return picks.taken_from(old); }));
}

void write_place(Tensor& x, std::span<const Subscript> subscripts, TensorOrNumber value,
                 PartUpdate update) {
  Variable& variable = variable_of("at", x);
  const bool is_weight = variable.edge && variable.is_leaf();
  if (is_weight && recording) {
    fail("at: this leaf requires a gradient, so it can only be updated under NoGrad");
  }
  // `assign` is held back after a fault, as the other updates are.
  if (is_weight && update == nullptr && may_be_held_back(x.device())) {
    update = [](Tensor& part, TensorOrNumber fresh) {
      part.assign(fitted(fresh, part.shape(), part));
    };
  }
  const Selection selection("at", variable.value->shape(), subscripts);
  const Tensor result = selection.with_block(x, new_block(selection, x, value, update));
  const Variable& fresh = variable_of("at", result);
  change(variable, fresh.value, recording ? fresh.edge : variable.edge);
  variable.is_written_in_parts = true;
}

}  // namespace

Tensor Tensor::indexed(std::initializer_list<Subscript> subscripts) const {
  return read_place("operator()", *this, subscripts);
}

void Place::operator=(const Place& other) && {
  // A copy, since a view would keep the whole tensor from being written over.
  const Tensor part = stack({read_place("at", other.whole_, other.subscripts_)});
  write_place(whole_, subscripts_, squeeze(part, 0), nullptr);
}

void Place::operator=(TensorOrNumber value) && { write_place(whole_, subscripts_, value, nullptr); }

void Place::operator+=(TensorOrNumber value) && {
  write_place(whole_, subscripts_, value,
              [](Tensor& part, TensorOrNumber other) { part += other; });
}

void Place::operator-=(TensorOrNumber value) && {
  write_place(whole_, subscripts_, value,
              [](Tensor& part, TensorOrNumber other) { part -= other; });
}

void Place::operator*=(TensorOrNumber value) && {
  write_place(whole_, subscripts_, value,
              [](Tensor& part, TensorOrNumber other) { part *= other; });
}

void Place::operator/=(TensorOrNumber value) && {
  write_place(whole_, subscripts_, value,
              [](Tensor& part, TensorOrNumber other) { part /= other; });
}

}  // namespace tapewind
