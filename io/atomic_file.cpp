#include "io/atomic_file.hpp"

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

// `create` makes a file of the given name, and fails if there is one already.
template <class Create>
std::filesystem::path new_draft(const std::filesystem::path& folder, Create create) {
  for (int attempt = 0;; ++attempt) {
    std::filesystem::path draft =
        folder / fmt::format(".tapewind-{}-{}.tmp", platform::process_id(), attempt);
    if (create(draft)) return draft;
    if (errno != EEXIST) refuse_for_errno("written");
  }
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : target_(behind_links(path)) {
  if (path.empty()) fail("cannot be written: the name is empty");
  std::error_code cause;
  const std::filesystem::file_status old = std::filesystem::status(target_, cause);
  if (!status_known(old)) fail("cannot be written: {}", cause.message());
  if (exists(old) && !is_regular_file(old)) fail("is a folder, pipe or device, not a file");
  if (exists(old) && !platform::may_write(target_)) refuse_for_errno("written");

  file_ = platform::create_nameless(target_.parent_path());
  if (!file_) {
    draft_ = new_draft(target_.parent_path(), [this](const std::filesystem::path& name) {
      return (file_ = platform::create_file(name)) != nullptr;
    });
  }
  if (exists(old)) platform::set_permissions(file_.get(), old.permissions());
}

AtomicFile::~AtomicFile() {
  file_.reset();  // Windows removes no file that is open.
  std::error_code ignored;
  if (!draft_.empty()) std::filesystem::remove(draft_, ignored);
}

void AtomicFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) {
    refuse_for_errno("written");
  }
}

void AtomicFile::commit() {
  if (!platform::flush_to_disk(file_.get())) refuse_for_errno("written");
  if (draft_.empty()) {
    // A link cannot replace a file, so the draft has a name of its own for an instant.
    draft_ = new_draft(target_.parent_path(), [&](const std::filesystem::path& name) {
      return platform::give_name(file_.get(), name);
    });
  }
  if (std::fclose(file_.release()) != 0) refuse_for_errno("written");
  std::error_code cause;
  std::filesystem::rename(draft_, target_, cause);
  if (cause) fail("cannot be written: {}", cause.message());
  draft_.clear();
  // Some file systems cannot, and the file is in place by now either way.
  platform::flush_folder(target_.parent_path());
}

}  // namespace tapewind::detail
