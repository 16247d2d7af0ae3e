#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "core/support/fail.hpp"
#include "io/csv/reader.hpp"
#include "io/file.hpp"
#include "io/idx.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/io.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/reduction.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind::io {
namespace {

namespace fs = std::filesystem;
using detail::fail;

constexpr int64_t side = 28;
constexpr int64_t pixels = side * side;
constexpr int last_label = 9;
constexpr int white = 255;
constexpr int64_t usual_rows = 60000;

// The file called `name` in any of its usual spellings.
std::optional<fs::path> find_file(const fs::path& folder, const std::string& name) {
  std::string dotted = name;
  if (const std::size_t at = name.find("-idx"); at != std::string::npos) dotted[at] = '.';
  for (const std::string& spelling : {name, name + ".gz", dotted, dotted + ".gz"}) {
    std::error_code unreachable;
    if (fs::is_regular_file(folder / spelling, unreachable)) return folder / spelling;
  }
  return std::nullopt;
}

fs::path require_file(const fs::path& folder, const std::string& name) {
  const std::optional<fs::path> path = find_file(folder, name);
  if (!path) fail("{}: is missing, and so is {}.gz", detail::to_utf8(folder / name), name);
  return *path;
}

Examples examples_from_bytes(const Tensor& images, const Tensor& labels) {
  return {reshape(images, {-1, pixels}) / white, labels.to(DType::int64)};
}

Examples read_idx_pair(const fs::path& folder, const std::string& part) {
  const fs::path image_path = require_file(folder, part + "-images-idx3-ubyte");
  const fs::path label_path = require_file(folder, part + "-labels-idx1-ubyte");
  const Tensor images = detail::read_idx(image_path);
  const Tensor labels = detail::read_idx(label_path);
  const std::string image_file = detail::to_utf8(image_path);
  const std::string label_file = detail::to_utf8(label_path);

  if (images.ndim() != 3 || images.size(1) != side || images.size(2) != side) {
    fail("{}: has the shape {}, but images are [n, 28, 28]{}", image_file, images.shape(),
         images.ndim() == 1 ? "; it seems to hold labels" : "");
  }
  if (labels.ndim() != 1) {
    fail("{}: has the shape {}, but labels are [n]{}", label_file, labels.shape(),
         labels.ndim() == 3 ? "; it seems to hold images" : "");
  }
  if (images.size(0) != labels.size(0)) {
    fail("{}: has {} labels, but {} has {} images", label_file, labels.size(0), image_file,
         images.size(0));
  }
  if (const int highest = max(labels).item<int>(); highest > last_label) {
    fail("{}: has the label {}, but labels are 0 to {}", label_file, highest, last_label);
  }
  return examples_from_bytes(images, labels);
}

// Fills `bytes` with a row's label and pixels. The loop has no branch, so that it is vectorised.
void read_csv_row(const detail::CsvReader& reader, std::span<const double> row,
                  std::array<std::uint8_t, 1 + pixels>& bytes) {
  std::uint64_t wrong_bits = 0;
  for (std::size_t column = 0; column <= pixels; ++column) {
    // A whole number from 0 to 255 changes only the last byte of this sum, and comes back from it.
    const double sum = row[column] + 0x1p52;
    const auto bits = std::bit_cast<std::uint64_t>(sum) ^ std::bit_cast<std::uint64_t>(0x1p52);
    wrong_bits |= bits >> 8U | std::bit_cast<std::uint64_t>(std::abs(sum - 0x1p52 - row[column]));
    bytes[column] = static_cast<std::uint8_t>(bits);
  }
  if (wrong_bits == 0 && bytes[0] <= last_label) return;
  const auto wrong = bytes[0] > last_label
                         ? row.begin()
                         : std::mismatch(row.begin(), row.end(), bytes.begin()).first;
  const auto column = static_cast<std::size_t>(wrong - row.begin());
  fail("{} is {}, but a {} is a whole number from 0 to {}", reader.place_of(column), *wrong,
       column == 0 ? "label" : "pixel", column == 0 ? last_label : white);
}

Examples read_csv_rows(detail::CsvReader reader) {
  if (reader.width() != 1 + pixels) {
    fail("has {} columns, but a label and 784 pixels make 785{}", reader.width(),
         reader.width() == pixels ? "; the label column seems to be missing" : "");
  }
  std::span<const double> row = reader.next_row();
  // pandas names columns 0, 1, ... 784 unless told otherwise, and no pixel is that high.
  if (row.back() == pixels) row = reader.next_row();
  if (row.empty()) fail("has no rows of numbers");

  std::vector<std::uint8_t> images;
  std::vector<std::uint8_t> labels;
  images.reserve(usual_rows * pixels);
  int highest_last_cell = 0;
  for (std::array<std::uint8_t, 1 + pixels> bytes{}; !row.empty(); row = reader.next_row()) {
    read_csv_row(reader, row, bytes);
    labels.push_back(bytes.front());
    images.insert(images.end(), bytes.begin() + 1, bytes.end());
    highest_last_cell = std::max<int>(highest_last_cell, bytes.back());
  }

  // A corner pixel is nearly always 0, so such a file would pass for one that is all zeros.
  if (*std::max_element(labels.begin(), labels.end()) == 0 && highest_last_cell > 0 &&
      highest_last_cell <= last_label) {
    fail("the labels seem to be in the last column; they must be in the first");
  }
  return examples_from_bytes(tensor(images, {-1}), tensor(labels, {-1}));
}

Examples read_csv_file(const fs::path& folder, const std::string& name) {
  const fs::path path = require_file(folder, name);
  return detail::naming_file(path, [&] { return read_csv_rows({path, {}}); });
}

}  // namespace

Mnist load_mnist(const fs::path& folder) {
  if (std::error_code cause; !fs::is_directory(folder, cause)) {
    fail("{}: {}; give the folder that holds MNIST's files", detail::to_utf8(folder),
         cause ? cause.message() : "is not a folder");
  }
  const auto count_present = [&](std::initializer_list<const char*> names) {
    return std::count_if(names.begin(), names.end(),
                         [&](const char* name) { return find_file(folder, name).has_value(); });
  };
  const auto idx_files = count_present({"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                        "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"});
  const auto csv_files = count_present({"mnist_train.csv", "mnist_test.csv"});
  if (idx_files + csv_files == 0) {
    fail(
        "{}: holds neither train-images-idx3-ubyte and the three other IDX files, nor "
        "mnist_train.csv and mnist_test.csv",
        detail::to_utf8(folder));
  }
  // The more complete of the two sets is the one meant.
  if (idx_files >= 2 * csv_files) {
    return {read_idx_pair(folder, "train"), read_idx_pair(folder, "t10k")};
  }
  return {read_csv_file(folder, "mnist_train.csv"), read_csv_file(folder, "mnist_test.csv")};
}

}  // namespace tapewind::io
