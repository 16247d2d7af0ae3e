#include "nn/modules/parameter.hpp"

#include <cmath>

#include "ops/common/common.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {
namespace {

constinit thread_local std::optional<Device> uninitialized_on;

}  // namespace

nn::Uninitialized::Uninitialized(Device device) : before_(uninitialized_on) {
  detail::backend_for(device);
  uninitialized_on = device;
}

nn::Uninitialized::~Uninitialized() { uninitialized_on = before_; }

bool detail::layers_draw() { return !uninitialized_on; }

Device detail::device_of_new_layers() { return uninitialized_on.value_or(cpu()); }

Tensor detail::constant_parameter(const Shape& shape, int value) {
  if (layers_draw()) return full(shape, value, {.requires_grad = true});
  // One element stands for all, so that loading a model does not hold it twice.
  require_addressable(shape);
  Tensor parameter = expand(full({}, value, {DType::float32, *uninitialized_on}), shape).detach();
  return parameter.set_requires_grad(true);
}

Tensor detail::uniform_parameter(const Shape& shape, int64_t fan) {
  const double bound = fan > 0 ? 1 / std::sqrt(static_cast<double>(fan)) : 0;
  Tensor parameter = constant_parameter(shape, 0);
  if (layers_draw()) nn::init::uniform(parameter, -bound, bound);
  return parameter;
}

}  // namespace tapewind
