/// Looking into a backward pass.
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>

#include "tapewind/autograd.hpp"

namespace tapewind {

class HookHandle;

namespace detail {
class Observer;
HookHandle add_hook(const Tensor& x, Function hook);
HookHandle add_void_hook(const Tensor& x, std::function<void(const Tensor&)> hook);
}  // namespace detail

/// Dropping a handle leaves its hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  /// Does nothing if the hook or its tensor is gone already.
  void remove();

 private:
  friend HookHandle detail::add_hook(const Tensor& x, Function hook);

  std::weak_ptr<Function> hook_;
};

/// Calls `hook(gradient)` in each backward pass, once the gradient of x, which must be on the tape,
/// is complete. If it returns a tensor, of the same shape, type and device, that takes the
/// gradient's place. A hook that holds x itself keeps it until removed.
template <std::invocable<const Tensor&> Hook>
HookHandle register_hook(const Tensor& x, Hook hook) {
  if constexpr (std::is_void_v<std::invoke_result_t<Hook, const Tensor&>>) {
    return detail::add_void_hook(x, std::move(hook));
  } else {
    return detail::add_hook(x, std::move(hook));
  }
}

/// While one lives, the first op of this thread to give a NaN, as its result or as a gradient,
/// throws an Error that names it. Every op waits for its device, so this is for debugging.
class DetectAnomalies {
 public:
  [[nodiscard]] DetectAnomalies();
  DetectAnomalies(const DetectAnomalies&) = delete;
  DetectAnomalies& operator=(const DetectAnomalies&) = delete;
  ~DetectAnomalies();

 private:
  std::unique_ptr<detail::Observer> observer_;
};

}  // namespace tapewind
