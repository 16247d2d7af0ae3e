/// Loading ONNX models, and exporting a forward pass as one. docs/onnx.md says what each supports.
#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapewind/nn/module.hpp"

namespace tapewind::detail::onnx::loading {
struct Program;
}

namespace tapewind::io {

/// Its floating-point weights are parameters under the file's names, so it can be trained, moved
/// and saved. Dropout and batch norm do as the file says, whatever `train()` does.
class OnnxModel : public nn::Module {
 public:
  /// In the order of `input_names()`, on the model's device, with the types and sizes that the file
  /// declares. The results are in the order of `output_names()`.
  Tensors operator()(const Tensors& inputs) const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  void visit(nn::Visitor& visitor) override;

 private:
  friend OnnxModel load_onnx(const std::filesystem::path& path);

  std::shared_ptr<const detail::onnx::loading::Program> program_;
  Tensors parts_;
};

/// On the CPU. One Error lists all that the file uses and tapewind lacks. A damaged file is an
/// Error too, and so are external data outside the model's folder, and a build without ONNX.
OnnxModel load_onnx(const std::filesystem::path& path);

struct OnnxAxis {
  int64_t axis;
  std::string name;  ///< Axes of one name share their size. "batch" is that of `batch_axis`.
};

struct OnnxInput {
  Tensor example;  ///< Gives the type, the shape, and rows to run the model on.
  std::string name = "input";
  /// The axis that may have any size in the file. All inputs that have one share that size.
  std::optional<int64_t> batch_axis = 0;
  /// Further such axes: `{{1, "time"}}`. A model may have four names in all.
  std::vector<OnnxAxis> free_axes{};
};

struct OnnxOptions {
  std::vector<std::string> output_names{};  ///< By default "output", "output_1", ...
  StateDict weight_names{};                 ///< A `state_dict()`, to name the file's weights by.
};

using Forward = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Runs `forward` under `NoGrad` at several sizes, and saves what it did in operator set 17. Call
/// `eval()` first. Work that the file could not repeat for other inputs is an Error that names the
/// op, and so is a build without ONNX. The file is replaced whole or not at all.
void save_onnx(const std::filesystem::path& path, const Forward& forward,
               const std::vector<OnnxInput>& inputs, const OnnxOptions& options = {});

/// For a model of one tensor, whose first axis is the batch.
template <std::derived_from<nn::Module> Model>
void save_onnx(const std::filesystem::path& path, const Model& model, const Tensor& example) {
  save_onnx(
      path,
      [&](const std::vector<Tensor>& inputs) { return std::vector<Tensor>{model(inputs[0])}; },
      {{example}}, {.weight_names = model.state_dict()});
}

}  // namespace tapewind::io
