// Numbers as tables spell them. The program's locale plays no part.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tapewind::detail {

// The value of a cell that has either decimal mark, and no grouping.
std::optional<double> plain_number(std::string_view cell);

// Whether a cell is a number in any spelling, grouped or not.
bool looks_numeric(std::string_view cell);

// Reads the numbers of one file, which all have the same decimal mark.
class NumberReader {
 public:
  NumberReader(char separator, std::optional<char> decimal)
      : usual_mark_(separator == ';' ? ',' : '.'), mark_(decimal), is_certain_(decimal) {}

  // The place is for errors.
  double read(std::string_view cell, std::size_t line, std::size_t column);
  // Throws if every mark in the file could as well have grouped thousands.
  void require_certainty() const;

 private:
  char usual_mark_;
  std::optional<char> mark_;
  bool is_certain_;    // That the mark is a decimal one, so that the other may group thousands.
  std::string doubt_;  // The first cell with a mark, if that was not the usual one.
};

}  // namespace tapewind::detail
