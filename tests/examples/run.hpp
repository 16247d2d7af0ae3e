// Running an example program, and reading what it printed.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tests/io/files.hpp"

namespace tapewind::test {

struct Outcome {
  bool says(const std::string& words) const { return output.find(words) != std::string::npos; }
  // The number after each `words`.
  std::vector<double> figures(const std::string& words) const;
  // The figure of the last line, which must read "<name> 0.1234".
  double last_figure(const std::string& name) const;

  int status = 0;
  std::string output;  // Both streams.
};

// It is sent Ctrl-C once it has printed `cue`, if that is given.
Outcome run(const std::string& name_and_flags, const char* cue = nullptr,
            const std::string& launcher = "");

::testing::AssertionResult fails_saying(const std::string& command, const std::string& words);

inline std::string in_quotes(const std::filesystem::path& path) {
  return "'" + path.string() + "'";
}

struct StripesFolder : TemporaryFolder {
  StripesFolder() { write_idx_files(*this, Stripes(650, 1), Stripes(100, 2)); }
  std::string flag() const { return " --data " + in_quotes(path()); }
};

}  // namespace tapewind::test
