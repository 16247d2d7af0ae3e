// The command line that the examples share.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <tapewind/tapewind.hpp>
#include <variant>
#include <vector>

#include "ranks.hpp"
#include "saving.hpp"

namespace example {

// What `--epochs`, `--batch-size`, `--lr` and the flags of `Files` set. An example gives their
// defaults.
struct Recipe {
  int epochs;
  int64_t batch_size;
  double lr;
  Files files{};
};

// A flag of an example's own. The variable's value is the default; numbers must be positive, unless
// they are optional.
struct Flag {
  std::string name;
  std::variant<bool*, int*, int64_t*, double*, std::string*, std::filesystem::path*,
               std::optional<int64_t>*>
      variable;
  std::string help;
};

struct Program {
  std::string description;
  Recipe* recipe = nullptr;                       // Also adds `--seed`.
  std::filesystem::path* mnist_folder = nullptr;  // Adds `--data`, which defaults to $MNIST_DIR.
  std::filesystem::path* model_folder = nullptr;  // Adds `--model`.
  bool resumable = false;      // Adds `--save`, `--resume`, `--log` and `--plot`.
  bool distributable = false;  // Adds `--distributed`.
  std::vector<Flag> flags{};
};

// Reads the command line, applies `--threads`, `--seed` and `--eager`, and calls `body` with the
// device that `--device` names. Any error is printed. Returns the exit status.
int run(const Program& program, int argc, char** argv,
        const std::function<void(tapewind::Device)>& body) noexcept;

}  // namespace example
