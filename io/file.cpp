#include "io/file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace tapewind::detail {

std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

std::filesystem::path from_utf8(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

void refuse_for_errno(const char* verb) {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot be {}: {}", verb, cause);
}

void refuse_if_mistaken(std::string_view start, const char* wanted) {
  if (start.empty()) fail("is empty");
  if (start.starts_with("PK\x03\x04")) {
    fail("is a zip archive, as .pt, .npz and .xlsx files are, not {}", wanted);
  }
  if (start.starts_with("version https://git-lfs")) {
    fail("is a Git LFS pointer, not {}; run git lfs pull", wanted);
  }
  start.remove_prefix(std::min(start.size(), start.find_first_not_of(" \t\r\n\xEF\xBB\xBF")));
  for (const std::string_view tag : {"<!DOCTYPE", "<!doctype", "<html", "<HTML", "<?xml"}) {
    if (start.starts_with(tag)) fail("is a web page, not {}; download it again", wanted);
  }
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string shown(text.substr(0, longest));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return fmt::format("\"{}{}\"", shown, text.size() > longest ? "..." : "");
}

void SizedInput::read(std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  if (bytes.size() > remaining_) fail("is cut short");
  remaining_ -= bytes.size();
  fill(bytes);
}

std::string SizedInput::read(std::uint64_t count) {
  if (count > remaining_) fail("is cut short: {} bytes must follow, but {} do", count, remaining_);
  std::string bytes(count, '\0');
  read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

SizedFile::SizedFile(const std::filesystem::path& path) {
  std::error_code cause;
  const std::filesystem::file_status kind = std::filesystem::status(path, cause);
  if (exists(kind) && !is_regular_file(kind)) fail("is a folder, pipe or device, not a file");
  file_ = platform::open_to_read(path);
  // Of the file that is open, since a save may replace the one that has the name.
  const std::optional<std::uint64_t> size =
      file_ ? platform::size_of_file(file_.get()) : std::nullopt;
  if (!size) refuse_for_errno("read");
  remaining_ = *size;
  start_ = read(std::min<std::uint64_t>(remaining_, 64));
  remaining_ += start_.size();
  std::rewind(file_.get());
}

void SizedFile::skip(std::uint64_t count) {
  if (count > remaining_) fail("is cut short");
  if (fseeko(file_.get(), static_cast<off_t>(count), SEEK_CUR) != 0) refuse_for_errno("read");
  remaining_ -= count;
}

void SizedFile::fill(std::span<std::byte> bytes) {
  if (std::fread(bytes.data(), bytes.size(), 1, file_.get()) == 1) return;
  if (std::ferror(file_.get()) != 0) refuse_for_errno("read");
  fail("is cut short");
}

// zlib passes a file that is not gzipped through as it is.
UnpackedFile::UnpackedFile(const std::filesystem::path& path)
#if defined(_WIN32)
    : file_(gzopen_w(path.c_str(), "rb"), gzclose) {
#else
    : file_(gzopen(path.c_str(), "rbe"), gzclose) {
#endif
  if (!file_) refuse_for_errno("read");
  std::error_code unknown;
  const std::uintmax_t size = std::filesystem::file_size(path, unknown);
  if (!unknown && gzdirect(file_.get()) != 0) plain_size_ = size;
}

void UnpackedFile::append_to(std::string& bytes, std::size_t count) {
  constexpr std::size_t chunk = std::size_t{1} << 15;
  bytes.reserve(bytes.size() + std::min(count, plain_size_ + chunk));
  while (count > 0) {
    const std::size_t size = bytes.size();
    const std::size_t asked = std::min(count, chunk);
    bytes.resize(size + asked);
    const auto arrived =
        static_cast<std::size_t>(gzread(file_.get(), &bytes[size], static_cast<unsigned>(asked)));

    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) refuse_for_errno("read");
    if (status == Z_BUF_ERROR) fail("the gzip stream is cut short");
    if (status != Z_OK) fail("the gzip stream is damaged");
    bytes.resize(size + arrived);
    unpacked_ += arrived;
    if (unpacked_ > std::max(most_unpacked_bytes, plain_size_)) {
      fail("unpacks to more than the limit of 2 GiB; unpack it first");
    }
    count = arrived < asked ? 0 : count - arrived;
  }
}

}  // namespace tapewind::detail
