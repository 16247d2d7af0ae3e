#include "tests/io/files.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <fstream>
#include <random>
#include <system_error>

namespace tapewind::test {

namespace fs = std::filesystem;

// On Windows, the remove_all of g++ 12 never returns from a folder within a folder.
static void remove_tree(const fs::path& path) {
  std::error_code ignored;
  if (is_directory(fs::symlink_status(path, ignored))) {
    for (const fs::path& entry : fs::directory_iterator(path, ignored)) remove_tree(entry);
  }
  fs::remove(path, ignored);
}

// Its name has letters that no one code page of Windows holds.
TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path_ = fs::temp_directory_path() / u8"tapewind-prüfung-試験-";
    path_ += std::to_string(random());
  } while (!fs::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() { remove_tree(path_); }

void TemporaryFolder::write(const std::string& name, const std::string& bytes) const {
  std::ofstream(path_ / name, std::ios::binary) << bytes;
}

fs::path samples_folder() { return "tests/io/samples"; }

std::string contents_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string gzipped(const std::string& bytes) {
  constexpr int with_gzip_header = 16;
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + with_gzip_header, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string idx_file(const std::vector<std::uint32_t>& shape, const std::string& elements) {
  std::string header{0, 0, 8, static_cast<char>(shape.size())};
  for (const std::uint32_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(size >> shift);
  }
  return header + elements;
}

Stripes::Stripes(std::uint32_t count, unsigned seed) : count(count) {
  std::minstd_rand random(seed);
  for (std::uint32_t example = 0; example < count; ++example) {
    const unsigned label = (example + seed) % 10;
    labels += static_cast<char>(label);
    for (unsigned pixel = 0; pixel < 784; ++pixel) {
      pixels += static_cast<char>(pixel % 28 == 4 + 2 * label ? 255 : random() % 40);
    }
  }
}

::testing::AssertionResult Stripes::were_read_as(const io::Examples& examples) const {
  std::vector<float> brightness;
  for (const unsigned char pixel : pixels) brightness.push_back(static_cast<float>(pixel) / 255);
  const auto images_match = matches(examples.images, tensor(brightness, {count, 784}), 0);
  if (!images_match) return images_match;
  const std::vector<int64_t> classes(labels.begin(), labels.end());
  return matches(examples.labels, tensor(classes, {count}), 0);
}

void write_idx_files(const TemporaryFolder& folder, const Stripes& train, const Stripes& test) {
  folder.write("train-images-idx3-ubyte", train.idx_images());
  folder.write("train-labels-idx1-ubyte", train.idx_labels());
  folder.write("t10k-images-idx3-ubyte", test.idx_images());
  folder.write("t10k-labels-idx1-ubyte", test.idx_labels());
}

}  // namespace tapewind::test
