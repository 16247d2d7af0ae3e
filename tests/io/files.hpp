// Files for tests to read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/testing.hpp"

namespace tapewind::test {

// An empty folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  void write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

// Has a small file of each format. The test must run in the project's root.
std::filesystem::path samples_folder();
std::string contents_of(const std::filesystem::path& path);

std::string gzipped(const std::string& bytes);
std::string idx_file(const std::vector<std::uint32_t>& shape, const std::string& elements);

// Examples in MNIST's format that are easy to learn: noise, and a bright column that gives the
// label away.
struct Stripes {
  Stripes(std::uint32_t count, unsigned seed);

  std::string idx_images() const { return idx_file({count, 28, 28}, pixels); }
  std::string idx_labels() const { return idx_file({count}, labels); }
  ::testing::AssertionResult were_read_as(const io::Examples& examples) const;

  std::uint32_t count;
  std::string pixels;
  std::string labels;
};

void write_idx_files(const TemporaryFolder& folder, const Stripes& train, const Stripes& test);

}  // namespace tapewind::test
