#pragma once

#include <filesystem>
#include <string_view>

#include "core/platform/system.hpp"

namespace tapewind::detail {

// Replaces a file all at once or not at all. The bytes go to a draft in the same folder, which is
// removed unless it is committed. Where the file system allows, the draft has no name while it is
// written, so that a killed process leaves nothing behind.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  // When this returns, the new file would survive a power cut.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;  // Empty while it has no name, and once committed.
  platform::File file_;
};

}  // namespace tapewind::detail
