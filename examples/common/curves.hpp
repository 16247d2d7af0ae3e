#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace example {

// What `--log` and `--plot` name. Either may be empty.
struct CurveFiles {
  std::filesystem::path log{};
  std::filesystem::path plot{};
};

// Figures over the course of a run.
struct Table {
  struct Column {
    std::string name;
    std::string panel;  // Columns with the same one are drawn together.
  };
  struct Row {
    double time;
    std::vector<double> figures;
  };

  std::string time_name;
  std::vector<Column> columns;
  std::vector<Row> rows{};
};

// Keeps a table as CSV and as an SVG plot, both rewritten with each row.
class Curves {
 public:
  // Fails at once if a file cannot be written.
  Curves(CurveFiles files, Table empty);
  // A resumed run keeps the log's rows from before its first.
  void add(const Table::Row& row);

 private:
  CurveFiles files_;
  Table table_;
};

std::string plot_svg(const Table& table);

}  // namespace example
