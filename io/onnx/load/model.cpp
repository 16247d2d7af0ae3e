#include <set>

#include "core/tape/variable.hpp"
#include "io/file.hpp"
#include "io/onnx/load/machine.hpp"
#include "tapewind/onnx.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

const Program& loaded(const std::shared_ptr<const Program>& program) {
  if (!program) fail("OnnxModel: the model is empty; it was never loaded, or was moved from");
  return *program;
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

// Takes all but the constants out of the program, for the module to hold.
Tensors take_parts(Program& program) {
  Tensors tensors;
  std::set<std::string> names;
  for (Stored& stored : program.stored) {
    if (stored.role == Stored::Role::constant) continue;
    // Subgraphs and functions have names of their own.
    while (!names.insert(stored.name).second) stored.name += fmt::format(".{}", tensors.size());
    program.parts.push_back({stored.slot, stored.name, stored.role, stored.tensor.dtype()});
    tensors.push_back(std::move(stored.tensor));
    tensors.back().set_requires_grad(stored.role == Stored::Role::parameter);
  }
  std::erase_if(program.stored, [](const Stored& stored) { return !stored.tensor.defined(); });
  return tensors;
}

void check_input(const Port& port, const Tensor& x, const Machine& machine) {
  if (x.device() != machine.device()) {
    fail("OnnxModel: the input {} is on {} but the model is on {}; move one with to()",
         excerpt(port.name), x.device(), machine.device());
  }
  if (port.dtype && x.dtype() != machine.current(*port.dtype)) {
    fail("OnnxModel: the input {} is {}, but must be {}; convert it with to()", excerpt(port.name),
         x.dtype(), machine.current(*port.dtype));
  }
  const Shape shape = x.shape();
  const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  if (!port.shape ||
      std::equal(port.shape->begin(), port.shape->end(), shape.begin(), shape.end(), fits)) {
    return;
  }
  std::string wanted;
  for (const int64_t size : *port.shape) {
    wanted += (wanted.empty() ? "" : ", ") + (size < 0 ? "any" : std::to_string(size));
  }
  fail("OnnxModel: the input {} is {}, but must be [{}]", excerpt(port.name), shape, wanted);
}

[[noreturn]] void refuse_input_count(const std::vector<Port>& ports, std::size_t count) {
  std::string names;
  for (const Port& port : ports) names += (names.empty() ? "" : ", ") + excerpt(port.name);
  fail("OnnxModel: the model takes {} inputs ({}), but was given {}", ports.size(), names, count);
}

}  // namespace
}  // namespace tapewind::detail::onnx::loading

namespace tapewind::io {

namespace loading = detail::onnx::loading;

Tensors OnnxModel::operator()(const Tensors& inputs) const {
  const loading::Program& program = loading::loaded(program_);
  const std::vector<loading::Port>& ports = program.main.inputs;
  if (inputs.size() != ports.size()) loading::refuse_input_count(ports, inputs.size());
  loading::Machine machine(program, parts_, inputs);
  loading::Data given;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    loading::check_input(ports[i], inputs[i], machine);
    given.push_back({inputs[i]});
  }
  Tensors outputs;
  for (const loading::Datum& output : machine.run(program.main, std::move(given))) {
    // It may be an input or a weight, which `+=` on the result must not reach.
    outputs.push_back(detail::unshared(machine.on_device(output)));
  }
  return outputs;
}

std::vector<std::string> OnnxModel::input_names() const {
  return loading::names_of(loading::loaded(program_).main.inputs);
}

std::vector<std::string> OnnxModel::output_names() const {
  return loading::names_of(loading::loaded(program_).main.outputs);
}

void OnnxModel::visit(nn::Visitor& visitor) {
  using Role = loading::Stored::Role;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const loading::Part& part = program_->parts[i];
    if (part.role == Role::parameter) visitor(part.name, parts_[i]);
    if (part.role == Role::statistic) visitor.statistic(part.name, parts_[i]);
    if (part.role == Role::buffer) visitor.buffer(part.name, parts_[i]);
  }
}

OnnxModel load_onnx(const std::filesystem::path& path) {
  return detail::naming_file(path, [&] {
    const loading::AtOnce at_once;
    loading::Program program = loading::read_program(path);
    recognise_ops(program);
    prune(program);
    assign_roles(program);
    OnnxModel model;
    model.parts_ = loading::take_parts(program);
    model.program_ = std::make_shared<const loading::Program>(std::move(program));
    return model;
  });
}

}  // namespace tapewind::io
