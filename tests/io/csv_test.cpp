#include <locale>
#include <numeric>

#include "tests/io/files.hpp"

namespace tapewind::test {
namespace {

class Csv : public ::testing::Test {
 protected:
  io::Table load(const std::string& text, const io::CsvOptions& options = {}) const {
    folder.write("table.csv", text);
    return io::load_csv(folder.path() / "table.csv", options);
  }
  ::testing::AssertionResult refused(const std::string& text, const std::string& cause,
                                     const io::CsvOptions& options = {}) const {
    return refuses([&] { load(text, options); }, std::string("table.csv").append(cause));
  }

  const TemporaryFolder folder;
};

using Names = std::vector<std::string>;

TEST_F(Csv, IsTheSameHoweverItWasSaved) {
  const std::vector<std::string> texts{
      "1.5,-2\n3,4000\n",
      "x,y\n1.5,-2\n3,4000",
      "\xEF\xBB\xBFx,y\r\n1.5,-2\r\n3,4000\r\n",
      "x,y\r1.5,-2\r3,4000\r",
      "\n\n x , y \n\n 1.5 ,\t-2 \n,\n3\xC2\xA0,4000,,\n  \n",
      "\"x\",\"y\"\n\"1.5\", \" -2\" \n\"3\",\"4000\"\n",
      "\"x, in\nmetres\",\"a \"\"y\"\"\"\n1.5,-2\n3,4000\n",
      "x\ty\n1.5\t-2\n3\t4000\n",
      "x\ty\n1,5\t-2\n3\t4000\n",
      "x;y\n1,5;-2\n3;4000\n",
      "1,500;-2,000\n3,000;4000,000\n",
      "sep=;\nx;y\n1.5;-2\n3;4000\n",
      "x,y\n\"1,5\",-2\n3,4000\n",
      "x,y\n1.5,-2\n3,\"4,000\"\n",
      "x|y\n1.5|-2\n3|4000\n",
      "# x y\n1.500e+00  -2.000e+00\n  3.000e+00 4.000e+03\n",
      "+15E-1,\u22122\n003,4000.\n",
      "Results of the 5\" run\nx,y\n1.5,-2\n3,4000\n",
      "Results,,\n\nMeasured on 3 May, 2024, by hand\nx,y\n1.5,-2\n3,4000\n",
      "Exported,2024\n\nx,y\n1.5,-2\n3,4000\n",
      "Results, first run\nx;y\n1,5;-2\n3;4000\n",
      "Results\n1.5,-2\n3,4000\n",
      gzipped("x,y\n1.5,-2\n3,4000\n")};
  for (const std::string& text : texts) {
    SCOPED_TRACE(text);
    EXPECT_TRUE(matches(load(text).values, tensor({1.5, -2.0, 3.0, 4000.0}, {2, 2}), 0));
  }
}

TEST_F(Csv, IgnoresTheProgramsLocale) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before = std::locale::global({std::locale(), new DecimalComma});
  EXPECT_TRUE(near(load("1.5,2\n").values, {1.5, 2}));
  std::locale::global(before);
}

TEST_F(Csv, HasNamesIfItHasAHeader) {
  const io::Table table = load("Title\nx,\"a \"\"y\"\"\"\n1,2\n3,4\n");
  EXPECT_EQ(table.names, (Names{"x", "a \"y\""}));
  EXPECT_TRUE(matches(table.column("x"), tensor({1.0, 3.0}, {2}), 0));
  EXPECT_TRUE(refuses([&] { table.column("z"); }, "has 0 columns named \"z\""));
  EXPECT_EQ(load("0,1,2\n3,4,5\n").names, Names{});
  EXPECT_EQ(load("2023,2024\n3,4\n", {.header = true}).names, (Names{"2023", "2024"}));
  EXPECT_EQ(load("x\n1\n\n2.5\n").values.shape(), (Shape{2, 1}));
}

TEST_F(Csv, MayHoldAnythingInColumnsThatAreNotChosen) {
  const std::string text = "Flowers\nkind,Length,width,note\nrose,1,2,\n\"iris, blue\",3,4,wet\n";
  const io::Table table = load(text, {.columns = {"width", "length"}});
  EXPECT_EQ(table.names, (Names{"width", "length"}));
  EXPECT_TRUE(near(table.values, {2, 1, 4, 3}));
  EXPECT_TRUE(
      refused(text, ": the table has 0 columns named \"age\"", {.columns = {"width", "age"}}));
  EXPECT_TRUE(refused(text, ", line 3: cell 4 is empty", {.columns = {"note"}}));
  EXPECT_TRUE(refused(text + "Total,4,6,\n", ", line 5: looks like a row of totals",
                      {.columns = {"width"}}));
}

TEST_F(Csv, ComesInTheTypeAskedForOrNotAtAll) {
  EXPECT_EQ(load("0.1", {DType::float64}).values.item<double>(), 0.1);
  EXPECT_EQ(load("9007199254740991", {DType::int64}).values.item<int64_t>(), 9007199254740991);
  EXPECT_TRUE(matches(load("1,0", {DType::boolean}).values, tensor({true, false}, {1, 2}), 0));
  EXPECT_TRUE(near(load("nan,-inf").values, {not_a_number, -inf}));
  EXPECT_TRUE(refused("1,2.5", ", line 1: cell 2 is 2.5, which cannot be read as", {DType::int32}));
  EXPECT_TRUE(refused("1\n256", ", line 2: cell 1 is 256, which cannot", {DType::uint8}));
  EXPECT_TRUE(refused("9007199254740993", ", line 1: cell 1 is 9007", {DType::int64}));
  EXPECT_TRUE(refused("1e39", ", line 1: cell 1 is 1e+39, which cannot be read as float32"));
}

TEST_F(Csv, NamesTheLineAndCauseOfAMistake) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1,2,3\n4,,6\n", ", line 2: cell 2 is empty"},
      {"x,y\n1,2\n3,\n", ", line 3: cell 2 is empty"},
      {"x,y,z\n1,2,\n3,4,\n", ", line 2: cell 3 is empty"},
      {"1,,3\n4,5,6\n", ", line 1: cell 2 is empty"},
      {"1,2\n3\n4,5\n", ", line 2: has 1 cells, but line 1 has 2"},
      {"1\n2,3\n4,5\n", ", line 2: has 2 cells, but line 1 has 1"},
      {"x,y\n1,2,3\n", ", line 2: has 3 cells, but line 1 has 2"},
      {"\"x\n\",y\r\n\r\n1,2\r\n3,four\r\n", ", line 5: cell 2 is \"four\", which is not a number"},
      {"one,2\n3,4\n", ", line 1: cell 1 is \"one\", which is not a number; if the line is a"},
      {"x,y\nn/a,n/a\n3,4\n", ", line 2: cell 1 is \"n/a\""},
      {"x\nn/a\n3\n", ", line 2: cell 1 is \"n/a\""},
      {"1,2\n3,--4\n", ", line 2: cell 2 is \"--4\""},
      {"1,2\n3,\"4\"5\n", ", line 2: cell 2 is \"\"4\"5\""},
      {"1,2\n3,\"4\n5,6\n", ", line 2: has a quote that is never closed"},
      {"1,5;2\n3.5;4\n", ", line 2: cell 1 is \"3.5\", but the decimal mark of this file is ','"},
      {"x,y\n", ": has no rows of numbers"},
      {"<html><body>404</body></html>", ": is a web page"},
      {std::string("1,2\n").append(1000000, ','), ", line 2: has more than the limit of"},
      {gzipped("1,2\n").substr(0, 15), ": the gzip stream is cut short"}};
  for (const auto& [text, cause] : cases) EXPECT_TRUE(refused(text, cause));
}

