#pragma once

#include <map>
#include <string>

#include "io/file.hpp"

struct zip;
struct zip_file;

namespace tapewind::detail {

// A zip archive whose directory has been checked against its length.
class ZipArchive {
 public:
  struct Entry {
    std::uint64_t index;
    std::uint64_t size;  // Unpacked.
    bool has_checksum;
  };

  explicit ZipArchive(const std::filesystem::path& path);

  const std::map<std::string, Entry>& entries() const { return entries_; }

  // Gives what `reader` makes of a member's bytes, and puts the member's name before any error.
  template <class Reader>
  auto read(const std::string& name, Reader reader) {
    const auto entry = entries_.find(name);
    if (entry == entries_.end()) fail("lacks its member {}", excerpt(name));
    return naming_file("member " + excerpt(name), [&] {
      Member member(archive_.get(), entry->second);
      return reader(member);
    });
  }

 private:
  // Reading its last byte verifies its checksum.
  class Member final : public SizedInput {
   public:
    Member(zip* archive, const Entry& entry);

   private:
    void fill(std::span<std::byte> bytes) override;

    std::unique_ptr<zip_file, int (*)(zip_file*)> file_;
    bool has_checksum_;
  };

  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tapewind::detail
