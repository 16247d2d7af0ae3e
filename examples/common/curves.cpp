#include "curves.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>

namespace example {
namespace {

void write_text(const std::filesystem::path& path, const std::string& text,
                std::ios::openmode mode) {
  if (path.empty()) return;
  std::ofstream file(path, mode);
  if (!(file << text << std::flush))
    throw std::system_error(errno, std::generic_category(), path.string());
}

std::string csv_header(const Table& table) {
  std::string header = table.time_name;
  for (const Table::Column& column : table.columns) header.append(",").append(column.name);
  std::replace(header.begin(), header.end(), ' ', '_');
  return header;
}

std::string log_csv(const Table& table) {
  std::ostringstream csv;
  csv << csv_header(table) << '\n';
  for (const auto& [time, figures] : table.rows) {
    csv << time;
    for (const double figure : figures) csv << ',' << figure;
    csv << '\n';
  }
  return csv.str();
}

std::vector<Table::Row> logged_before(double time, const std::filesystem::path& path,
                                      const Table& table) {
  std::vector<Table::Row> rows;
  if (!std::filesystem::is_regular_file(path)) return rows;
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line) || line != csv_header(table)) return rows;
  while (std::getline(file, line)) {
    std::istringstream cells(line);
    std::vector<double> numbers;
    for (std::string cell; std::getline(cells, cell, ',');) {
      numbers.push_back(std::strtod(cell.c_str(), nullptr));
    }
    if (numbers.size() != 1 + table.columns.size() || numbers[0] >= time) break;
    rows.push_back({numbers[0], {numbers.begin() + 1, numbers.end()}});
  }
  return rows;
}

}  // namespace

Curves::Curves(CurveFiles files, Table empty) : files_(std::move(files)), table_(std::move(empty)) {
  write_text(files_.log, "", std::ios::app);
  write_text(files_.plot, "", std::ios::app);
}

void Curves::add(const Table::Row& row) {
  if (table_.rows.empty()) table_.rows = logged_before(row.time, files_.log, table_);
  table_.rows.push_back(row);
  if (!files_.log.empty()) write_text(files_.log, log_csv(table_), std::ios::trunc);
  if (!files_.plot.empty()) write_text(files_.plot, plot_svg(table_), std::ios::trunc);
}

}  // namespace example
