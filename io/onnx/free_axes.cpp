#include "io/onnx/free_axes.hpp"

#include "ops/common/common.hpp"

namespace tapewind::detail::onnx {

FreeAxes::FreeAxes(const std::vector<io::OnnxInput>& inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const io::OnnxInput& input = inputs[index];
    const Value& example = value_of("save_onnx", input.example);
    if (example.numel() == 0) fail("save_onnx: the example of {} is empty", input.name);
    std::vector<io::OnnxAxis> axes = input.free_axes;
    if (input.batch_axis) axes.insert(axes.begin(), {*input.batch_axis, "batch"});
    for (const auto& [given, name] : axes) {
      const int64_t size = input.example.size(given);
      const Use use{
          index, axis_index("save_onnx", given, example.shape()),
          static_cast<std::size_t>(std::find(names.begin(), names.end(), name) - names.begin())};
      const auto is_same = [&](const Use& other) {
        return other.input == index && other.axis == use.axis;
      };
      if (name.empty() || std::any_of(uses.begin(), uses.end(), is_same)) {
        fail(
            "save_onnx: axis {} of {} needs one name; unless batch_axis is changed, axis 0 is "
            "\"batch\"",
            given, input.name);
      }
      if (use.free == most_free_axes)
        fail("save_onnx: the free axes have more than {} names", most_free_axes);
      if (use.free == names.size()) {
        names.push_back(name);
        of_examples[use.free] = size;
      } else if (of_examples[use.free] != size) {
        fail("save_onnx: the examples have a {} of {} and {}; they must be alike", name,
             of_examples[use.free], size);
      }
      uses.push_back(use);
    }
  }
}

std::string FreeAxes::describe(const Extents& extents) const {
  std::string text;
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    text += fmt::format("{}a {} of {}", axis > 0 ? " and " : "", names[axis], extents[axis]);
  }
  return text;
}

}  // namespace tapewind::detail::onnx
