#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace example {

// The project's README and documentation.
const char* documentation();

std::string read_text(const std::string& path);

// A text as numbers. A character of several UTF-8 bytes is one symbol.
struct EncodedText {
  explicit EncodedText(std::string_view text);

  std::vector<std::string> alphabet;
  std::vector<int> symbols;  // Positions in the alphabet.
};

}  // namespace example
