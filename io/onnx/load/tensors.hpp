// The tensors that a model stores, in its own file or in others beside it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "io/elements.hpp"
#include "io/onnx/load/message.hpp"

namespace tapewind::detail::onnx::loading {

// Nothing if tapewind has no such type.
std::optional<DType> dtype_for(int64_t code);
std::string type_name(int64_t code);

class TensorReader {
 public:
  explicit TensorReader(std::filesystem::path model) : model_(std::move(model)) {}

  // Of a TensorProto. int8 becomes int32; any other type that we lack gives an undefined tensor.
  Tensor read(const Message& tensor);

 private:
  Tensor read_external(const Message& tensor, const Shape& shape, const ElementFormat& format);
  std::filesystem::path beside_model(std::string_view location) const;

  std::filesystem::path model_;
  std::map<std::filesystem::path, std::uint64_t> bytes_read_;
};

}  // namespace tapewind::detail::onnx::loading
