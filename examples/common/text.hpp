#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <tapewind/tapewind.hpp>
#include <vector>

namespace example {

// The project's README and documentation.
const char* documentation();

std::string read_text(const std::filesystem::path& path);

// A text as numbers. A character of several UTF-8 bytes is one symbol.
struct EncodedText {
  explicit EncodedText(std::string_view text);

  std::vector<std::string> alphabet;
  std::vector<int> symbols;  // Positions in the alphabet.
};

// A text cut into passages, whose targets are the inputs one step on. Its last tenth is held out.
struct Passages {
  tapewind::Batches training, validation;
};
// `unit` says what the symbols are, for an error.
Passages passages_of(const tapewind::Tensor& symbols, const std::string& unit, int64_t context,
                     int64_t batch_size);

}  // namespace example
