// One run of a model, as the instructions that it submitted.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/values/submit.hpp"
#include "io/onnx/free_axes.hpp"

namespace tapewind::detail::onnx {

struct Captured {
  struct Argument {
    ValueRef array;
    Operand number;  // If there is no array.
  };

  Operation operation;
  DType compute;
  std::optional<Formula> formula;
  std::vector<Argument> inputs;
  std::vector<ValueRef> outputs;  // Null where one is absent.
  std::string op;                 // That it was part of.
};

// Where a buffer was filled.
struct Origin {
  static constexpr std::size_t model_input = SIZE_MAX;

  std::size_t instruction;
  std::size_t output;
  bool varies;  // Its elements are random, or depend on the model's input.
  bool operator==(const Origin&) const = default;
};

// The arguments of a slice, and the size of its axis.
struct SliceBounds {
  int64_t size, start, stop, step;
};

struct Run {
  // Nothing for a buffer that was there before, or was filled from the host.
  std::optional<Origin> origin(const Value& value) const;

  std::vector<ValueRef> inputs;
  std::vector<Captured> instructions;
  std::vector<ValueRef> outputs;
  std::unordered_map<const Buffer*, Origin> origins;
  std::vector<SliceBounds> slices;
};

// What a run keeps. Without its instructions, it needs no more memory than the model does.
enum class Keep { everything, outputs_and_slices };

// On the examples' rows, repeated as needed.
Run watch(const io::Forward& forward, const std::vector<io::OnnxInput>& inputs,
          const FreeAxes& axes, const Extents& extents, Keep keep = Keep::everything);

}  // namespace tapewind::detail::onnx
