#include "io/csv.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>
#include <string_view>

#include "core/fail.hpp"
#include "io/file.hpp"

namespace tapewind::detail {
namespace {

using Cells = std::vector<std::string_view>;

// Removes the first line from `text`. It may end in LF, CRLF or CR.
std::string_view take_line(std::string_view& text) {
  const auto* end =
      std::find_if(text.begin(), text.end(), [](char c) { return c == '\n' || c == '\r'; });
  const std::string_view line(text.begin(), end);
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return line;
}

char likeliest_separator(std::string_view line) {
  return std::max({',', ';', '\t'}, [line](char a, char b) {
    return std::count(line.begin(), line.end(), a) < std::count(line.begin(), line.end(), b);
  });
}

std::string_view trimmed(std::string_view cell) {
  while (cell.starts_with(' ') || cell.starts_with('\t')) cell.remove_prefix(1);
  while (cell.ends_with(' ') || cell.ends_with('\t')) cell.remove_suffix(1);
  const bool quoted = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  return quoted ? cell.substr(1, cell.size() - 2) : cell;
}

// Empty cells at the end are dropped, so an empty row has no cells.
void split(std::string_view line, char separator, Cells& cells) {
  cells.clear();
  std::size_t start = 0;
  bool in_quotes = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == '"') in_quotes = !in_quotes;
    if (line[at] != separator || in_quotes) continue;
    cells.push_back(trimmed(line.substr(start, at - start)));
    start = at + 1;
  }
  cells.push_back(trimmed(line.substr(start)));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

std::optional<float> number_in(std::string_view cell) {
  float number = 0;
  const char* end = cell.data() + cell.size();
  const auto parsed = std::from_chars(cell.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return number;
}

// Columns may be named by numbers, but not by the same one twice. That tells a header from a first
// row with a bad cell, which must not vanish silently.
bool is_header(const Cells& cells) {
  std::set<float> numbers;
  for (const std::string_view cell : cells) {
    const std::optional<float> number = number_in(cell);
    if (number && !numbers.insert(*number).second) return false;
  }
  return numbers.size() < cells.size();
}

}  // namespace

CsvTable read_csv(const std::filesystem::path& path) {
  const std::string name = path.string();
  const std::string contents = read_file(path);
  std::string_view text = contents;
  if (text.find('\0') != std::string_view::npos) {
    fail("{}: is not UTF-8 text; if it is UTF-16 or a workbook, save it as plain CSV", name);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);

  CsvTable table;
  Cells cells;
  char separator = ',';
  std::size_t first_line = 0;
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::string_view row = take_line(text);
    if (first_line == 0) separator = likeliest_separator(row);
    split(row, separator, cells);
    if (cells.empty()) continue;
    if (first_line == 0) {
      first_line = line;
      table.columns = cells.size();
      if (is_header(cells)) continue;
    }
    if (cells.size() != table.columns) {
      fail("{}, line {}: has {} cells, but line {} has {}", name, line, cells.size(), first_line,
           table.columns);
    }
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const std::optional<float> number = number_in(cells[column]);
      if (!number) {
        fail("{}, line {}: cell {} is \"{:.40}\", which is not a number", name, line, column + 1,
             cells[column]);
      }
      table.values.push_back(*number);
    }
    table.lines.push_back(line);
  }
  if (table.rows() == 0) fail("{}: has no rows of numbers", name);
  return table;
}

}  // namespace tapewind::detail
