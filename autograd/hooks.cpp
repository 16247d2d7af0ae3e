#include <vector>

#include "autograd/walk.hpp"
#include "ops/common/common.hpp"
#include "tapewind/autograd/inspection.hpp"

namespace tapewind {

using namespace detail;

namespace {

class HookList final : public Hooks {
 public:
  std::weak_ptr<Function> add(std::uint32_t result, Function hook) {
    std::erase_if(hooks_, [](const Attached& attached) { return !*attached.hook; });
    // The copies that `apply` makes share the hook's own state.
    const auto shared = [own = std::make_shared<Function>(std::move(hook))](
                            const Tensor& gradient) { return (*own)(gradient); };
    hooks_.push_back({result, std::make_shared<Function>(shared)});
    return hooks_.back().hook;
  }

  Tensor apply(std::uint32_t result, Tensor gradient) const override {
    // Copies are called, since a hook may add or remove hooks, itself included.
    for (const Attached& attached : std::vector(hooks_)) {
      if (attached.result != result || !*attached.hook) continue;
      const Tensor other = Function(*attached.hook)(unshared(gradient));
      if (!other.defined()) continue;
      if (other.shape() != gradient.shape() || other.dtype() != gradient.dtype() ||
          other.device() != gradient.device()) {
        fail("backward: a hook returned {} {} on {} for a gradient that is {} {} on {}",
             other.shape(), other.dtype(), other.device(), gradient.shape(), gradient.dtype(),
             gradient.device());
      }
      gradient = other;
    }
    return gradient;
  }

 private:
  struct Attached {
    std::uint32_t result;
    std::shared_ptr<Function> hook;  // Empty once it has been removed.
  };
  std::vector<Attached> hooks_;
};

}  // namespace

HookHandle detail::add_hook(const Tensor& x, Function hook) {
  require_callable("register_hook", hook);
  const Edge& edge = variable_of("register_hook", x).edge;
  if (!edge)
    fail("register_hook: this tensor needs no gradient, so the hook would never be called");
  std::unique_ptr<Hooks>& hooks = edge.entry->annotate().hooks;
  ++user_rule_count;
  if (hooks == nullptr) hooks = std::make_unique<HookList>();
  HookHandle handle;
  handle.hook_ = static_cast<HookList&>(*hooks).add(edge.result, std::move(hook));
  return handle;
}

HookHandle detail::add_void_hook(const Tensor& x, std::function<void(const Tensor&)> hook) {
  require_callable("register_hook", hook);
  return add_hook(x, [hook = std::move(hook)](const Tensor& gradient) {
    hook(gradient);
    return Tensor();
  });
}

void HookHandle::remove() {
  if (const std::shared_ptr<Function> hook = hook_.lock()) *hook = nullptr;
}

}  // namespace tapewind
