// Reading files. Errors here and in the parsers leave the file's name to `naming_file`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>

#include "core/platform/system.hpp"
#include "core/support/fail.hpp"

struct gzFile_s;

namespace tapewind::detail {

// On Windows, a path's own conversions use the local code page, and may throw.
std::string to_utf8(const std::filesystem::path& path);
std::filesystem::path from_utf8(std::string_view text);

// Calls `work`, and puts the file's name before any error that it throws.
template <class Work>
auto naming_file(const std::filesystem::path& path, Work work) {
  try {
    return work();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(to_utf8(path) + ": " + error.what());
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    fail("{}{} {}", to_utf8(path), cause.starts_with("line ") ? "," : ":", cause);
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(to_utf8(path) + ": does not fit in memory");
  }
}

// Throws "cannot be <verb>", with the cause that errno holds.
[[noreturn]] void refuse_for_errno(const char* verb);

// Throws if a file starts like something that is often given by mistake, such as an error page.
void refuse_if_mistaken(std::string_view start, const char* wanted);

// Text from a file as it is shown in an error: quoted, short, and without control characters.
std::string excerpt(std::string_view text);

// Bytes of known number, so that a header can be checked against it.
class SizedInput {
 public:
  std::uint64_t remaining() const { return remaining_; }
  // Both throw if too few are left.
  void read(std::span<std::byte> bytes);
  std::string read(std::uint64_t count);

 protected:
  ~SizedInput() = default;

  std::uint64_t remaining_ = 0;

 private:
  // `remaining_` no longer counts these.
  virtual void fill(std::span<std::byte> bytes) = 0;
};

class SizedFile final : public SizedInput {
 public:
  explicit SizedFile(const std::filesystem::path& path);

  // The first few bytes, for telling what kind of file it is.
  const std::string& start() const { return start_; }
  void skip(std::uint64_t count);

 private:
  void fill(std::span<std::byte> bytes) override;

  platform::File file_;
  std::string start_;
};

// A file that is unpacked as it is read, if it is gzipped.
class UnpackedFile {
 public:
  static constexpr std::size_t most_unpacked_bytes = std::size_t{2} << 30;

  explicit UnpackedFile(const std::filesystem::path& path);

  // Appends `count` bytes, or as many as are left. Memory grows only as they really arrive.
  void append_to(std::string& bytes, std::size_t count);

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::size_t plain_size_ = 0;  // If it is known, and the file is not gzipped.
  std::size_t unpacked_ = 0;
};

}  // namespace tapewind::detail
