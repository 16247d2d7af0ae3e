// Linux, with glibc or musl, and macOS.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "core/platform/system.hpp"

#if defined(__GLIBC__)
#include <malloc.h>
#endif

namespace tapewind::detail::platform {
namespace {

namespace fs = std::filesystem;

File open_as(const fs::path& path, int flags, const char* mode) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  File file(fdopen(descriptor, mode));
  if (!file) close(descriptor);
  return file;
}

std::string link_to(std::FILE* file) { return "/proc/self/fd/" + std::to_string(fileno(file)); }

Processors processors_of([[maybe_unused]] pid_t thread) {
  Processors processors;
#if defined(__linux__)
  cpu_set_t set;
  if (sched_getaffinity(thread, sizeof set, &set) != 0) return {};
  for (std::size_t i = 0; i < processors.size(); ++i) processors[i] = CPU_ISSET(i, &set) != 0;
#endif
  return processors;
}

}  // namespace

void* allocate_aligned(std::size_t bytes, std::size_t alignment) noexcept {
  void* block = nullptr;
#if defined(MADV_HUGEPAGE)
  if (constexpr std::size_t huge_page = std::size_t{2} << 20; bytes >= huge_page) {
    if (posix_memalign(&block, huge_page, bytes) != 0) return nullptr;
    madvise(block, bytes, MADV_HUGEPAGE);
    return block;
  }
#endif
  return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
}

void free_aligned(void* block) noexcept { std::free(block); }

void trim_heap() noexcept {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

File open_to_read(const fs::path& path) { return open_as(path, O_RDONLY, "rb"); }

std::optional<std::uint64_t> size_of_file(std::FILE* file) {
  struct stat status {};
  return fstat(fileno(file), &status) == 0 ? std::optional(status.st_size) : std::nullopt;
}

File create_file(const fs::path& path) { return open_as(path, O_WRONLY | O_CREAT | O_EXCL, "wb"); }

File create_nameless([[maybe_unused]] const fs::path& folder) {
#if defined(O_TMPFILE)
  File file = open_as(folder, O_TMPFILE | O_WRONLY, "wb");
  if (file && access(link_to(file.get()).c_str(), F_OK) == 0) return file;
#endif
  return nullptr;
}

bool give_name(std::FILE* nameless, const fs::path& path) {
  return linkat(AT_FDCWD, link_to(nameless).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) ==
         0;
}

bool may_write(const fs::path& path) { return access(path.c_str(), W_OK) == 0; }

void set_permissions(std::FILE* file, fs::perms permissions) {
  fchmod(fileno(file), static_cast<mode_t>(permissions & fs::perms::all));
}

bool flush_to_disk(std::FILE* file) {
  if (std::fflush(file) != 0) return false;
#if defined(F_FULLFSYNC)  // On macOS, fsync stops at the drive's cache.
  if (fcntl(fileno(file), F_FULLFSYNC) == 0) return true;
#endif
  return fsync(fileno(file)) == 0;
}

void flush_folder(const fs::path& path) {
  if (const File folder = open_as(path, O_RDONLY | O_DIRECTORY, "rb")) fsync(fileno(folder.get()));
}

Processors processors_of_main_thread() { return processors_of(getpid()); }

Processors processors_of_this_thread() { return processors_of(0); }

void set_processors([[maybe_unused]] std::thread& thread,
                    [[maybe_unused]] const Processors& processors) {
#if defined(__linux__)
  cpu_set_t set{};
  for (std::size_t i = 0; i < processors.size(); ++i) {
    if (processors[i]) CPU_SET(i, &set);
  }
  pthread_setaffinity_np(thread.native_handle(), sizeof set, &set);
#endif
}

void sleep_while(std::atomic<std::int32_t>& word, std::int32_t value) { word.wait(value); }
void wake(std::atomic<std::int32_t>& word) { word.notify_one(); }

int process_id() { return getpid(); }

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

void* open_library(const fs::path& file) { return dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL); }

void* loaded_library(const fs::path& name) { return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD); }

std::string library_error() {
  const char* const error = dlerror();
  return error != nullptr ? error : "";
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

fs::path file_holding(const void* address) {
  Dl_info holder{};
  return dladdr(address, &holder) != 0 ? holder.dli_fname : "";
}

void keep_code_loaded() {
  const fs::path file = file_holding(reinterpret_cast<const void*>(&open_as));
  if (!file.empty()) dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

}  // namespace tapewind::detail::platform
