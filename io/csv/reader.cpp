// Finding a table's separator, its header and its first row. Lines are only ever skipped if they
// cannot be a row with a mistake in it.
#include "io/csv/reader.hpp"

#include <algorithm>
#include <map>

#include "io/file.hpp"

namespace tapewind::detail {
namespace {

// The text is held a window at a time, with at least this much of it ahead of each row.
constexpr std::size_t longest_row = std::size_t{8} << 20;

std::size_t count_numbers(const Record& record) {
  return static_cast<std::size_t>(
      std::count_if(record.cells.begin(), record.cells.end(), looks_numeric));
}

bool is_text(std::string_view cell) { return !cell.empty() && !looks_numeric(cell); }

bool has_text(const Record& record) {
  return std::any_of(record.cells.begin(), record.cells.end(), is_text);
}

// What the top of a file looks like when it is cut at one separator.
struct Survey {
  Survey(Records records, char separator) {
    Record record;
    std::map<std::size_t, std::size_t> numbers_by_width;
    try {
      for (int taken = 0; taken < 100 && records.next(separator, record); ++taken) {
        const std::size_t found = count_numbers(record);
        if (record.cells.size() > 1) separated_numbers += found;
        const std::size_t total = numbers_by_width[record.cells.size()] += found;
        if (total > 0 && (width == 0 || total > numbers_by_width[width])) {
          width = record.cells.size();
          written_width = record.written_cells;
        }
      }
    } catch (const Error&) {
      // Quotes that do not pair up end the survey. If this separator wins, reading reports them.
    }
  }

  std::size_t separated_numbers = 0;
  std::size_t width = 0;          // Of the records that hold the most numbers; 0 if none holds any.
  std::size_t written_width = 0;  // With the empty cells at their end.
};

char separator_of(const Records& records, std::optional<char> given) {
  if (given) {
    if (std::string_view(",;\t|: ").find(*given) != std::string_view::npos) return *given;
    fail("the separator must be a comma, semicolon, tab, bar, colon or space");
  }
  char best = ',';
  std::size_t most = 0;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    if (separator == ' ' && most > 0) break;
    const std::size_t found = Survey(records, separator).separated_numbers;
    if (found <= most) continue;
    best = separator;
    most = found;
  }
  return best;
}

// A header has text and no numbers, unless they count the columns, as in "label,1,2,3,4".
bool names_columns(const Record& record) {
  std::vector<double> numbers;
  for (const std::string_view cell : record.cells) {
    if (looks_numeric(cell)) numbers.push_back(plain_number(cell).value_or(0));
  }
  const auto skips = [](double a, double b) { return b != a + 1; };
  const bool counts = numbers.size() >= 4 && numbers.size() < record.cells.size() &&
                      std::adjacent_find(numbers.begin(), numbers.end(), skips) == numbers.end();
  return numbers.empty() || counts;
}

bool same_but_for_case(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [&](char x, char y) { return lower(x) == lower(y); });
}

bool says_total(std::string_view cell) {
  return same_but_for_case(cell, "total") || same_but_for_case(cell, "totals") ||
         same_but_for_case(cell, "grand total") || same_but_for_case(cell, "sum");
}

std::string unescaped(std::string_view cell) {
  std::string name;
  for (std::size_t at = 0; at < cell.size(); at += cell.substr(at, 2) == "\"\"" ? 2 : 1) {
    name += cell[at];
  }
  return name;
}

}  // namespace

std::size_t find_column(const std::vector<std::string>& names, std::string_view name) {
  const bool exactly = std::find(names.begin(), names.end(), name) != names.end();
  const auto is_it = [&](const std::string& own) {
    return exactly ? own == name : same_but_for_case(own, name);
  };
  if (const auto count = std::count_if(names.begin(), names.end(), is_it); count != 1) {
    fail("the table has {} columns named {}, where one is needed", count, excerpt(name));
  }
  return static_cast<std::size_t>(std::find_if(names.begin(), names.end(), is_it) - names.begin());
}

CsvReader::CsvReader(const std::filesystem::path& path, const io::CsvOptions& options)
    : file_(path) {
  if (options.skip_lines < 0)
    fail("skip_lines is {}, but must not be negative", options.skip_lines);
  if (options.decimal.value_or('.') != '.' && options.decimal != ',') {
    fail("the decimal mark must be a point or a comma");
  }
  slide_window();
  records_.skip("\xEF\xBB\xBF");
  for (int64_t line = 0; line < options.skip_lines && !records_.at_end(); ++line) {
    records_.skip_line();
    slide_window();
  }
  separator_ = separator_of(records_, options.separator);
  numbers_ = NumberReader(separator_, options.decimal);
  read_top(options);
  choose_columns(options.columns);
  row_.resize(chosen_.empty() ? cell_count_ : chosen_.size());
}

