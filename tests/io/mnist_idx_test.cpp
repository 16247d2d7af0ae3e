#include "tests/io/files.hpp"

namespace tapewind::test {
namespace {

const std::string images_name = "train-images-idx3-ubyte";
const std::string labels_name = "train-labels-idx1-ubyte";

class MnistIdx : public ::testing::Test {
 protected:
  MnistIdx() { write_idx_files(folder, train, test); }

  void expect_all_read() const {
    const io::Mnist mnist = io::load_mnist(folder.path());
    EXPECT_TRUE(train.were_read_as(mnist.train));
    EXPECT_TRUE(test.were_read_as(mnist.test));
  }

  void replace_images(const std::string& name, const std::string& bytes) const {
    std::filesystem::remove(folder.path() / images_name);
    folder.write(name, bytes);
  }

  ::testing::AssertionResult refused(const std::string& name, const std::string& cause) const {
    return refuses([&] { io::load_mnist(folder.path()); },
                   (folder.path() / name).string() + ": " + cause);
  }

  ::testing::AssertionResult refused_images(const std::string& bytes,
                                            const std::string& cause) const {
    folder.write(images_name, bytes);
    return refused(images_name, cause);
  }

  const Stripes train{12, 1}, test{3, 2};
  const TemporaryFolder folder;
};

TEST_F(MnistIdx, ReadsPlainFiles) { expect_all_read(); }

TEST_F(MnistIdx, ReadsAGzippedFile) {
  replace_images(images_name + ".gz", gzipped(train.idx_images()));
  expect_all_read();
}

TEST_F(MnistIdx, ReadsAFileThatABrowserUnpackedButDidNotRename) {
  replace_images(images_name + ".gz", train.idx_images());
  expect_all_read();
}

TEST_F(MnistIdx, ReadsTheDottedSpellingBesideAFolderOfTheUsualName) {
  replace_images("train-images.idx3-ubyte", train.idx_images());
  std::filesystem::create_directory(folder.path() / images_name);
  expect_all_read();
}

TEST_F(MnistIdx, ReadsAFileOfManyChunks) {
  const Stripes many(700, 3);
  folder.write(images_name, gzipped(many.idx_images()));
  folder.write(labels_name, many.idx_labels());
  EXPECT_TRUE(many.were_read_as(io::load_mnist(folder.path()).train));
}

TEST_F(MnistIdx, NamesWhatIsMissing) {
  std::filesystem::remove(folder.path() / "t10k-labels-idx1-ubyte");
  EXPECT_TRUE(refused("t10k-labels-idx1-ubyte", "is missing"));
  EXPECT_TRUE(refuses([] { io::load_mnist(TemporaryFolder().path()); }, "holds neither"));
  EXPECT_TRUE(refuses([&] { io::load_mnist(folder.path() / "typo"); }, "typo: No such file"));
  EXPECT_TRUE(refuses([&] { io::load_mnist(folder.path() / images_name); }, "is not a folder"));
}

TEST_F(MnistIdx, RefusesAFileThatIsCutShortOrTooLong) {
  const std::string whole = train.idx_images();
  EXPECT_TRUE(refused_images("", "is empty"));
  for (const std::size_t size : {std::size_t{2}, std::size_t{15}, whole.size() - 1}) {
    EXPECT_TRUE(refused_images(whole.substr(0, size), "is cut short")) << size;
  }
  EXPECT_TRUE(refused_images(whole + "x", "is too long"));
}

TEST_F(MnistIdx, RefusesABrokenGzipStream) {
  std::string packed = gzipped(train.idx_images());
  for (const std::size_t size : {packed.size() / 2, packed.size() - 1}) {
    EXPECT_TRUE(refused_images(packed.substr(0, size), "the gzip stream is cut short")) << size;
  }
  packed[packed.size() - 6] ^= 1;  // In the checksum.
  EXPECT_TRUE(refused_images(packed, "the gzip stream is damaged"));
}

TEST_F(MnistIdx, RefusesOtherKindsOfFile) {
  EXPECT_TRUE(refused_images("\n<!DOCTYPE html><title>404</title>", "is a web page"));
  EXPECT_TRUE(refused_images("version 1", "does not start as an IDX file does"));
  EXPECT_TRUE(refused_images({0, 0, 0x0d, 0, 0, 0, 0, 0}, "has elements of IDX type 0x0d"));
}

TEST_F(MnistIdx, DoesNotTrustTheHeadersSizes) {
  constexpr std::uint32_t huge = 0xffffffff;
  EXPECT_TRUE(refused_images(idx_file({huge, huge, huge}, "abc"), "its header gives the shape"));
  // These sizes multiply to 0 in 64 bits.
  EXPECT_TRUE(refused_images(idx_file({1U << 31, 1U << 31, 4}, ""), "its header gives the shape"));
  EXPECT_TRUE(refused_images(idx_file({0, 28, 28}, ""), "holds no data"));
  EXPECT_TRUE(refused_images(idx_file(std::vector(9, 1U), "a"), "has 9 axes"));
}

TEST_F(MnistIdx, RefusesImagesAndLabelsThatDoNotFit) {
  folder.write(labels_name, test.idx_labels());
  EXPECT_TRUE(refused(labels_name, "has 3 labels, but"));
  folder.write(labels_name, idx_file({12}, std::string(12, 10)));
  EXPECT_TRUE(refused(labels_name, "has the label 10"));
  folder.write(labels_name, train.idx_images());
  EXPECT_TRUE(refused(labels_name, "has the shape [12, 28, 28], but labels are [n]"));
  EXPECT_TRUE(refused_images(train.idx_labels(),
                             "has the shape [12], but images are [n, 28, 28]; it seems to hold"));
  EXPECT_TRUE(refused_images(idx_file({12, 14, 56}, train.pixels), "has the shape [12, 14, 56]"));
}

}  // namespace
}  // namespace tapewind::test
