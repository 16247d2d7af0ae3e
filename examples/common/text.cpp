#include "text.hpp"

#include <cerrno>
#include <fstream>
#include <map>
#include <system_error>

namespace example {

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char byte = 0; file.get(byte);) text += byte;
  if (!file.eof()) throw std::system_error(errno, std::generic_category(), path);
  return text;
}

EncodedText::EncodedText(std::string_view text) {
  std::map<std::string_view, int> positions;
  while (!text.empty()) {
    std::size_t length = 1;
    while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
    const auto [entry, is_new] = positions.emplace(text.substr(0, length), alphabet.size());
    if (is_new) alphabet.emplace_back(entry->first);
    symbols.push_back(entry->second);
    text.remove_prefix(length);
  }
}

}  // namespace example
