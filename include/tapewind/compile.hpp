/// Functions whose C++ runs once, and is *traced*. Its ops are what later calls repeat, so its
/// branches, its numbers and which tensors its handles name are fixed from then on. Reading one of
/// its tensors on the host is an error.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "tapewind/autograd.hpp"

namespace tapewind {
namespace detail {
class Routine;
}

/// It is differentiable to any order, in its inputs and in what it captured. Each call reads
/// captured variables as they then are, repeats the function's updates of them, and draws new
/// random numbers. Copies are cheap, and any number of threads may call it.
class Compiled {
 public:
  /// The inputs must have the examples' shapes, types and devices.
  Tensors operator()(const Tensors& inputs) const;

 private:
  friend Compiled compile(const MultiFunction& function, const Tensors& examples);
  std::shared_ptr<const detail::Routine> routine_;
};

/// The examples' elements are not used.
Compiled compile(const MultiFunction& function, const Tensors& examples);

struct Scanned {
  Tensors state, outputs;
};

struct ScanOptions {
  /// The number of steps. It is needed only if there are no inputs.
  std::optional<int64_t> length{};
  /// Keeps about the square root of that many steps for the backward pass, which runs each again.
  bool recompute = false;
};

/// `step(state, inputs[t])` for each t of the inputs' first axis: the last state, and the outputs
/// stacked. `step` is traced once, not run for each t, and must keep the state's shapes and types.
Scanned scan(const std::function<Scanned(const Tensors& state, const Tensors& inputs)>& step,
             const Tensors& state, const Tensors& inputs, const ScanOptions& options = {});

namespace io {

/// For "f.c", writes that file and "f.h": C99 that needs only libm, with the captured tensors
/// inside as they are now. It defines `void f(const float* input..., float* output...)`, whose
/// arrays are row-major, each in its own element type. A name that C does not allow, or an op that
/// has no C form, is an error, and then neither file is touched.
void save_c(const std::filesystem::path& path, const MultiFunction& function,
            const Tensors& examples);

}  // namespace io
}  // namespace tapewind
