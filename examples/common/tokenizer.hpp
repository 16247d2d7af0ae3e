#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace example {

// GPT-2's byte-pair encoding. A text is cut into words, and each word's bytes are merged pair by
// pair, in the order in which the merges were learned.
class Tokenizer {
 public:
  // From a model's tokenizer.json, or else its vocab.json and merges.txt.
  explicit Tokenizer(const std::filesystem::path& folder);

  // The text must be UTF-8.
  std::vector<int64_t> encode(std::string_view text) const;
  // It may be only a part of a character.
  std::string decode(int64_t token) const;
  int64_t end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    std::size_t rank;
    int64_t token;
  };

  void encode_word(std::string_view word, std::vector<int64_t>& tokens) const;

  std::map<int64_t, std::string> bytes_of_;
  std::array<int64_t, 256> token_of_byte_{};
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
  int64_t end_of_text_ = 0;
};

}  // namespace example
