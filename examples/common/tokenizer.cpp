#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <set>
#include <sstream>

#include "json.hpp"

namespace example {
namespace {

constexpr std::string_view end_marker = "<|endoftext|>";

// The files spell a token with a printable character for each of its bytes.
struct Spellings {
  std::map<std::string, int64_t> tokens;
  std::vector<std::string> merges;  // Two spellings, with a space between them.
};

Spellings read_spellings(const std::filesystem::path& folder) {
  using Json = nlohmann::json;
  Spellings spellings;
  if (exists(folder / "tokenizer.json")) {
    read_json(folder / "tokenizer.json", [&](const Json& file) {
      file.at("model").at("vocab").get_to(spellings.tokens);
      for (const Json& merge : file.at("model").at("merges")) {
        spellings.merges.push_back(merge.is_string() ? merge.get<std::string>()
                                                     : merge.at(0).get<std::string>() + ' ' +
                                                           merge.at(1).get<std::string>());
      }
    });
    return spellings;
  }
  read_json(folder / "vocab.json", [&](const Json& file) { file.get_to(spellings.tokens); });
  std::istringstream lines(read_text(folder / "merges.txt"));
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty() && line.find("#version") == line.npos) spellings.merges.push_back(line);
  }
  return spellings;
}

// Bytes that Latin-1 prints stand for themselves, and the others for the characters from U+0100 on.
std::array<std::string, 256> spellings_of_bytes() {
  std::array<std::string, 256> spellings;
  int spare = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_printed = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = is_printed ? byte : spare++;
    spellings[byte] = code < 0x80 ? std::string{static_cast<char>(code)}
                                  : std::string{static_cast<char>(0xC0 | code >> 6),
                                                static_cast<char>(0x80 | (code & 0x3F))};
  }
  return spellings;
}

// A word is a contraction, or a run of letters, digits or signs with the space before it.
std::vector<std::string_view> words_of(std::string_view text) {
  constexpr std::string_view word =
      R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  const auto units = [](std::string_view bytes) {
    return reinterpret_cast<PCRE2_SPTR>(bytes.data());
  };
  int error = 0;
  PCRE2_SIZE place = 0;
  const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> pattern(
      pcre2_compile(units(word), word.size(), PCRE2_UTF | PCRE2_UCP, &error, &place, nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);

  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < text.size(); at += words.back().size()) {
    // The first match checks the whole text.
    if (pcre2_match(pattern.get(), units(text), text.size(), at, at > 0 ? PCRE2_NO_UTF_CHECK : 0,
                    match.get(), nullptr) < 0) {
      throw std::runtime_error("the text is not UTF-8; convert it, as with iconv");
    }
    words.push_back(text.substr(at, pcre2_get_ovector_pointer(match.get())[1] - at));
  }
  return words;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  const Spellings spellings = read_spellings(folder);
  const auto token_of = [&](const std::string& spelling) {
    const auto found = spellings.tokens.find(spelling);
    if (found != spellings.tokens.end()) return found->second;
    throw std::runtime_error(folder.string() + ": the vocabulary lacks \"" + spelling + '"');
  };
  const std::array<std::string, 256> alphabet = spellings_of_bytes();
  for (std::size_t byte = 0; byte < alphabet.size(); ++byte) {
    token_of_byte_[byte] = token_of(alphabet[byte]);
    bytes_of_[token_of_byte_[byte]] = static_cast<char>(byte);
  }
  for (const std::string& merge : spellings.merges) {
    const std::size_t space = merge.find(' ');
    const std::string left = merge.substr(0, space), right = merge.substr(space + 1);
    const std::pair pair(token_of(left), token_of(right));
    const int64_t merged = token_of(left + right);
    merges_.emplace(pair, Merge{merges_.size(), merged});
    bytes_of_[merged] = decode(pair.first) + decode(pair.second);
  }
  end_of_text_ = token_of(std::string(end_marker));
  bytes_of_[end_of_text_] = end_marker;
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int64_t> tokens;
  for (;;) {
    const std::size_t end = text.find(end_marker);
    for (const std::string_view word : words_of(text.substr(0, end))) encode_word(word, tokens);
    if (end == text.npos) return tokens;
    tokens.push_back(end_of_text_);
    text.remove_prefix(end + end_marker.size());
  }
}

std::string Tokenizer::decode(int64_t token) const {
  const auto found = bytes_of_.find(token);
  if (found != bytes_of_.end()) return found->second;
  throw std::runtime_error("no merge of the tokenizer makes the token " + std::to_string(token));
}

// The merges wait in a queue, since a word may be as long as the text.
void Tokenizer::encode_word(std::string_view word, std::vector<int64_t>& tokens) const {
  std::map<std::size_t, int64_t> parts;  // By where they start.
  for (const unsigned char byte : word) parts.emplace(parts.size(), token_of_byte_[byte]);
  const auto merge_at = [&](auto left) -> const Merge* {
    if (left == parts.end() || std::next(left) == parts.end()) return nullptr;
    const auto found = merges_.find({left->second, std::next(left)->second});
    return found == merges_.end() ? nullptr : &found->second;
  };
  std::set<std::pair<std::size_t, std::size_t>> queue;  // Ranks and starts.
  const auto offer = [&](auto left) {
    if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left->first);
  };

  for (auto part = parts.begin(); part != parts.end(); ++part) offer(part);
  while (!queue.empty()) {
    const auto [rank, start] = queue.extract(queue.begin()).value();
    const auto left = parts.find(start);
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // An earlier one took its parts.
    left->second = merge->token;
    parts.erase(std::next(left));
    offer(left);
    if (left != parts.begin()) offer(std::prev(left));
  }
  for (const auto& [start, token] : parts) tokens.push_back(token);
}

}  // namespace example
