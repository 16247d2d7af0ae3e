// Loads models, and compares what they give with the tensors beside them, which are named as in
// onnx_case.hpp. Each runs eagerly and as a plan, and gets a line that begins with its verdict.
//   onnx_runner check RELATIVE_ERROR ABSOLUTE_ERROR MODEL...
//   onnx_runner time MODEL   prints the processor seconds of a run, eager and fused, for each line
//   read
#include <fmt/format.h>

#include <cmath>
#include <ctime>
#include <iostream>
#include <tapewind/tapewind.hpp>

namespace tapewind::test {
namespace {

struct Tolerance {
  double relative, absolute;
};

struct Probe {
  Tensors inputs, outputs;
};

std::vector<Probe> probes_of(std::filesystem::path model) {
  const StateDict kept = io::load_safetensors(model.replace_extension("safetensors"));
  const auto list = [&](std::size_t probe, const char* side) {
    Tensors tensors;
    const auto name = [&] { return fmt::format("{}.{}.{}", probe, side, tensors.size()); };
    while (kept.contains(name())) tensors.push_back(kept.at(name()));
    return tensors;
  };
  std::vector<Probe> probes;
  while (kept.contains(fmt::format("{}.out.0", probes.size()))) {
    probes.push_back({list(probes.size(), "in"), list(probes.size(), "out")});
  }
  return probes;
}

// Empty if there is none.
std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    return fmt::format("{} {} in place of {} {}", to_string(actual.dtype()),
                       to_string(actual.shape()), to_string(expected.dtype()),
                       to_string(expected.shape()));
  }
  if (!is_floating(actual.dtype()))
    return all(eq(actual, expected)).item<bool>() ? "" : "other integers";
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double room =
        std::isinf(wanted[i]) ? 0 : tolerance.absolute + tolerance.relative * std::abs(wanted[i]);
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= room) continue;
    if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
    return fmt::format("element {} is {} in place of {}", i, got[i], wanted[i]);
  }
  return "";
}

std::string verdict(const std::filesystem::path& path, Tolerance tolerance) {
  const std::vector<Probe> probes = probes_of(path);
  if (probes.empty()) return "wrong: nothing to compare with";
  try {
    const io::OnnxModel model = io::load_onnx(path);
    for (const Probe& probe : probes) {
      for (const Tensors& outputs :
           {model(probe.inputs), fused([&] { return model(probe.inputs); })}) {
        if (outputs.size() != probe.outputs.size()) return "wrong: another number of outputs";
        for (std::size_t i = 0; i < outputs.size(); ++i) {
          const std::string fault = difference(outputs[i], probe.outputs[i], tolerance);
          if (!fault.empty()) return fmt::format("wrong: output {}: {}", i, fault);
        }
      }
    }
    return "passed";
  } catch (const Error& error) {
    return fmt::format("refused: {}", error.what());
  }
}

void time_on_request(const std::filesystem::path& path) {
  const io::OnnxModel model = io::load_onnx(path);
  const Tensors inputs = probes_of(path).at(0).inputs;
  const NoGrad no_grad;
  const auto seconds = [](const auto& run) {
    run();  // The other side has just had the caches.
    const std::clock_t start = std::clock();
    run();
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << seconds([&] { model(inputs); }) << ' '
              << seconds([&] { fused([&] { return model(inputs); }); }) << std::endl;
  }
}

}  // namespace
}  // namespace tapewind::test

int main(int argc, char** argv) try {
  using namespace tapewind;
  const std::vector<std::string> words(argv + 1, argv + argc);
  set_fusion(Fusion::always);
  if (words.size() == 2 && words[0] == "time") {
    test::time_on_request(words[1]);
    return 0;
  }
  if (words.size() < 3 || words[0] != "check") return 2;
  for (std::size_t i = 3; i < words.size(); ++i) {
    std::cout << test::verdict(words[i], {std::stod(words[1]), std::stod(words[2])}) << std::endl;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
