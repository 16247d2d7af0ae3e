#pragma once

#include <filesystem>
#include <map>

#include "tests/support/testing.hpp"

namespace tapewind::test {

// Functions that are saved as C, compiled with every warning as an error, and loaded.
class CLibrary {
 public:
  CLibrary();
  CLibrary(const CLibrary&) = delete;
  CLibrary& operator=(const CLibrary&) = delete;
  ~CLibrary();

  // The function is then to be checked on `inputs`, which need not be the examples.
  void add(const std::string& name, const MultiFunction& function, const Tensors& examples,
           const Tensors& inputs);
  // Also sees that it is C++.
  void expect_same_results(const std::string& optimisation) const;

  const std::filesystem::path& folder() const { return folder_; }
  std::string text_of(const std::string& file) const;

 private:
  struct Check {
    Tensors inputs, expected;
  };

  std::filesystem::path folder_;
  std::map<std::string, Check> checks_;
};

}  // namespace tapewind::test
