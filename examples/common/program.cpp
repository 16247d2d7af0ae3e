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

// Arguments are UTF-8, which on Windows a path does not take `char` for.
std::filesystem::path path_from(const std::string& text) {
  return std::u8string(text.begin(), text.end());
}

CLI::Option* add_path(CLI::App& app, const std::string& name, std::filesystem::path& path,
                      const std::string& help) {
  const auto set = [&path](const std::string& text) { path = path_from(text); };
  return app.add_option_function<std::string>(name, set, help)->default_str(path.string());
}

std::string complaint_unless_there(const std::string& path) {
  return exists(path_from(path)) ? "" : "there is no " + path;
}

// So that a run does not learn only at its first save that it cannot be saved.
std::string complaint_unless_in_a_folder(const std::string& file) {
  const std::filesystem::path folder = absolute(path_from(file)).parent_path();
  return is_directory(folder) ? "" : "there is no folder " + folder.string();
}

void add(CLI::App& app, const Flag& flag) {
  const auto add_typed = [&]<class T>(T* variable) {
    if constexpr (std::is_same_v<T, bool>) {
      app.add_flag(flag.name, *variable, flag.help);
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      add_path(app, flag.name, *variable, flag.help);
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
    add_path(app, "--data", *program.mnist_folder, "The folder of MNIST's IDX or CSV files")
        ->envname("MNIST_DIR")
        ->required();
  }
  if (program.model_folder != nullptr) {
    add_path(app, "--model", *program.model_folder, "The folder of the published model's files")
        ->check(complaint_unless_there)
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
    add_path(app, "--save", files.save, "A file to save the run in, as it goes and on Ctrl-C")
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
