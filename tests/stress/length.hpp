#pragma once

#include <cstdlib>
#include <string_view>

namespace tapewind::test {

// Whether to run what takes too long, or too much memory, for every change.
inline bool full_stress() {
  const char* setting = std::getenv("TAPEWIND_FULL_STRESS");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace tapewind::test
