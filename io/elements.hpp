// How files store a tensor's elements.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "io/atomic_file.hpp"
#include "io/file.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::detail {

struct ElementFormat {
  std::string_view safetensors_name;
  std::string_view numpy_name;  // Without the byte order. Empty if NumPy has no such type.
  std::string_view torch_name;
  std::size_t bytes;
  DType dtype;  // What it is read as.
  // Turns stored elements into those of `dtype`. Null if they already are.
  void (*decode)(std::span<const std::byte> stored, std::byte* elements);
};

// The first format of each DType is the one that it is written in.
std::span<const ElementFormat> element_formats();
const ElementFormat& format_of(DType dtype);

// Throws if no tensor could have this shape.
std::uint64_t stored_bytes(const Shape& shape, const ElementFormat& format);

// Both are row-major. Elements are written little-endian.
Tensor read_elements(SizedInput& file, const Shape& shape, const ElementFormat& format,
                     bool big_endian = false);
void write_elements(AtomicFile& file, const Tensor& tensor);

std::uint64_t from_little_endian(std::string_view bytes);
std::string to_little_endian(std::uint64_t number, std::size_t bytes);

}  // namespace tapewind::detail
