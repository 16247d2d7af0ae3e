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

std::string path_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// A file that vanishes with the process unless it is given a name. Null where there is none.
std::FILE* open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE);
  if (descriptor < 0) return nullptr;
  const bool can_be_named = access(path_of(descriptor).c_str(), F_OK) == 0;
  if (std::FILE* file = can_be_named ? fdopen(descriptor, "wb") : nullptr) return file;
  close(descriptor);
#endif
  return nullptr;
}

// `create` makes a file of the given name, and fails if there is one already.
template <class Create>
std::filesystem::path new_draft(const std::filesystem::path& folder, Create create) {
  for (int attempt = 0;; ++attempt) {
    std::filesystem::path draft = folder / fmt::format(".tapewind-{}-{}.tmp", getpid(), attempt);
    if (create(draft.c_str())) return draft;
    if (errno != EEXIST) refuse_for_errno("written");
  }
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : target_(behind_links(path)) {
  if (path.empty()) fail("cannot be written: the name is empty");
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail("is a folder, pipe or device, not a file");
  if (replaces ? access(target_.c_str(), W_OK) != 0 : errno != ENOENT) refuse_for_errno("written");

  file_.reset(open_nameless(target_.parent_path()));
  if (!file_) {
    draft_ = new_draft(target_.parent_path(), [this](const char* name) {
      file_.reset(std::fopen(name, "wbxe"));
      return file_ != nullptr;
    });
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
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) refuse_for_errno("written");
  if (draft_.empty()) {
    // A link cannot replace a file, so the draft has a name of its own for an instant.
    const std::string nameless = path_of(fileno(file_.get()));
    draft_ = new_draft(target_.parent_path(), [&](const char* name) {
      return linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (std::fclose(file_.release()) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) {
    refuse_for_errno("written");
  }
  draft_.clear();
  flush_folder(target_.parent_path());
}

}  // namespace tapewind::detail
