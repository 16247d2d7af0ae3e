#include "io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "io/file.hpp"

namespace tapewind::detail {
namespace {

// A link stays, and the file that it leads to is replaced.
std::filesystem::path behind_links(const std::filesystem::path& path) {
  std::error_code cause;
  std::filesystem::path target = std::filesystem::absolute(path, cause);
  for (int hops = 0; hops < 40 && std::filesystem::is_symlink(target, cause); ++hops) {
    target = target.parent_path() / std::filesystem::read_symlink(target, cause);
  }
  return target;
}

// Makes a rename durable. Some file systems cannot, and the file is in place by then either way.
void flush_folder(const std::filesystem::path& path) {
  const int folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : target_(behind_links(path)) {
  if (path.empty()) fail("cannot be written: the name is empty");
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail("is a folder, pipe or device, not a file");
  if (replaces ? access(target_.c_str(), W_OK) != 0 : errno != ENOENT) refuse_for_errno("written");

  for (int attempt = 0; !file_; ++attempt) {
    draft_ = target_.parent_path() / fmt::format(".tapewind-{}-{}.tmp", getpid(), attempt);
    file_.reset(std::fopen(draft_.c_str(), "wbxe"));
    if (!file_ && errno != EEXIST) refuse_for_errno("written");
  }
  if (replaces) fchmod(fileno(file_.get()), old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) {
    refuse_for_errno("written");
  }
}

void AtomicFile::commit() {
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0 ||
      std::fclose(file_.release()) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) {
    refuse_for_errno("written");
  }
  draft_.clear();
  flush_folder(target_.parent_path());
}

}  // namespace tapewind::detail