// A row that ran into the window's end may have been cut, which the next call reports.
void CsvReader::slide_window() {
  if (is_last_window_ || records_.remaining() >= longest_row) return;
  const bool is_first = window_.empty();
  if (!is_first && records_.at_end()) {
    fail("line {}: is longer than the limit of 8 MiB", records_.line() - 1);
  }
  window_.erase(0, window_.size() - records_.remaining());
  const std::size_t kept = window_.size();
  file_.append_to(window_, 2 * longest_row);
  is_last_window_ = window_.size() < kept + 2 * longest_row;
  records_ = Records(window_, records_.line());

  if (is_first) refuse_if_mistaken(window_, "a CSV file");
  if (window_.find('\0', kept) != std::string::npos) {
    fail("is not UTF-8 text; if it is UTF-16 or a workbook, save it as plain CSV");
  }
}

// Leaves `records_` at the first row.
void CsvReader::read_top(const io::CsvOptions& options) {
  const Survey survey(records_, separator_);
  const auto is_title = [&](bool is_comment) {
    const std::vector<std::string_view>& cells = record_.cells;
    const auto is_wanted = [&](std::string_view cell) {
      return std::any_of(
          options.columns.begin(), options.columns.end(),
          [&](const std::string& name) { return same_but_for_case(name, unescaped(cell)); });
    };
    if (std::any_of(cells.begin(), cells.end(), is_wanted)) return false;
    const bool fits = cells.size() >= survey.width && cells.size() <= survey.written_width;
    if (is_comment) return !fits || !names_columns(record_);
    if (!has_text(record_)) return false;
    // One that is as wide as the table must have a blank line between it and a header.
    Record below;
    return !fits || (Records(records_).next(separator_, below) && below.line > records_.line() &&
                     names_columns(below));
  };

  Record above;
  Records first_row = records_;
  for (;; first_row = records_) {
    const bool is_comment = records_.skip("# ");  // As NumPy writes a header.
    if (!records_.next(separator_, record_)) fail("has no rows of numbers");
    if (!is_title(is_comment)) break;
    above = is_comment ? Record() : record_;
  }
  cell_count_ = record_.cells.size();
  first_line_ = record_.line;

  if (options.header.value_or(!options.columns.empty() || names_columns(record_))) {
    std::transform(record_.cells.begin(), record_.cells.end(), std::back_inserter(names_),
                   unescaped);
    if (!has_more()) fail("has no rows of numbers");
  } else {
    records_ = first_row;
    require_plain_first_row(above, options);
  }
}

// Of a table with no header.
void CsvReader::require_plain_first_row(const Record& above, const io::CsvOptions& options) const {
  const std::vector<std::string_view>& cells = record_.cells;
  if (!options.header && has_text(record_)) {
    const auto text = std::find_if(cells.begin(), cells.end(), is_text);
    fail(
        "line {}: cell {} is {}, which is not a number; if the line is a header, set "
        "CsvOptions::header",
        first_line_, text - cells.begin() + 1, excerpt(*text));
  }
  if (above.cells.empty() || above.line + 1 != first_line_) return;
  if (above.cells.size() > 1) {
    fail(
        "line {}: has {} cells, but line {} has {}; if that is a title, set CsvOptions::skip_lines",
        first_line_, cell_count_, above.line, above.cells.size());
  }
  const std::string_view whole_line(cells.front().begin(), cells.back().end());
  if (!options.separator && cell_count_ > 1 && looks_numeric(whole_line)) {
    fail(
        "line {}: may be {} columns under a title, or one number under a header; set "
        "CsvOptions::separator to '{}' for the first, or to ';' for the second",
        first_line_, cell_count_, separator_);
  }
}

void CsvReader::choose_columns(const std::vector<std::string>& wanted) {
  for (const std::string& name : wanted) chosen_.push_back(find_column(names_, name));
  if (!wanted.empty()) names_ = wanted;
}

bool CsvReader::has_more() const {
  Record next;
  return Records(records_).next(separator_, next);
}

std::span<const double> CsvReader::next_row() {
  slide_window();
  record_.line = records_.line();
  if (chosen_.empty() && records_.next_digits(separator_, row_)) return row_;
  if (!records_.next(separator_, record_)) {
    slide_window();
    numbers_.require_certainty();
    return {};
  }
  std::vector<std::string_view>& cells = record_.cells;
  if (cells.size() < cell_count_) cells.resize(std::min(record_.written_cells, cell_count_));
  if (cells.size() != cell_count_) {
    fail("line {}: has {} cells, but line {} has {}", record_.line, cells.size(), first_line_,
         cell_count_);
  }
  if (!chosen_.empty() && std::any_of(cells.begin(), cells.end(), says_total) && !has_more()) {
    fail("line {}: looks like a row of totals; remove it", record_.line);
  }
  for (std::size_t column = 0; column < row_.size(); ++column) {
    const std::size_t cell = chosen_.empty() ? column : chosen_[column];
    row_[column] = numbers_.read(cells[cell], record_.line, cell + 1);
  }
  return row_;
}

std::string CsvReader::place_of(std::size_t column) const {
  return fmt::format("line {}: cell {}", record_.line,
                     (chosen_.empty() ? column : chosen_[column]) + 1);
}

}  // namespace tapewind::detail
