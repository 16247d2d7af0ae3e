#include "tests/examples/run.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstdio>

namespace tapewind::test {

std::vector<double> Outcome::figures(const std::string& words) const {
  std::vector<double> found;
  for (auto at = output.find(words); at != std::string::npos; at = output.find(words, at + 1)) {
    found.push_back(std::stod(output.substr(at + words.size())));
  }
  return found;
}

double Outcome::last_figure(const std::string& name) const {
  const std::string line = output.substr(output.rfind('\n', output.size() - 2) + 1);
  const bool well_formed = status == 0 && line.starts_with(name + " ") &&
                           line.size() == name.size() + std::size(" 0.1234");
  EXPECT_TRUE(well_formed) << output;
  return well_formed ? std::stod(line.substr(name.size())) : not_a_number;
}

Outcome run(const std::string& name_and_flags, const char* cue, const std::string& launcher) {
  const std::string command =
      "echo $$; exec " + launcher + " '" EXAMPLES_FOLDER "'/tapewind-" + name_and_flags;
  FILE* pipe = popen((command + " 2>&1").c_str(), "r");
  pid_t process = 0;
  EXPECT_EQ(std::fscanf(pipe, "%d%*c", &process), 1);
  Outcome outcome;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) {
    outcome.output += static_cast<char>(c);
    if (cue != nullptr && process > 0 && outcome.output.ends_with(cue)) kill(process, SIGINT);
  }
  const int status = pclose(pipe);
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return outcome;
}

::testing::AssertionResult fails_saying(const std::string& command, const std::string& words) {
  const Outcome outcome = run(command);
  if (outcome.status > 0 && outcome.says(words)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.output;
}

}  // namespace tapewind::test
