#pragma once

#include "io/safetensors_header.hpp"

namespace tapewind::detail {

// A safetensors file whose header has been checked against its length.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  const io::Metadata& metadata() const { return header_.metadata; }
  StateDict tensors() &&;

 private:
  SizedFile file_;
  SafetensorsHeader header_;
};

}  // namespace tapewind::detail
