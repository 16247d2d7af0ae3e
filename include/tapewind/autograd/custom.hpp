#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "tapewind/autograd.hpp"

namespace tapewind {
namespace detail {
Tensors checkpoint(const MultiFunction& function, const Tensors& inputs);
Tensor checkpoint_of_many(FunctionOfMany function, const Tensors& inputs);
Tensor checkpoint_of_one(Function function, const Tensor& input);
}  // namespace detail

/// An op with several results, and a gradient rule of your own. It is otherwise like `CustomOp`.
class MultiCustomOp {
 public:
  struct Point {
    Tensors inputs;
    Tensors results;
    Tensors grads;            ///< Of the results: zeros if unused, undefined if not floating point.
    std::vector<bool> needs;  ///< Which inputs' gradients are wanted.
  };
  using Rule = std::function<Tensors(const Point&)>;

  MultiCustomOp(std::string_view name, MultiFunction forward, Rule rule);

  Tensors operator()(const Tensors& inputs) const;
  template <std::same_as<Tensor>... Each>
  Tensors operator()(const Each&... inputs) const {
    return (*this)(Tensors{inputs...});
  }

 private:
  const char* name_;
  MultiFunction forward_;
  std::shared_ptr<const Rule> rule_;
};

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
  template <std::same_as<Tensor>... Each>
  Tensor operator()(const Each&... inputs) const {
    return (*this)(Tensors{inputs...});
  }

 private:
  MultiCustomOp op_;
};

/// `function(inputs)`, but keeping only the inputs: the backward pass calls it again for the rest,
/// with the same random numbers. The weights that it uses get their gradients as usual. A copy of
/// `function` is kept until then, so whatever it refers to must stay alive and unchanged.
/// It may return one tensor, or `Tensors`.
template <class Body>
auto checkpoint(Body function, const Tensors& inputs) {
  if constexpr (std::is_invocable_r_v<Tensors, Body&, const Tensors&>) {
    return detail::checkpoint(std::move(function), inputs);
  } else {
    return detail::checkpoint_of_many(std::move(function), inputs);
  }
}

template <class Body>
auto checkpoint(Body function, std::initializer_list<Tensor> inputs) {
  return tapewind::checkpoint(std::move(function), Tensors(inputs));
}

/// For a function of one tensor.
template <class Body>
Tensor checkpoint(Body function, const Tensor& input) {
  return detail::checkpoint_of_one(std::move(function), input);
}

}  // namespace tapewind
