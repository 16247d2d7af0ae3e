// The JSON at the start of a safetensors file:
//
//   {"__metadata__": {"key": "text"}, "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}
#pragma once

#include <string>
#include <vector>

#include "io/elements.hpp"
#include "tapewind/io.hpp"

namespace tapewind::detail {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    const ElementFormat* format = nullptr;
    Shape shape{};
    std::uint64_t begin = 0;  // In bytes, from the end of the header.
    std::uint64_t end = 0;
  };

  // Checks the header's form, but not what it says.
  static SafetensorsHeader parse(std::string_view json);
  std::string json() const;

  io::Metadata metadata;
  std::vector<Entry> entries;
};

}  // namespace tapewind::detail
