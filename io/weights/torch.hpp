// The files of torch.save.
#pragma once

#include <string_view>

#include "io/weights/zip.hpp"
#include "tapewind/state_dict.hpp"

namespace tapewind::detail {

// Since PyTorch 1.6: a folder in a zip archive, with `data.pkl` and each storage as `data/<key>`.
bool is_torch_archive(const ZipArchive& archive);
StateDict read_torch_archive(ZipArchive& archive);

// Before that: five pickles, and then each storage.
bool starts_legacy_torch(std::string_view start);
StateDict read_legacy_torch(SizedInput& file);

}  // namespace tapewind::detail
