#include "io/weights/zip.hpp"

#include <zip.h>

#include <algorithm>

#include "core/support/import.hpp"

namespace tapewind::detail {
namespace {

// No deflated stream grows by more.
constexpr std::uint64_t deflate_ratio = 1032;
// Weights barely shrink, so a large archive that grows by more is a bomb.
constexpr std::uint64_t plausible_ratio = 16;

// It brings megabytes of OpenSSL with it, so only a program that reads an archive loads it.
#if defined(TAPEWIND_LIBZIP_FILE)
const LazyLibrary& libzip() {
  static const LazyLibrary& library = *new LazyLibrary("libzip", TAPEWIND_LIBZIP_FILE);
  return library;
}
TAPEWIND_IMPORT(libzip, zip_discard);
TAPEWIND_IMPORT(libzip, zip_fclose);
TAPEWIND_IMPORT(libzip, zip_fopen_index);
TAPEWIND_IMPORT(libzip, zip_fread);
TAPEWIND_IMPORT(libzip, zip_get_num_entries);
TAPEWIND_IMPORT(libzip, zip_open);
TAPEWIND_IMPORT(libzip, zip_stat_index);
TAPEWIND_IMPORT(libzip, zip_strerror);
#endif

void require_readable(const zip_stat_t& member) {
  const std::string name = excerpt(member.name);
  if (member.encryption_method != ZIP_EM_NONE) fail("its member {} is encrypted", name);
  const bool is_stored = member.comp_method == ZIP_CM_STORE;
  if (!is_stored && member.comp_method != ZIP_CM_DEFLATE) {
    fail("its member {} is packed by zip method {}; only stored and deflated ones are read", name,
         member.comp_method);
  }
  if (is_stored ? member.size != member.comp_size
                : member.size / deflate_ratio > member.comp_size) {
    fail("is damaged: its member {} cannot unpack from {} bytes to {}", name, member.comp_size,
         member.size);
  }
}

}  // namespace

ZipArchive::ZipArchive(const std::filesystem::path& path)
    : archive_(zip_open(to_utf8(path).c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  if (!archive_) fail("is a zip archive that is cut short, or whose directory is damaged");
  std::uint64_t packed_room = SizedFile(path).remaining();
  std::uint64_t unpacked_room =
      std::max<std::uint64_t>(UnpackedFile::most_unpacked_bytes, plausible_ratio * packed_room);

  const auto count = static_cast<std::uint64_t>(zip_get_num_entries(archive_.get(), 0));
  for (std::uint64_t i = 0; i < count; ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive_.get(), i, 0, &member) != 0) {
      fail("is damaged: {}", zip_strerror(archive_.get()));
    }
    require_readable(member);
    if (member.comp_size > packed_room) fail("is damaged: its members are larger than it is");
    if (member.size > unpacked_room) {
      fail("unpacks to more than the limit of 2 GiB, or {} times its size; save it uncompressed",
           plausible_ratio);
    }
    packed_room -= member.comp_size;
    unpacked_room -= member.size;
    // PyTorch can be told to leave its checksums at zero.
    if (!entries_.emplace(member.name, Entry{i, member.size, member.crc != 0}).second) {
      fail("has two members named {}", excerpt(member.name));
    }
  }
}

ZipArchive::Member::Member(zip* archive, const Entry& entry)
    : file_(zip_fopen_index(archive, entry.index, 0), zip_fclose),
      has_checksum_(entry.has_checksum) {
  if (!file_) fail("is damaged: {}", zip_strerror(archive));
  remaining_ = entry.size;
}

void ZipArchive::Member::fill(std::span<std::byte> bytes) {
  if (zip_fread(file_.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    fail("is damaged, and does not unpack");
  }
  // libzip compares checksums when it is asked for more than there is.
  std::byte past_the_end{};
  if (remaining_ == 0 && has_checksum_ && zip_fread(file_.get(), &past_the_end, 1) != 0) {
    fail("is damaged: its checksum is wrong");
  }
}

}  // namespace tapewind::detail
