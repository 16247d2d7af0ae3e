// A model that is published in several files, or in a folder among others.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "io/file.hpp"

namespace tapewind::detail {

// Each shard's path from the index's folder, with the names of its tensors.
using Shards = std::map<std::filesystem::path, std::set<std::string>>;

// An index is JSON: {"weight_map": {"wte.weight": "model-00001-of-00002.safetensors", ...}}
Shards read_shard_index(SizedInput& file);

// The index or file that holds a folder's weights.
std::filesystem::path weights_file_in(const std::filesystem::path& folder);

}  // namespace tapewind::detail
