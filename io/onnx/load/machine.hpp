// One run of a program.
//
// Shapes, small constants and what is computed from them alone are *on the host*: CPU tensors whose
// ops run at once, past any sink. Reading one never waits for a GPU, nor flushes `fused`.
#pragma once

#include <memory>
#include <utility>

#include "core/tape/variable.hpp"
#include "core/values/sink.hpp"
#include "io/onnx/load/program.hpp"

namespace tapewind::detail::onnx::loading {

// What a slot holds: a tensor, a sequence of tensors on the device, or nothing.
struct Datum {
  Tensor tensor{};
  bool is_on_host = false;
  std::shared_ptr<const Tensors> sequence{};
};
using Data = std::vector<Datum>;

// While one lives, this thread's ops run at once, even inside `fused` or `compile`.
class AtOnce {
 public:
  explicit AtOnce(bool on = true) : on_(on) {
    if (!on) return;
    current_sink = nullptr;
    current_staging = nullptr;
  }
  AtOnce(const AtOnce&) = delete;
  AtOnce& operator=(const AtOnce&) = delete;
  ~AtOnce() {
    if (!on_) return;
    current_sink = sink_;
    current_staging = staging_;
  }

 private:
  bool on_;
  Sink* sink_ = current_sink;
  Staging* staging_ = current_staging;
};

template <class T>
std::vector<T> elements_of(const Datum& datum) {
  const AtOnce at_once(datum.is_on_host);
  return datum.tensor.to_vector<T>();
}

template <class T>
T element_of(const Datum& datum) {
  const AtOnce at_once(datum.is_on_host);
  return datum.tensor.item<T>();
}

class Machine {
 public:
  // The `parts` say where it runs and in what type. If there are none, the inputs say where.
  Machine(const Program& program, const Tensors& parts, const Tensors& inputs);

  Data run(const Block& block, Data inputs);
  Datum& operator[](Slot slot) { return slots_[slot]; }

  Device device() const { return device_; }
  // What one of the file's types has become, if the module was converted.
  DType current(DType dtype) const { return is_floating(dtype) ? real_.value_or(dtype) : dtype; }
  Tensor on_device(const Datum& datum) const;

 private:
  void run(const Node& node);
  bool runs_on_host(const Node& node) const;

  Data slots_;
  Device device_;
  std::optional<DType> real_;
};

}  // namespace tapewind::detail::onnx::loading
