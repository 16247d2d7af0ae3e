#include "core/support/import.hpp"

#include "core/platform/system.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail {

LazyLibrary::LazyLibrary(const char* title, const std::filesystem::path& file)
    : title_(title), handle_(platform::loaded_library(file.filename())) {
  if (handle_ == nullptr) handle_ = platform::open_library(file);
  if (handle_ == nullptr) handle_ = platform::open_library(file.filename());
  if (handle_ == nullptr)
    error_ = fmt::format("{} cannot be loaded: {}", title, platform::library_error());
}

void* LazyLibrary::find(const char* symbol) const {
  if (handle_ == nullptr) fail("{}", error_);
  void* const address = platform::find_symbol(handle_, symbol);
  if (address == nullptr) fail("this {} has no {}; install a newer one", title_, symbol);
  return address;
}

}  // namespace tapewind::detail
