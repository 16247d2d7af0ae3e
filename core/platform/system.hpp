// All that the library asks of the operating system and the standard library does not offer.
// posix.cpp and windows.cpp define it.
#pragma once

#include <atomic>
#include <bitset>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <thread>

namespace tapewind::detail::platform {

// Null if there is no room.
void* allocate_aligned(std::size_t bytes, std::size_t alignment) noexcept;
void free_aligned(void* block) noexcept;
// Hands the heap's free pages back to the system.
void trim_heap() noexcept;

// Files are binary, and child processes do not inherit them. A failure leaves its cause in errno.
struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

File open_to_read(const std::filesystem::path& path);
std::optional<std::uint64_t> size_of_file(std::FILE* file);
// Fails if there is one already.
File create_file(const std::filesystem::path& path);
// One that vanishes with the process unless it is given a name. Null where there is no such thing.
File create_nameless(const std::filesystem::path& folder);
bool give_name(std::FILE* nameless, const std::filesystem::path& path);
bool may_write(const std::filesystem::path& path);
void set_permissions(std::FILE* file, std::filesystem::perms permissions);
// These two make what was written, and a folder's names, survive a power cut.
bool flush_to_disk(std::FILE* file);
void flush_folder(const std::filesystem::path& path);

using Processors = std::bitset<1024>;
// Both are empty where the system does not say.
Processors processors_of_main_thread();
Processors processors_of_this_thread();
// If the system refuses, the thread keeps those that it inherited.
void set_processors(std::thread& thread, const Processors& processors);

// As `wait` and `notify_one`, which with MinGW can lose a wake-up.
void sleep_while(std::atomic<std::int32_t>& word, std::int32_t value);
void wake(std::atomic<std::int32_t>& word);

int process_id();
std::string host_name();

// Null if it cannot be loaded, and then `library_error` says why. It is never unloaded.
void* open_library(const std::filesystem::path& file);
// Null unless the process has it already.
void* loaded_library(const std::filesystem::path& name);
std::string library_error();
void* find_symbol(void* library, const char* name);
// The file of the library or program that holds the address, or nothing.
std::filesystem::path file_holding(const void* address);
// Has a plug-in that holds this code outlast its host's unloading of it.
void keep_code_loaded();

}  // namespace tapewind::detail::platform
