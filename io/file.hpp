#pragma once

#include <filesystem>
#include <string>

namespace tapewind::detail {

// A file's bytes, unpacked if they are gzipped. Memory grows with the bytes that really arrive.
std::string read_file(const std::filesystem::path& path);

}  // namespace tapewind::detail
