#include "tapewind/nn/functional.hpp"

#include <unordered_map>

#include "nn/modules/inventory.hpp"
#include "nn/state.hpp"
#include "ops/common/update.hpp"

namespace tapewind::detail {

StandIns::StandIns(const nn::Module& model, const StateDict& parts) {
  constexpr const char* op = "functional_call";
  const Inventory inventory(model);
  std::unordered_map<const Variable*, const Tensor*> by_variable;
  for (const auto& [name, stand_in] : parts) {
    const auto own =
        std::find_if(inventory.parts.begin(), inventory.parts.end(),
                     [&name = name](const NamedPart& part) { return part.name == name; });
    if (own == inventory.parts.end()) fail("{}: the model has no tensor named \"{}\"", op, name);
    if (value_of(op, stand_in).shape() != own->tensor.shape()) {
      fail("{}: \"{}\" is {}, but the model's is {}", op, name, stand_in.shape(),
           own->tensor.shape());
    }
    const Tensor* first =
        by_variable.try_emplace(TensorAccess::variable(own->tensor), &stand_in).first->second;
    if (TensorAccess::variable(*first) != TensorAccess::variable(stand_in)) {
      fail("{}: \"{}\" is tied to a part that is given another tensor; give only one of them", op,
           name);
    }
  }
  for (Tensor* handle : inventory.handles) {
    const auto found = by_variable.find(TensorAccess::variable(*handle));
    if (found != by_variable.end()) displaced_.emplace_back(handle, *found->second);
  }
  for (auto& [handle, other] : displaced_) std::swap(*handle, other);
}

StandIns::~StandIns() {
  for (auto each = displaced_.rbegin(); each != displaced_.rend(); ++each)
    std::swap(*each->first, each->second);
}

void copy_parts(const nn::Module& from, nn::Module& to) {
  require_matching(to.state_dict(), from.state_dict());
  const Inventory source(from);
  const Inventory target(to);
  std::unordered_map<std::string_view, Tensor> by_name;
  std::unordered_map<const Variable*, Tensor> copies;
  for (const NamedPart& part : source.parts) {
    Tensor& copy = copies[TensorAccess::variable(part.tensor)];
    if (!copy.defined()) {
      const Value& value = value_of("clone", part.tensor);
      copy = make_tensor(stored_as(value, value.dtype, value.device));
      copy.set_requires_grad(part.tensor.requires_grad());
    }
    by_name[part.name] = copy;
  }
  for (std::size_t i = 0; i < target.parts.size(); ++i)
    *target.handles[i] = by_name.at(target.parts[i].name);
  to.train(from.training());
  for (std::size_t i = 0; i < std::min(source.children.size(), target.children.size()); ++i) {
    target.children[i]->train(source.children[i]->training());
  }
}

}  // namespace tapewind::detail
