#include "program.hpp"

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <type_traits>

namespace example {
namespace {

namespace tw = tapewind;

std::string complaint_unless_positive(const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  return value > 0 && std::isfinite(value) ? "" : "must be a positive number, not " + text;
}

// So that a run does not learn only at its first save that it cannot be saved.
std::string complaint_unless_in_a_folder(const std::string& file) {
  const std::filesystem::path folder = std::filesystem::absolute(file).parent_path();
  return is_directory(folder) ? "" : "there is no folder " + folder.string();
}

void add(CLI::App& app, const Flag& flag) {
  const auto add_typed = [&]<class T>(T* variable) {
    if constexpr (std::is_same_v<T, bool>) {
      app.add_flag(flag.name, *variable, flag.help);
    } else if constexpr (std::is_same_v<T, std::optional<int64_t>>) {
      app.add_option(flag.name, *variable, flag.help);
    } else {
      CLI::Option* option = app.add_option(flag.name, *variable, flag.help);
      if (*variable != T{}) option->capture_default_str();
      if constexpr (std::is_arithmetic_v<T>) option->check(complaint_unless_positive);
    }
  };
  std::visit(add_typed, flag.variable);
}

}  // namespace

int run(const Program& program, int argc, char** argv,
        const std::function<void(tw::Device)>& body) noexcept try {
  std::string device = "auto";
  int threads = 0;
  std::uint64_t seed = 0;
  bool eager = false;
  bool distributed = false;

  CLI::App app(program.description);
  if (program.mnist_folder != nullptr) {
    app.add_option("--data", *program.mnist_folder, "The folder of MNIST's IDX or CSV files")
        ->envname("MNIST_DIR")
        ->required();
  }
  if (program.model_folder != nullptr) {
    app.add_option("--model", *program.model_folder, "The folder of the published model's files")
        ->check(CLI::ExistingPath)
        ->required();
  }
  for (const Flag& flag : program.flags) add(app, flag);
  if (Recipe* recipe = program.recipe) {
    add(app, {"--epochs", &recipe->epochs, "Passes over the training data"});
    add(app, {"--batch-size", &recipe->batch_size, "Examples per step"});
    add(app, {"--lr", &recipe->lr, "The learning rate"});
    app.add_option("--seed", seed, "For all random numbers")->capture_default_str();
  }
  if (program.resumable) {
    Files& files = program.recipe->files;
    app.add_option("--save", files.save, "A file to save the run in, as it goes and on Ctrl-C")
        ->check(complaint_unless_in_a_folder);
    add(app, {"--resume", &files.resume, "A saved run to go on with, at its own learning rate"});
    add(app, {"--log", &files.curves.log, "A CSV file for the figures that are printed"});
    add(app, {"--plot", &files.curves.plot, "An SVG file for their curves"});
  }
  if (program.distributable) {
    add(app,
        {"--distributed", &distributed, "Share each batch among the ranks that mpirun starts"});
  }
  add(app, {"--device", &device, "auto, cpu, cuda or cuda:N"});
  add(app, {"--threads", &threads, "The most CPU threads to use"});
  add(app, {"--eager", &eager, "Run each op at once, as if `fused` were not there"});
  CLI11_PARSE(app, argc, argv);

  const Rank rank(distributed);
  if (threads > 0) tw::set_num_threads(threads);
  // A step must round alike whether or not it is the first after `--resume`.
  if (program.resumable && std::getenv("TAPEWIND_FUSE") == nullptr) {
    tw::set_fusion(tw::Fusion::always);
  }
  if (eager) tw::set_fusion(tw::Fusion::off);
  tw::manual_seed(seed);
  try {
    body(world().device(device));
  } catch (const Stopped& stopped) {
    return 128 + stopped.signal;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}

}  // namespace example
