#include "tapewind/nn/module.hpp"

#include "nn/modules/inventory.hpp"
#include "nn/state.hpp"
#include "ops/common/update.hpp"
#include "tapewind/no_grad.hpp"

namespace tapewind::nn {

using namespace detail;

namespace {

// Gives every part a value of another type or device, and its gradient with it. All are converted
// before any changes, so that running out of memory leaves the module as it was.
void convert_parts(const Module& module, std::optional<Device> device, std::optional<DType> dtype) {
  if (dtype && !is_floating(*dtype)) {
    fail("to: a module's type must be floating point, not {}", *dtype);
  }
  const NoGrad no_grad;
  Inventory inventory(module);
  std::vector<NamedPart>& parts = inventory.parts;
  const auto convert = [&](Tensor tensor) {
    if (dtype && is_floating(tensor.dtype())) {
      const bool is_statistic = inventory.statistics.contains(TensorAccess::variable(tensor));
      tensor = tensor.to(is_statistic ? compute_type(*dtype) : *dtype);
    }
    return device ? tensor.to(*device) : tensor;
  };
  std::vector<std::pair<Tensor, Tensor>> converted;
  for (const auto& [name, tensor, is_parameter] : parts) {
    if (!variable_of("to", tensor).is_leaf()) fail("to: {} is not a leaf; detach() it", name);
    converted.emplace_back(convert(tensor),
                           tensor.grad().defined() ? convert(tensor.grad()) : Tensor());
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Variable& variable = variable_of("to", parts[i].tensor);
    variable.value = value_or_null(converted[i].first);
    if (variable.leaf) variable.leaf->results[0].type = variable.value->type->dense();
    parts[i].tensor.set_grad(converted[i].second);
  }
}

StateDict with_every_tied_name(const std::vector<NamedPart>& parts, const StateDict& state) {
  std::vector<std::pair<std::string, Tensor>> named;
  named.reserve(parts.size());
  for (const NamedPart& part : parts) named.emplace_back(part.name, part.tensor);
  return with_tied_names(named, state);
}

// All or nothing. The state has each part's name and shape.
void load_parts(const std::vector<NamedPart>& parts, const StateDict& state) {
  std::vector<Tensor> loaded;
  for (const auto& [name, tensor, is_parameter] : parts) {
    if (!variable_of("load_state_dict", tensor).is_leaf()) {
      fail("load_state_dict: {} is not a leaf; detach() it", name);
    }
    loaded.push_back(tensor.detach());
    loaded.back().assign(state.at(name));
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    announce("assign", {}, std::array<Use, 2>{parts[i].tensor, state.at(parts[i].name)});
    Variable& variable = variable_of("load_state_dict", parts[i].tensor);
    change(variable, value_or_null(loaded[i]), variable.edge);
  }
}

}  // namespace

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> found;
  for (const NamedPart& part : Inventory(*this).parts) {
    if (part.is_parameter) found.push_back(part.tensor);
  }
  return distinct(found);
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const NamedPart& part : Inventory(*this).parts) {
    if (!state.emplace(part.name, part.tensor.detach()).second) {
      fail("state_dict: visit() lists two parts as \"{}\"", part.name);
    }
  }
  return state;
}

void Module::load_state_dict(const StateDict& state) {
  const std::vector<NamedPart> parts = Inventory(*this).parts;
  const StateDict whole = with_every_tied_name(parts, state);
  require_matching(state_dict(), whole);
  load_parts(parts, whole);
}

LoadReport load_matching(Module& model, const StateDict& state) {
  std::vector<NamedPart> parts = Inventory(model).parts;
  StateDict given = with_every_tied_name(parts, state);
  StateDict own = model.state_dict();
  LoadReport report;
  for (const auto& [name, tensor] : given) {
    if (!own.contains(name)) report.unexpected.push_back(name);
  }
  for (const NamedPart& part : parts) {
    if (!given.contains(part.name)) report.missing.push_back(part.name);
  }
  for (const std::string& name : report.unexpected) given.erase(name);
  for (const std::string& name : report.missing) own.erase(name);
  require_matching(own, given);
  std::erase_if(parts, [&](const NamedPart& part) { return !given.contains(part.name); });
  load_parts(parts, given);
  return report;
}

StateDict named_parameters(const Module& model) {
  StateDict named;
  for (const NamedPart& part : Inventory(model).parts) {
    if (part.is_parameter && !named.emplace(part.name, part.tensor).second) {
      fail("named_parameters: visit() lists two parts as \"{}\"", part.name);
    }
  }
  return named;
}

void Module::to(Device device) { convert_parts(*this, device, std::nullopt); }
void Module::to(DType dtype) { convert_parts(*this, std::nullopt, dtype); }
void Module::to(Device device, DType dtype) { convert_parts(*this, device, dtype); }

void Module::set_requires_grad(bool on) {
  std::vector<Tensor> all = parameters();
  for (const Tensor& parameter : all) {
    if (!variable_of("set_requires_grad", parameter).is_leaf())
      fail("set_requires_grad: a parameter is the result of an op, not a leaf");
  }
  for (Tensor& parameter : all) {
    if (is_floating(parameter.dtype())) parameter.set_requires_grad(on);
    if (!on) parameter.zero_grad();
  }
}

void Module::train(bool on) {
  training_ = on;
  for (Module* child : Inventory(*this).children) child->training_ = on;
}

void Module::zero_grad() {
  // No inventory here: this runs on every step, and names would cost allocations.
  struct Clear final : Visitor {
    void operator()(std::string_view /*name*/, Tensor& parameter) override {
      if (parameter.defined()) parameter.zero_grad();
    }
    void operator()(std::string_view /*name*/, Module& child) override { child.visit(*this); }
    void buffer(std::string_view /*name*/, Tensor& /*untrained*/) override {}
  } clear;
  visit(clear);
}

}  // namespace tapewind::nn
