#include "text.hpp"

#include <cerrno>
#include <fstream>
#include <map>
#include <stdexcept>
#include <system_error>

namespace example {

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char byte = 0; file.get(byte);) text += byte;
  if (!file.eof()) throw std::system_error(errno, std::generic_category(), path.string());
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

Passages passages_of(const tapewind::Tensor& symbols, const std::string& unit, int64_t context,
                     int64_t batch_size) {
  namespace tw = tapewind;
  const int64_t held_out = symbols.numel() / 10;
  if (held_out <= context) {
    throw std::runtime_error("the text has " + std::to_string(symbols.numel()) + " " + unit +
                             ", and a tenth of it must be longer than --context");
  }
  const auto cut = [&](const tw::Tensor& part, bool shuffle) {
    const int64_t length = (part.numel() - 1) / context * context;
    return tw::Batches(tw::reshape(tw::slice(part, 0, 0, length), {-1, context}),
                       tw::reshape(tw::slice(part, 0, 1, length + 1), {-1, context}),
                       {.size = batch_size, .shuffle = shuffle});
  };
  return {cut(tw::slice(symbols, 0, 0, -held_out), true),
          cut(tw::slice(symbols, 0, -held_out, symbols.numel()), false)};
}

}  // namespace example
