/// Seeing what a tape holds, and where time goes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tapewind/nn/module.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind {
namespace detail {
class Timeline;
}

/// Every entry that a backward pass from `result` would reach, one to a line, in the order of
/// recording. `_` is an input that needs no gradient. `names` labels any tensors on the tape.
///
///     %0 = leaf "weight": [3, 2] float32
///     %1 = linear(_, %0): [4, 3] float32
std::string tape_as_text(const Tensor& result, const std::map<std::string, Tensor>& names = {});
/// The same for Graphviz: `dot -Tsvg`.
std::string tape_as_dot(const Tensor& result, const std::map<std::string, Tensor>& names = {});
/// These name the leaves after the model's parameters.
std::string tape_as_text(const Tensor& result, const nn::Module& model);
std::string tape_as_dot(const Tensor& result, const nn::Module& model);

struct OpCost {
  std::string op;  ///< "linear", "linear backward", or "fused" for the kernels that waited.
  std::int64_t calls = 0;
  double seconds = 0;
  std::int64_t bytes = 0;  ///< Of the arrays that its kernels read and wrote.
};

/// Times this thread's ops from when it is made until `stop` or its end, both on this thread. It
/// waits for the device after each op, so the times are the ops' own and the program runs slower.
/// Inside `fused` an op only records; for each one's kernels, profile with `Fusion::off`.
class Profiler {
 public:
  /// Marks a stretch of your own in the trace. It must not outlive the profiler.
  class Range {
   public:
    [[nodiscard]] Range(Profiler& profiler, std::string name);
    Range(const Range&) = delete;
    Range& operator=(const Range&) = delete;
    ~Range();

   private:
    detail::Timeline& timeline_;
    std::size_t event_;
  };

  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Later ops are not timed. What has been gathered stays.
  void stop();

  /// The slowest first.
  std::vector<OpCost> costs() const;
  /// `costs()`, for printing.
  std::string table() const;
  /// The first million events, as JSON that Perfetto and chrome://tracing open.
  std::string trace() const;

 private:
  class Watcher;
  std::unique_ptr<detail::Timeline> timeline_;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace tapewind
