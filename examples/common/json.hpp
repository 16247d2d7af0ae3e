#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "text.hpp"

namespace example {

// Gives what `reader` makes of a JSON file. If that is malformed or lacks a field, the error names
// it.
template <class Reader>
auto read_json(const std::filesystem::path& path, Reader reader) {
  try {
    return reader(nlohmann::json::parse(read_text(path)));
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

}  // namespace example
