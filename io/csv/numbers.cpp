#include "io/csv/numbers.hpp"

#include <algorithm>
#include <charconv>
#include <tuple>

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
  const auto parsed = std::from_chars(cell.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return negative ? -number : number;
}

bool looks_numeric(std::string_view cell) { return plain_number(cell) || could_be_grouped(cell); }

double NumberReader::read(std::string_view cell, std::size_t line, std::size_t column) {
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

  if (cell.empty()) fail("line {}: cell {} is empty", line, column);
  if (!is_certain_ && could_be_grouped(cell)) {
    fail("{}; if it groups its thousands, set CsvOptions::decimal", place());
  }
  if (plain) fail("{}, but the decimal mark of this file is '{}'", place(), *mark_);
  fail("{}, which is not a number", place());
}

void NumberReader::require_certainty() const {
  if (is_certain_ || doubt_.empty()) return;
  fail("{}, whose mark may be a decimal one or may group thousands; set CsvOptions::decimal",
       doubt_);
}

}  // namespace tapewind::detail
