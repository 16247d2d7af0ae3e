// The readers as fuzz targets. Whatever a file holds, each must return or throw an Error.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace tapewind::test {

using FuzzTarget = void (*)(const std::filesystem::path& file);

// By the extension of their samples in tests/io/samples.
const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace tapewind::test
