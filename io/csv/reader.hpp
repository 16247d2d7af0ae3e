#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "io/csv/numbers.hpp"
#include "io/csv/records.hpp"
#include "io/file.hpp"
#include "tapewind/io.hpp"

namespace tapewind::detail {

// The position of the one column of that name or, if there is none, of that name in another case.
std::size_t find_column(const std::vector<std::string>& names, std::string_view name);

// Serves the rows of a table of numbers, of which there must be at least one.
class CsvReader {
 public:
  CsvReader(const std::filesystem::path& path, const io::CsvOptions& options);
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  // Of the columns that are read.
  const std::vector<std::string>& names() const { return names_; }
  std::size_t width() const { return row_.size(); }

  // Empty after the last.
  std::span<const double> next_row();
  // For errors about a number in the last row: "line 3: cell 2".
  std::string place_of(std::size_t column) const;

 private:
  void slide_window();
  bool has_more() const;
  void read_top(const io::CsvOptions& options);
  void require_plain_first_row(const Record& above, const io::CsvOptions& options) const;
  void choose_columns(const std::vector<std::string>& wanted);

  UnpackedFile file_;
  std::string window_;
  bool is_last_window_ = false;
  Records records_{window_, 1};
  char separator_ = ',';
  NumberReader numbers_{separator_, {}};
  Record record_;
  std::size_t cell_count_ = 0;
  std::size_t first_line_ = 0;  // The one that set that count.
  std::vector<std::string> names_;
  std::vector<std::size_t> chosen_;  // The cells that are read, unless all are.
  std::vector<double> row_;
};

}  // namespace tapewind::detail
