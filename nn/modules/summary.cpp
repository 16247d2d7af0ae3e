#include <algorithm>
#include <cstdlib>
#include <memory>
#include <set>
#include <typeinfo>

#include "core/support/fail.hpp"
#include "core/tape/variable.hpp"
#include "tapewind/nn/weights.hpp"

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

namespace tapewind::nn {
namespace {

// Without namespaces or template arguments.
std::string type_name_of(const Module& module) {
  std::string name = typeid(module).name();
#if __has_include(<cxxabi.h>)
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  if (readable != nullptr) name = readable.get();
#endif
  name = name.substr(0, name.find('<'));
  return name.substr(name.find_last_of(": ") + 1);
}

class Tabulator final : public Visitor {
 public:
  void operator()(std::string_view name, Module& child) override {
    const std::size_t line = add_line(name, type_name_of(child));
    const int64_t before = total_;
    ++depth_;
    child.visit(*this);
    --depth_;
    lines_[line].count = total_ - before;
  }

  void operator()(std::string_view name, Tensor& parameter) override {
    if (!parameter.defined()) return;
    const std::string shape = to_string(parameter.shape());
    if (!seen_.insert(detail::TensorAccess::variable(parameter)).second) {
      add_line(name, shape + " tied");
      return;
    }
    lines_[add_line(name, parameter.requires_grad() ? shape : shape + " frozen")].count =
        parameter.numel();
    total_ += parameter.numel();
    trainable_ += parameter.requires_grad() ? parameter.numel() : 0;
  }

  void buffer(std::string_view name, Tensor& untrained) override {
    if (untrained.defined()) add_line(name, to_string(untrained.shape()) + " buffer");
  }

  std::string table() const {
    std::size_t name_width = 0;
    std::size_t kind_width = 0;
    for (const Line& line : lines_) {
      name_width = std::max(name_width, line.name.size());
      kind_width = std::max(kind_width, line.kind.size());
    }
    std::string text;
    for (const auto& [name, kind, count] : lines_) {
      text += fmt::format("{:{}}  ", name, name_width);
      text += count == 0 ? kind + "\n"
                         : fmt::format("{:{}}  {:>{}}\n", kind, kind_width, count,
                                       std::to_string(total_).size());
    }
    return text + fmt::format("{} parameters, {} of them trainable\n", total_, trainable_);
  }

 private:
  struct Line {
    std::string name, kind;
    int64_t count = 0;
  };

  std::size_t add_line(std::string_view name, std::string kind) {
    lines_.push_back({std::string(2 * depth_, ' ').append(name), std::move(kind)});
    return lines_.size() - 1;
  }

  std::vector<Line> lines_;
  std::set<const detail::Variable*> seen_;
  std::size_t depth_ = 0;
  int64_t total_ = 0;
  int64_t trainable_ = 0;
};

}  // namespace

std::string summary(const Module& model) {
  Tabulator tabulator;
  tabulator("model", const_cast<Module&>(model));  // `visit` only lists the parts.
  return tabulator.table();
}

}  // namespace tapewind::nn
