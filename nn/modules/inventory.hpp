#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "core/tape/variable.hpp"
#include "tapewind/nn/module.hpp"

namespace tapewind::detail {

struct NamedPart {
  std::string name;
  Tensor tensor;
  bool is_parameter;
};

// Everything in a module and its children, under its full name.
class Inventory final : public nn::Visitor {
 public:
  // `visit` only lists the parts, and is not const so that one function serves every purpose.
  explicit Inventory(const nn::Module& root) { const_cast<nn::Module&>(root).visit(*this); }

  void operator()(std::string_view name, Tensor& parameter) override { add(name, parameter, true); }
  void buffer(std::string_view name, Tensor& untrained) override { add(name, untrained, false); }
  void statistic(std::string_view name, Tensor& running) override {
    buffer(name, running);
    statistics.insert(TensorAccess::variable(running));
  }
  void operator()(std::string_view name, nn::Module& child) override {
    const std::size_t length = prefix_.size();
    prefix_.append(name).append(".");
    children.push_back(&child);
    child.visit(*this);
    prefix_.resize(length);
  }

  std::vector<NamedPart> parts;
  std::vector<Tensor*> handles;                    // The module's own, by part.
  std::unordered_set<const Variable*> statistics;  // They are among the parts too.
  std::vector<nn::Module*> children;

 private:
  void add(std::string_view name, Tensor& tensor, bool is_parameter) {
    if (!tensor.defined()) return;
    parts.push_back({prefix_ + std::string(name), tensor, is_parameter});
    handles.push_back(&tensor);
  }

  std::string prefix_;
};

}  // namespace tapewind::detail
