#include "tests/compile/c_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

namespace tapewind::test {

CLibrary::CLibrary() {
  static int count = 0;
  folder_ =
      std::filesystem::temp_directory_path() / fmt::format("tapewind-c-{}-{}", getpid(), ++count);
  std::filesystem::create_directory(folder_);
}

CLibrary::~CLibrary() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void CLibrary::add(const std::string& name, const MultiFunction& function, const Tensors& examples,
                   const Tensors& inputs) {
  io::save_c(folder_ / (name + ".c"), function, examples);
  checks_[name] = {inputs, function(inputs)};
}

std::string CLibrary::text_of(const std::string& file) const {
  return (std::ostringstream() << std::ifstream(folder_ / file).rdbuf()).str();
}

void CLibrary::expect_same_results(const std::string& optimisation) const {
  {
    std::ofstream all(folder_ / "all.c");
    for (const auto& [name, check] : checks_) {
      all << fmt::format("#include \"{0}.c\"\nvoid call_{0}(void** at) {{ {0}(", name);
      Tensors arrays = check.inputs;
      arrays.insert(arrays.end(), check.expected.begin(), check.expected.end());
      for (std::size_t i = 0; i < arrays.size(); ++i) {
        constexpr std::array types{"uint8_t", "uint8_t", "int32_t", "int64_t",
                                   "",        "",        "float",   "double"};
        all << fmt::format("{}({}*)at[{}]", i == 0 ? "" : ", ",
                           types.at(static_cast<std::size_t>(arrays[i].dtype())), i);
      }
      all << "); }\n";
    }
  }
  const auto compiles = [&](const std::string& flags) {
    const std::string command = fmt::format("cd '{}' && '{}' -Wall -Wextra -pedantic -Werror {}",
                                            folder_.string(), TAPEWIND_COMPILER, flags);
    return std::system(command.c_str()) == 0;
  };
  ASSERT_TRUE(compiles("-x c++ -std=c++11 -fsyntax-only all.c"));
  ASSERT_TRUE(compiles("-x c -std=c99 -shared -fPIC all.c -o all.so " + optimisation));
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen((folder_ / "all.so").c_str(), RTLD_NOW), dlclose);
  ASSERT_NE(library, nullptr) << dlerror();

  for (const auto& [name, check] : checks_) {
    Tensors arrays;
    for (const Tensor& input : check.inputs)
      arrays.push_back(cat({flatten(input.detach().to(cpu()))}));
    for (const Tensor& output : check.expected)
      arrays.push_back(ones(output.shape(), {output.dtype()}));
    std::vector<void*> addresses;
    for (Tensor& array : arrays) addresses.push_back(lend(array).first);
    reinterpret_cast<void (*)(void**)>(dlsym(library.get(), ("call_" + name).c_str()))(
        addresses.data());
    for (std::size_t i = 0; i < check.expected.size(); ++i) {
      const Tensor& found = arrays[check.inputs.size() + i];
      EXPECT_TRUE(matches(found, check.expected[i].to(cpu()), rounding_of(found.dtype())))
          << name << ", output " << i;
    }
  }
}

}  // namespace tapewind::test
