// libFuzzer's way into the reader that FUZZ_READER names. Each input is written to FUZZ_FILE.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "tapewind/error.hpp"
#include "tests/fuzz/targets.hpp"

namespace {

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error(std::string(name) + " is not set");
  return value;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t count) {
  static const auto read = tapewind::test::fuzz_targets().at(setting("FUZZ_READER"));
  static const std::filesystem::path file = setting("FUZZ_FILE");
  std::ofstream(file, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes), static_cast<std::streamsize>(count));
  try {
    read(file);
  } catch (const tapewind::Error&) {
    // Refusing a file is right.
  }
  return 0;
}
