#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

namespace tapewind::detail {

struct CsvTable {
  std::size_t rows() const { return lines.size(); }
  std::span<const float> row(std::size_t index) const {
    return {&values[index * columns], columns};
  }

  std::size_t columns = 0;
  std::vector<float> values;       // Row-major.
  std::vector<std::size_t> lines;  // Where each row stands in the file, counted from 1.
};

// Reads a table of numbers with at least one row. Cells are separated by commas, semicolons or
// tabs, and may be quoted or padded with spaces. A header row and empty rows are skipped.
CsvTable read_csv(const std::filesystem::path& path);

}  // namespace tapewind::detail
