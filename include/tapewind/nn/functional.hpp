/// Using a model with other weights than its own, and copying one.
#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include "tapewind/nn/module.hpp"

namespace tapewind {
namespace detail {

// Rebinds a module's handles for as long as it lives.
class StandIns {
 public:
  StandIns(const nn::Module& model, const StateDict& parts);
  StandIns(const StandIns&) = delete;
  StandIns& operator=(const StandIns&) = delete;
  ~StandIns();

 private:
  std::vector<std::pair<Tensor*, Tensor>> displaced_;
};

void copy_parts(const nn::Module& from, nn::Module& to);

}  // namespace detail

namespace nn {

/// `model(arguments...)` with `parts` standing in for the tensors of those names; gradients reach
/// them. Each must have its tensor's shape, and one name of a tied tensor will do. No other thread
/// may use the model meanwhile.
template <class Model, class... Arguments>
auto functional_call(Model& model, const StateDict& parts, const Arguments&... arguments)
    -> decltype(model(arguments...)) {
  const detail::StandIns stand_ins(model, parts);
  return model(arguments...);
}

/// A model with the same weights, buffers, types, devices, ties, frozen parts and mode, which is
/// trained apart from this one. `make()` builds one of the same structure, and draws nothing.
template <std::derived_from<Module> Model, std::invocable Make>
Model clone(const Model& model, const Make& make) {
  Model twin = [&] {
    const Uninitialized blank;
    return make();
  }();
  detail::copy_parts(model, twin);
  return twin;
}

/// For a model that `Model()` builds.
template <std::derived_from<Module> Model>
Model clone(const Model& model) {
  return nn::clone(model, [] { return Model(); });
}

}  // namespace nn
}  // namespace tapewind
