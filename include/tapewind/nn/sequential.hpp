#pragma once

#include <concepts>
#include <memory>
#include <utility>
#include <vector>

#include "tapewind/nn/module.hpp"

namespace tapewind::nn {

/// A module from one tensor to another.
template <class M>
concept Layer = std::derived_from<M, Module> && std::is_invocable_r_v<Tensor, M&, const Tensor&>;

/// Applies its layers in turn. They are named by position: "0.weight".
///
///     nn::Sequential model(nn::Linear(784, 100), nn::ReLU(), nn::Linear(100, 10));
class Sequential : public Module {
 public:
  Sequential() = default;
  template <Layer... Layers>
  explicit Sequential(Layers... layers) {
    (push_back(std::move(layers)), ...);
  }

  /// Takes the layer over; `at` reaches it afterwards.
  template <Layer M>
  void push_back(M layer) {
    stages_.push_back(
        {std::make_unique<M>(std::move(layer)),
         [](Module& self, const Tensor& x) -> Tensor { return static_cast<M&>(self)(x); }});
  }

  std::size_t size() const { return stages_.size(); }

  /// The layer at `index`. It is an error if that is not an `M`.
  template <Layer M>
  M& at(std::size_t index) {
    M* layer = index < size() ? dynamic_cast<M*>(stages_[index].layer.get()) : nullptr;
    if (layer == nullptr) refuse(index);
    return *layer;
  }

  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& visitor) override;

 private:
  struct Stage {
    std::unique_ptr<Module> layer;
    Tensor (*apply)(Module&, const Tensor&);
  };
  [[noreturn]] void refuse(std::size_t index) const;

  std::vector<Stage> stages_;
};

}  // namespace tapewind::nn
