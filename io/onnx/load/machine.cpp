#include "io/onnx/load/machine.hpp"

#include <algorithm>

#include "io/file.hpp"
#include "io/onnx/load/call.hpp"
#include "ops/common/precision.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

// Masks are made with the lowest float32, and would give 0 × ∞ if that overflowed.
Tensor saturated(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const AtOnce at_once;
  const double greatest =
      std::min(FloatFormat(dtype).greatest(), FloatFormat(x.dtype()).greatest());
  return where(isinf(x), x, clamp(x, -greatest, greatest)).to(dtype);
}

}  // namespace

Machine::Machine(const Program& program, const Tensors& parts, const Tensors& inputs)
    : slots_(program.slot_count) {
  for (const Stored& constant : program.stored) slots_[constant.slot] = {constant.tensor, true};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Part& part = program.parts[i];
    slots_[part.slot] = {parts[i]};
    if (part.role != Stored::Role::statistic && parts[i].dtype() != part.dtype) {
      real_ = parts[i].dtype();
    }
  }
  if (const Tensors& placed = parts.empty() ? inputs : parts; !placed.empty()) {
    device_ = placed[0].device();
  }
}

Tensor Machine::on_device(const Datum& datum) const {
  if (!datum.tensor.defined()) fail("a tensor is needed, but there is a sequence or nothing");
  if (!datum.is_on_host) return datum.tensor;
  const Datum typed{saturated(datum.tensor, current(datum.tensor.dtype())), true};
  const Tensor& x = typed.tensor;
  if (device_ == cpu()) return x;
  if (x.numel() == 1) {
    // A fill needs no upload, and a plan folds it into the kernel that uses it.
    const Number number =
        is_floating(x.dtype()) ? Number(element_of<double>(typed)) : element_of<int64_t>(typed);
    return full(x.shape(), number, {x.dtype(), device_});
  }
  const AtOnce at_once;
  return x.to(device_);
}

Data Machine::run(const Block& block, Data inputs) {
  if (inputs.size() != block.inputs.size()) {
    fail("its graph takes {} inputs, but gets {}", block.inputs.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (block.inputs[i].slot != no_slot) slots_[block.inputs[i].slot] = std::move(inputs[i]);
  }
  for (const Node& node : block.nodes) run(node);
  Data outputs;
  for (const Port& output : block.outputs) outputs.push_back(slots_[output.slot]);
  return outputs;
}

bool Machine::runs_on_host(const Node& node) const {
  const Site site = node.op->site;
  if (site == Site::host) return true;
  if (site == Site::device || (site == Site::if_read && !node.is_read)) return false;
  return std::all_of(node.inputs.begin(), node.inputs.end(),
                     [&](Slot input) { return input == no_slot || slots_[input].is_on_host; });
}

void Machine::run(const Node& node) try {
  const bool is_on_host = runs_on_host(node);
  const AtOnce at_once(is_on_host);
  Call call(*this, node, is_on_host);
  if (Tensor first = node.op->run(call); first.defined()) call.give(0, std::move(first));
  for (const Slot slot : node.last_uses) slots_[slot] = {};
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  fail("the model's {} {}: {}", node.op->type, excerpt(node.name), error.what());
}

}  // namespace tapewind::detail::onnx::loading
