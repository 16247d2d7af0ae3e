#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "tapewind/autograd.hpp"

namespace tapewind {
namespace detail {
Tensor checkpoint(const FunctionOfMany& function, const std::vector<Tensor>& inputs);
Tensor checkpoint_of_one(Function function, const Tensor& input);
}  // namespace detail

/// An op with a gradient rule of your own:
///
///     const tw::CustomOp cube(
///         "cube", [](const auto& inputs) { return tw::pow(inputs[0], 3); },
///         [](const auto& at) { return std::vector{at.grad * 3 * tw::pow(at.inputs[0], 2)}; });
///
/// The forward function is not recorded, so it may compute in any way; whatever needs a gradient
/// must be among its inputs. A rule made of ops has derivatives of every order. Where it reads
/// tensors on the host instead, a derivative that would need the rule's own is an error.
class CustomOp {
 public:
  /// Where a gradient is asked for.
  struct Point {
    std::vector<Tensor> inputs;
    Tensor result;
    Tensor grad;              ///< Of the result.
    std::vector<bool> needs;  ///< Which inputs' gradients are wanted.
  };
  /// Gives one gradient for each input, shaped like it, or the backward pass throws. An undefined
  /// one is zero.
  using Rule = std::function<std::vector<Tensor>(const Point&)>;

  /// `name` stands in errors, profiles and printed tapes. Neither function may be empty.
  CustomOp(std::string_view name, FunctionOfMany forward, Rule rule);

  Tensor operator()(const std::vector<Tensor>& inputs) const;
  template <std::same_as<Tensor>... Tensors>
  Tensor operator()(const Tensors&... inputs) const {
    return (*this)(std::vector<Tensor>{inputs...});
  }

 private:
  const char* name_;
  FunctionOfMany forward_;
  std::shared_ptr<const Rule> rule_;
};

/// `function(inputs)`, but keeping only the inputs: the backward pass calls it again for the rest,
/// with the same random numbers. The weights that it uses get their gradients as usual. A copy of
/// `function` is kept until then, so whatever it refers to must stay alive and unchanged.
template <class Body>
Tensor checkpoint(Body function, const std::vector<Tensor>& inputs) {
  return detail::checkpoint(std::move(function), inputs);
}

template <class Body>
Tensor checkpoint(Body function, std::initializer_list<Tensor> inputs) {
  return detail::checkpoint(std::move(function), inputs);
}

/// For a function of one tensor.
template <class Body>
Tensor checkpoint(Body function, const Tensor& input) {
  return detail::checkpoint_of_one(std::move(function), input);
}

}  // namespace tapewind