TEST_F(Csv, MayBeLongerThanWhatIsHeldAtOnce) {
  constexpr int rows = 30000;
  const std::string padding(1000, ' ');
  std::string text;
  for (int row = 0; row < rows; ++row) text += padding + std::to_string(row) + "\r\n";
  std::vector<double> counting(rows);
  std::iota(counting.begin(), counting.end(), 0);
  EXPECT_TRUE(near(load(text).values, counting, 0));
  EXPECT_TRUE(refused(text + "x", ", line 30001: cell 1 is \"x\""));
  EXPECT_TRUE(refused(std::string("1\n2").append(20 << 20, ' '), ", line 2: is longer than the"));
}

TEST_F(Csv, AsksAboutWhatIsAmbiguous) {
  const std::string thousands = "1.234;2\n5.678;3\n";
  EXPECT_TRUE(refused(thousands, ", line 1: cell 1 is \"1.234\", whose mark may be a decimal one"));
  EXPECT_TRUE(near(load(thousands, {.decimal = '.'}).values, {1.234, 2, 5.678, 3}));
  EXPECT_TRUE(near(load(thousands, {.decimal = ','}).values, {1234, 2, 5678, 3}));
  EXPECT_TRUE(near(load(thousands + "0.125;4\n").values, {1.234, 2, 5.678, 3, 0.125, 4}));
  EXPECT_TRUE(refused("\"1,234\",2\n", ", line 1: cell 1 is \"1,234\", whose mark may be"));

  EXPECT_TRUE(
      refused("1,234;5.678\n", ", line 1: cell 2 is \"5.678\"; if it groups its thousands"));
  EXPECT_TRUE(near(load("-1.234.567,5;12 000;3.000\n").values, {-1234567.5, 12000, 3000}, 0));
  EXPECT_TRUE(refused("x\n12 000\n13 000\n", ", line 2: may be 2 columns under a title"));

  const std::string column = "x\n1,5\n2,5\n";
  EXPECT_TRUE(refused(column, ", line 2: may be 2 columns under a title, or one number"));
  EXPECT_TRUE(near(load(column, {.separator = ';'}).values, {1.5, 2.5}));
  EXPECT_TRUE(near(load(column, {.separator = ','}).values, {1, 5, 2, 5}));
  EXPECT_TRUE(near(load("Exported,2024\n1,2\n", {.skip_lines = 1}).values, {1, 2}));
}

}  // namespace
}  // namespace tapewind::test
