#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tapewind::detail::cuda_backend {

std::uint64_t digest(std::string_view bytes);

// Compiled kernels, a file to each, shared between processes. It never fails: an entry that is
// damaged or cannot be written is simply not found.
class DiskCache {
 public:
  // With no folder, nothing is kept.
  explicit DiskCache(std::string folder) : folder_(std::move(folder)) {}
  // In $TAPEWIND_CACHE_DIR, else $XDG_CACHE_HOME/tapewind, else ~/.cache/tapewind.
  static DiskCache of_user();

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view content) const;

 private:
  std::string path_of(std::string_view key) const;

  std::string folder_;
};

}  // namespace tapewind::detail::cuda_backend
