#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <share.h>
#include <sys/stat.h>
#include <windows.h>

#include <array>
#include <system_error>

#include "core/platform/system.hpp"

namespace tapewind::detail::platform {
namespace {

namespace fs = std::filesystem;

File open_as(const fs::path& path, int flags, const char* mode) {
  int descriptor = -1;
  if (_wsopen_s(&descriptor, path.c_str(), flags | _O_BINARY | _O_NOINHERIT, _SH_DENYNO,
                _S_IREAD | _S_IWRITE) != 0)
    return nullptr;
  File file(_fdopen(descriptor, mode));
  if (!file) _close(descriptor);
  return file;
}

HMODULE module_holding(const void* address, DWORD flags) {
  HMODULE holder = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, static_cast<LPCWSTR>(address),
                     &holder);
  return holder;
}

}  // namespace

void* allocate_aligned(std::size_t bytes, std::size_t alignment) noexcept {
  return _aligned_malloc(bytes, alignment);
}

void free_aligned(void* block) noexcept { _aligned_free(block); }

void trim_heap() noexcept { _heapmin(); }

File open_to_read(const fs::path& path) { return open_as(path, _O_RDONLY, "rb"); }

std::optional<std::uint64_t> size_of_file(std::FILE* file) {
  const std::int64_t size = _filelengthi64(_fileno(file));
  return size >= 0 ? std::optional(size) : std::nullopt;
}

File create_file(const fs::path& path) {
  return open_as(path, _O_WRONLY | _O_CREAT | _O_EXCL, "wb");
}

File create_nameless(const fs::path& /*folder*/) { return nullptr; }

bool give_name(std::FILE* /*nameless*/, const fs::path& /*path*/) { return false; }

bool may_write(const fs::path& path) { return _waccess(path.c_str(), 2) == 0; }

// A file takes its folder's.
void set_permissions(std::FILE* /*file*/, fs::perms /*permissions*/) {}

bool flush_to_disk(std::FILE* file) {
  return std::fflush(file) == 0 && _commit(_fileno(file)) == 0;
}

// NTFS keeps a journal of names.
void flush_folder(const fs::path& /*path*/) {}

// A mask covers one group of up to 64 processors, so a larger machine says nothing.
Processors processors_of_main_thread() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  return GetActiveProcessorGroupCount() == 1 &&
                 GetProcessAffinityMask(GetCurrentProcess(), &own, &all) != 0
             ? own
             : 0;
}

Processors processors_of_this_thread() { return processors_of_main_thread(); }

// A new thread has the process's, not its maker's.
void set_processors(std::thread& /*thread*/, const Processors& /*processors*/) {}

void sleep_while(std::atomic<std::int32_t>& word, std::int32_t value) {
  while (word == value) WaitOnAddress(&word, &value, sizeof value, INFINITE);
}

void wake(std::atomic<std::int32_t>& word) { WakeByAddressSingle(&word); }

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

std::string host_name() {
  std::array<char, 256> name{};
  auto size = static_cast<DWORD>(name.size());
  GetComputerNameExA(ComputerNameDnsHostname, name.data(), &size);
  return name.data();
}

void* open_library(const fs::path& file) { return LoadLibraryW(file.c_str()); }

void* loaded_library(const fs::path& name) {
  HMODULE library = nullptr;
  GetModuleHandleExW(0, name.c_str(), &library);
  return library;
}

std::string library_error() {
  return std::system_category().message(static_cast<int>(GetLastError()));
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

fs::path file_holding(const void* address) {
  std::wstring name(32768, L'\0');
  HMODULE holder = module_holding(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
  name.resize(holder != nullptr
                  ? GetModuleFileNameW(holder, name.data(), static_cast<DWORD>(name.size()))
                  : 0);
  return name;
}

void keep_code_loaded() {
  module_holding(reinterpret_cast<const void*>(&open_as), GET_MODULE_HANDLE_EX_FLAG_PIN);
}

}  // namespace tapewind::detail::platform
