#include <algorithm>

#include "tests/io/files.hpp"

namespace tapewind::test {
namespace {

using Row = std::vector<std::string>;
using Rows = std::vector<Row>;

Rows rows_of(const Stripes& examples) {
  Rows rows;
  for (std::size_t i = 0; i < examples.count; ++i) {
    Row& row = rows.emplace_back(1, std::to_string(examples.labels[i]));
    for (const unsigned char pixel : examples.pixels.substr(i * 784, 784)) {
      row.push_back(std::to_string(pixel));
    }
  }
  return rows;
}

Row header(const std::string& label, const std::string& pixel_prefix) {
  Row names{label};
  for (int pixel = 1; pixel <= 784; ++pixel) names.push_back(pixel_prefix + std::to_string(pixel));
  return names;
}

struct Style {
  std::string separator = ",";
  std::string line_start{};
  std::string line_end = "\n";
};

std::string csv(const Rows& rows, const Style& style = {}) {
  std::string text;
  for (const Row& row : rows) {
    text += style.line_start + row[0];
    for (std::size_t i = 1; i < row.size(); ++i) text += style.separator + row[i];
    text += style.line_end;
  }
  return text;
}

class MnistCsv : public ::testing::Test {
 protected:
  MnistCsv() { folder.write("mnist_test.csv", csv(rows_of(test))); }

  io::Mnist load(const std::string& text) const {
    folder.write("mnist_train.csv", text);
    return io::load_mnist(folder.path());
  }
  ::testing::AssertionResult read_right(const std::string& text) const {
    return train.were_read_as(load(text).train);
  }
  ::testing::AssertionResult refused(const std::string& text, const std::string& cause) const {
    return refuses([&] { load(text); }, (folder.path() / "mnist_train.csv").string() + cause);
  }
  std::string with_cell(std::size_t row, std::size_t column, const std::string& cell) const {
    Rows changed = rows;
    changed[row][column] = cell;
    return csv(changed);
  }

  const Stripes train{4, 1}, test{2, 2};
  Rows rows = rows_of(train);
  const TemporaryFolder folder;
};

TEST_F(MnistCsv, ReadsBothFiles) {
  const io::Mnist mnist = load(csv(rows));
  EXPECT_TRUE(train.were_read_as(mnist.train));
  EXPECT_TRUE(test.were_read_as(mnist.test));
}

TEST_F(MnistCsv, AHeaderChangesNothing) {
  for (const Row& names : {header("label", "pixel"), header("label", ""), header("0", ""),
                           header("\"label, 0-9\"", "1x")}) {
    EXPECT_TRUE(read_right(csv({names}) + csv(rows))) << names[0] << names[1];
  }
}

TEST_F(MnistCsv, ReadsWhatSpreadsheetsAndNumpyWrite) {
  const std::vector<Style> styles{{.line_end = "\r\n"}, {.line_end = "\r"},
                                  {.line_end = "\n\n"}, {.line_end = ",\n,,,\n"},
                                  {.separator = ";"},   {.separator = "\t"},
                                  {.separator = " , "}, {"\",\"", "\"", "\"\n"},
                                  {.separator = ".0,"}, {.separator = ".000e+00,"}};
  for (const Style& style : styles) {
    EXPECT_TRUE(read_right(csv(rows, style))) << style.separator << style.line_end;
  }
  const std::string text = csv(rows);
  EXPECT_TRUE(read_right("\xEF\xBB\xBF" + text));
  EXPECT_TRUE(read_right(text.substr(0, text.size() - 1)));
  EXPECT_TRUE(read_right(gzipped(text)));
}

TEST_F(MnistCsv, RefusesAFileWithNoLabelColumn) {
  for (Row& row : rows) row.erase(row.begin());
  EXPECT_TRUE(refused(csv(rows),
                      ": has 784 columns, but a label and 784 pixels make 785; the "
                      "label column seems to be missing"));
}

TEST_F(MnistCsv, RefusesLabelsInTheLastColumn) {
  for (Row& row : rows) {
    row[1] = "0";
    std::rotate(row.begin(), row.begin() + 1, row.end());
  }
  EXPECT_TRUE(refused(csv(rows), ": the labels seem to be in the last column"));
}

TEST_F(MnistCsv, NamesTheLineOfABadCell) {
  EXPECT_TRUE(refused(with_cell(0, 0, "seven"), ", line 1: cell 1 is \"seven\", which is not a"));
  EXPECT_TRUE(refused(with_cell(1, 5, ""), ", line 2: cell 6 is empty"));
  EXPECT_TRUE(refused(with_cell(2, 0, "10"), ", line 3: cell 1 is 10, but a label is"));
  for (const std::string pixel : {"256", "-1", "0.5", "-0.125", "1e-30", "nan", "inf"}) {
    EXPECT_TRUE(refused("\r\n" + with_cell(3, 9, pixel), ", line 5: cell 10 is " + pixel));
  }
}

TEST_F(MnistCsv, RefusesWhatIsNoWholeTable) {
  EXPECT_TRUE(refused("", ": is empty"));
  EXPECT_TRUE(refused(csv({header("label", "pixel")}), ": has no rows of numbers"));
  EXPECT_TRUE(refused({'\xFF', '\xFE', '1', '\0'}, ": is not UTF-8 text"));
  rows.back().resize(100);
  EXPECT_TRUE(refused(csv(rows), ", line 4: has 100 cells, but line 1 has 785"));
}

TEST_F(MnistCsv, NamesTheMissingFile) {
  EXPECT_TRUE(refuses([&] { io::load_mnist(folder.path()); }, "mnist_train.csv: is missing"));
}

}  // namespace
}  // namespace tapewind::test
