#include "backends/cuda/jit/compiler.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "backends/cuda/runtime/libraries.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

TAPEWIND_IMPORT(nvrtc_library, nvrtcCompileProgram);
TAPEWIND_IMPORT(nvrtc_library, nvrtcCreateProgram);
TAPEWIND_IMPORT(nvrtc_library, nvrtcDestroyProgram);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetCUBIN);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetCUBINSize);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetErrorString);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetNumSupportedArchs);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetPTX);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetPTXSize);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetProgramLog);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetProgramLogSize);
TAPEWIND_IMPORT(nvrtc_library, nvrtcGetSupportedArchs);
TAPEWIND_IMPORT(nvrtc_library, nvrtcVersion);

struct KernelFile {
  const char* name;
  const char* text;
};

constexpr std::array kernel_files{
#include "kernel_files.inc"
};

// `minimal` saves a third of the parsing, which NVRTC does for one thread at a time. The cache that
// is turned off is the driver's, which would repeat ours.
constexpr std::array options {
  "--std=c++20", "--device-as-default-execution-space", "--fmad=false", "--minimal",
#if CUDART_VERSION >= 12090
      "--no-cache"
#endif
};

void check_nvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail("cuda: NVRTC failed: {}", nvrtcGetErrorString(result));
}

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
};
using Program = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

Program make_program(const std::string& source) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                 static_cast<int>(names.size()), texts.data(), names.data()));
  return Program(program);
}

std::string fetch(const Program& program, nvrtcResult (*get_size)(nvrtcProgram, std::size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*)) {
  std::size_t size = 0;
  check_nvrtc(get_size(program.get(), &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program.get(), bytes.data()));
  return bytes;
}

// In rising order.
const std::vector<int>& known_architectures() {
  static const std::vector<int>& known = *[] {
    int count = 0;
    check_nvrtc(nvrtcGetNumSupportedArchs(&count));
    auto* architectures = new std::vector<int>(static_cast<std::size_t>(count));
    check_nvrtc(nvrtcGetSupportedArchs(architectures->data()));
    return architectures;
  }();
  return known;
}

// The newest that NVRTC knows and that is no newer than the GPU's.
int nearest_known(int architecture) {
  require_supported(architecture);
  const std::vector<int>& known = known_architectures();
  return *(std::upper_bound(known.begin(), known.end(), architecture) - 1);
}

// Stands for all that the code depends on, apart from the source and the architecture.
std::string toolchain_key() {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtcVersion(&major, &minor));
  std::string everything;
  for (const char* option : options) everything += option;
  for (const KernelFile& file : kernel_files) everything += file.text;
  return fmt::format("NVRTC {}.{}, files {:016x}", major, minor, digest(everything));
}

std::string key_of(const std::string& source, int architecture) {
  static const std::string& toolchain = *new std::string(toolchain_key());
  return fmt::format("// {}, sm_{}\n{}", toolchain, architecture, source);
}

}  // namespace

int oldest_architecture() { return known_architectures().front(); }

void require_supported(int architecture) {
  if (architecture >= oldest_architecture()) return;
  fail(
      "cuda: this GPU has compute capability {:.1f}, but the CUDA toolkit needs {:.1f} or more; "
      "use cpu()",
      architecture / 10.0, oldest_architecture() / 10.0);
}

std::string compile(const std::string& source, int architecture) {
  const int known = nearest_known(architecture);
  const bool is_exact = known == architecture;
  // The suffix gives Hopper's own instructions, which later GPUs lack.
  const std::string target = fmt::format("-arch={}_{}{}", is_exact ? "sm" : "compute", known,
                                         architecture == 90 ? "a" : "");
  std::vector<const char*> flags(options.begin(), options.end());
  flags.push_back(target.c_str());

  const Program program = make_program(source);
  const nvrtcResult result =
      nvrtcCompileProgram(program.get(), static_cast<int>(flags.size()), flags.data());
  if (result != NVRTC_SUCCESS) {
    fail("cuda: NVRTC could not compile a kernel: {}\n{}\n{}", nvrtcGetErrorString(result),
         fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str(), source);
  }
  return is_exact ? fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
                  : fetch(program, nvrtcGetPTXSize, nvrtcGetPTX);
}

std::optional<std::string> find_compiled(const std::string& source, int architecture,
                                         const DiskCache& cache) {
  return cache.find(key_of(source, architecture));
}

std::string compile(const std::string& source, int architecture, const DiskCache& cache) {
  if (auto code = find_compiled(source, architecture, cache)) return *std::move(code);
  std::string code = compile(source, architecture);
  cache.store(key_of(source, architecture), code);
  return code;
}

}  // namespace tapewind::detail::cuda_backend
