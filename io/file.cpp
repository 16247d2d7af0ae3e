#include "io/file.hpp"

#include <zlib.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "core/fail.hpp"

namespace tapewind::detail {

std::string read_file(const std::filesystem::path& path) {
  constexpr std::size_t most_bytes = std::size_t{2} << 30;
  constexpr unsigned chunk = 1 << 18;
  const auto refuse_for_errno = [&] {
    const std::string cause = std::generic_category().message(errno);
    fail("{}: cannot be read: {}", path.string(), cause);
  };

  // zlib passes a file that is not gzipped through as it is.
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) refuse_for_errno();

  std::string bytes;
  for (int arrived = chunk; arrived == chunk;) {
    const std::size_t size = bytes.size();
    bytes.resize(size + chunk);
    arrived = gzread(file.get(), &bytes[size], chunk);

    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO) refuse_for_errno();
    if (status == Z_BUF_ERROR) fail("{}: the gzip stream is cut short", path.string());
    if (status != Z_OK) fail("{}: the gzip stream is damaged", path.string());
    bytes.resize(size + arrived);
    if (bytes.size() > most_bytes) fail("{}: holds more than the limit of 2 GiB", path.string());
  }
  return bytes;
}

}  // namespace tapewind::detail
