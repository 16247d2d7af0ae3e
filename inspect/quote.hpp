// A user's name as a string in another language, where it must stay text.
#pragma once

#include <string>
#include <string_view>

namespace tapewind::detail {

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);
std::string dot_string(std::string_view text);

}  // namespace tapewind::detail
