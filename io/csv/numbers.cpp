#include "io/csv/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "io/csv/records.hpp"
#include "io/file.hpp"

namespace tapewind::detail {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

// Removes a sign, and says whether it was a minus.
bool take_sign(std::string_view& cell) {
  for (const std::string_view sign : {"-", "+", "\u2212"}) {
    if (!cell.starts_with(sign)) continue;
    cell.remove_prefix(sign.size());
    return sign != "+";
  }
  return false;
}

std::size_t leading_digits(std::string_view text) {
  return std::min(text.size(), text.find_first_not_of(decimal_digits));
}

// The cell without the marks between its thousands, or nothing if it has none in the right places.
std::optional<std::string> ungrouped(std::string_view cell, char decimal) {
  std::string text = take_sign(cell) ? "-" : "";
  const std::size_t head = leading_digits(cell);
  if (head < 1 || head > 3 || cell[0] == '0') return std::nullopt;
  text += cell.substr(0, head);
  cell.remove_prefix(head);
  const std::size_t size_before = cell.size();
  for (const std::string_view mark : {decimal == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F"}) {
    while (cell.starts_with(mark) && leading_digits(cell.substr(mark.size())) == 3) {
      text += cell.substr(mark.size(), 3);
      cell.remove_prefix(mark.size() + 3);
    }
    if (cell.size() == size_before) continue;
    return cell.empty() || cell[0] == decimal ? std::optional(text.append(cell)) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<double> grouped_number(std::string_view cell, char decimal) {
  const std::optional<std::string> text = ungrouped(cell, decimal);
  return text ? plain_number(*text) : std::nullopt;
}

bool could_be_grouped(std::string_view cell) {
  return grouped_number(cell, '.') || grouped_number(cell, ',');
}

// A cell without its format, and what its number must then be divided by.
struct Unformatted {
  explicit Unformatted(std::string_view cell) : text(cell) {
    if (text.empty() || (is_digit(text.front()) && is_digit(text.back()))) return;
    const bool is_negative = take_sign(text);
    const bool has_unit = take_unit();
    const bool is_in_brackets = !is_negative && take("(", ")");
    if (has_unit || take_unit() || is_in_brackets) {
      if (is_negative || is_in_brackets) divisor = -divisor;
    } else {
      text = cell;
    }
  }

  std::string_view text;
  double divisor = 1;

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }

  bool take(std::string_view before, std::string_view after) {
    if (!text.starts_with(before) || !text.ends_with(after)) return false;
    text = without_padding(text.substr(before.size(), text.size() - before.size() - after.size()));
    return true;
  }

  bool take_unit() {
    for (const std::string_view currency : {"$", "€", "£", "¥", "₹"}) {
      if (take(currency, "") || take("", currency)) return true;
    }
    if (!take("", "%")) return false;
    divisor = 100;
    return true;
  }
};

}  // namespace

std::optional<double> plain_number(std::string_view cell) {
  const bool negative = take_sign(cell);
  if (cell.empty() || cell.front() == '-' || cell.back() == ',') return std::nullopt;
  std::string with_point;
  if (const std::size_t comma = cell.find(','); comma != std::string_view::npos) {
    cell = with_point.assign(cell).replace(comma, 1, 1, '.');
  }
  double number = 0;
  const char* const end = cell.data() + cell.size();
  const auto parsed = fast_float::from_chars(cell.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return negative ? -number : number;
}

bool is_formatted(std::string_view cell) {
  return Unformatted(cell).text != cell && looks_numeric(cell);
}

bool looks_numeric(std::string_view cell) {
  cell = Unformatted(cell).text;
  return plain_number(cell) || could_be_grouped(cell);
}

char lower_case(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool same_but_for_case(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](char x, char y) { return lower_case(x) == lower_case(y); });
}

std::optional<double> truth_value(std::string_view cell) {
  if (same_but_for_case(cell, "true")) return 1;
  return same_but_for_case(cell, "false") ? std::optional(0.0) : std::nullopt;
}

bool is_missing(std::string_view cell) {
  // As UCI, R, pandas, databases, SAS and Stata write it, and then a spreadsheet's failed formulas.
  constexpr auto spellings = std::to_array<std::string_view>(
      {"", "?", "NA", "N/A", "<NA>", "NaN", "NULL", "\\N", ".", "#N/A", "#DIV/0!", "#NAME?",
       "#NULL!", "#NUM!", "#REF!", "#VALUE!"});
  return std::any_of(spellings.begin(), spellings.end(),
                     [&](std::string_view spelling) { return same_but_for_case(cell, spelling); });
}

bool is_word(std::string_view cell) { return !is_missing(cell) && !looks_numeric(cell); }

bool NumberReader::is_in_doubt(std::string_view cell) const {
  if (is_certain_ || cell.find_first_of(".,") == std::string_view::npos) return false;
  cell = Unformatted(cell).text;
  return could_be_grouped(cell) && plain_number(cell);
}

void NumberReader::learn_from(std::string_view cell) {
  cell = Unformatted(cell).text;
  const std::size_t mark = cell.find_first_of(".,");
  if (is_certain_ || mark == std::string_view::npos || !looks_numeric(cell) || is_in_doubt(cell))
    return;
  mark_ = plain_number(cell) ? cell[mark] : grouped_number(cell, '.') ? '.' : ',';
  is_certain_ = true;
}

std::optional<double> NumberReader::read(std::string_view cell, std::size_t line,
                                         std::size_t column) {
  const Unformatted bare(cell);
  const std::optional<double> number = read_bare(bare.text, line, column);
  return number ? *number / bare.divisor : truth_value(cell);
}

std::optional<double> NumberReader::read_bare(std::string_view cell, std::size_t line,
                                              std::size_t column) {
  const auto place = [&] {
    return fmt::format("line {}: cell {} is {}", line, column, excerpt(cell));
  };
  const std::optional<double> plain = plain_number(cell);
  const auto* mark =
      std::find_if(cell.begin(), cell.end(), [](char c) { return c == '.' || c == ','; });
  if (plain && mark == cell.end()) return *plain;
  if (plain && *mark == mark_.value_or(*mark)) {
    if (!mark_ && *mark != usual_mark_) doubt_ = place();
    is_certain_ = is_certain_ || !could_be_grouped(cell);
    mark_ = *mark;
    return *plain;
  }
  for (const char decimal : {'.', ','}) {
    const bool may_be_grouped = decimal == mark_.value_or(decimal) && (is_certain_ || !plain);
    const std::optional<double> grouped =
        may_be_grouped ? grouped_number(cell, decimal) : std::nullopt;
    if (!grouped) continue;
    if (mark != cell.end()) std::tie(mark_, is_certain_) = std::pair(decimal, true);
    return *grouped;
  }

  if (!is_certain_ && could_be_grouped(cell)) {
    fail("{}; if it groups its thousands, set CsvOptions::decimal", place());
  }
  if (plain) fail("{}, but the decimal mark of this file is '{}'", place(), *mark_);
  return std::nullopt;
}

void NumberReader::require_certainty() const {
  if (is_certain_ || doubt_.empty()) return;
  fail("{}, whose mark may be a decimal one or may group thousands; set CsvOptions::decimal",
       doubt_);
}

}  // namespace tapewind::detail
