#include <algorithm>
#include <cmath>
#include <optional>

#include "core/fail.hpp"
#include "io/csv.hpp"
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
  if (!path) fail("{}: is missing, and so is {}.gz", (folder / name).string(), name);
  return *path;
}

Examples examples_from_bytes(const Tensor& images, const Tensor& labels) {
  return {reshape(images, {-1, pixels}).to(DType::float32) / white, labels.to(DType::int64)};
}

Examples read_idx_pair(const fs::path& folder, const std::string& part) {
  const std::string image_file = require_file(folder, part + "-images-idx3-ubyte").string();
  const std::string label_file = require_file(folder, part + "-labels-idx1-ubyte").string();
  const Tensor images = detail::read_idx(image_file);
  const Tensor labels = detail::read_idx(label_file);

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

Examples read_csv_rows(const fs::path& path) {
  const std::string name = path.string();
  const detail::CsvTable table = detail::read_csv(path);
  if (table.columns != 1 + pixels) {
    fail("{}: has {} columns, but a label and 784 pixels make 785{}", name, table.columns,
         table.columns == pixels ? "; the label column seems to be missing" : "");
  }

  // pandas names columns 0, 1, ... 784 unless told otherwise, and no pixel is that high.
  const bool has_numbered_header = table.rows() > 1 && table.row(0).back() == pixels;
  std::vector<std::uint8_t> images;
  std::vector<std::uint8_t> labels;
  images.reserve(table.rows() * pixels);
  int highest_last_cell = 0;
  for (std::size_t row = has_numbered_header ? 1 : 0; row < table.rows(); ++row) {
    const auto whole_number = [&](std::size_t column, const char* what, int most) {
      const float value = table.row(row)[column];
      if (!(value >= 0 && value <= static_cast<float>(most) && value == std::floor(value))) {
        fail("{}, line {}: cell {} is {}, but a {} is a whole number from 0 to {}", name,
             table.lines[row], column + 1, value, what, most);
      }
      return static_cast<std::uint8_t>(value);
    };
    labels.push_back(whole_number(0, "label", last_label));
    for (std::size_t column = 1; column <= pixels; ++column) {
      images.push_back(whole_number(column, "pixel", white));
    }
    highest_last_cell = std::max<int>(highest_last_cell, images.back());
  }

  // A corner pixel is nearly always 0, so such a file would pass for one that is all zeros.
  if (*std::max_element(labels.begin(), labels.end()) == 0 && highest_last_cell > 0 &&
      highest_last_cell <= last_label) {
    fail("{}: the labels seem to be in the last column; they must be in the first", name);
  }
  return examples_from_bytes(tensor(images, {-1}), tensor(labels, {-1}));
}

}  // namespace

Mnist load_mnist(const fs::path& folder) {
  if (std::error_code cause; !fs::is_directory(folder, cause)) {
    fail("{}: {}; give the folder that holds MNIST's files", folder.string(),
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
        folder.string());
  }
  // The more complete of the two sets is the one meant.
  if (idx_files >= 2 * csv_files) {
    return {read_idx_pair(folder, "train"), read_idx_pair(folder, "t10k")};
  }
  return {read_csv_rows(require_file(folder, "mnist_train.csv")),
          read_csv_rows(require_file(folder, "mnist_test.csv"))};
}

}  // namespace tapewind::io
