#include "tests/reference/cases.hpp"

#include <fstream>
#include <iterator>
#include <map>
#include <sstream>

namespace tapewind::test {
namespace {

template <class T>
std::vector<T> numbers_in(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<T>(words), {}};
}

std::map<std::string, StateDict> read_cases(std::istream& file, const std::string& family) {
  std::map<std::string, StateDict> cases;
  std::string current;
  for (std::string name, rest; file >> name && std::getline(file >> std::ws, rest);) {
    if (name == "case") current = rest;
    if (name == "case" || !current.starts_with(family + ".")) continue;
    const std::size_t bracket = rest.find(']');
    cases[current][name] = tensor(numbers_in<double>(rest.substr(bracket + 1)),
                                  numbers_in<int64_t>(rest.substr(1, bracket - 1)));
  }
  return cases;
}

}  // namespace

Tensor ReferenceCase::input(const std::string& name) const {
  return entries_.contains(name) ? entries_.at(name).to(dtype_).to(device_) : Tensor();
}

Tensor ReferenceCase::leaf(const std::string& name) const {
  return entries_.contains(name) ? input(name).set_requires_grad() : Tensor();
}

double ReferenceCase::option(const std::string& name, double otherwise) const {
  return entries_.contains(name) ? entries_.at(name).item<double>() : otherwise;
}

bool ReferenceCase::flag(const std::string& name, bool otherwise) const {
  return entries_.contains(name) ? entries_.at(name).item<bool>() : otherwise;
}

// The files hold twelve digits.
double ReferenceCase::tolerance() const { return dtype_ == DType::float64 ? 1e-10 : 1e-5; }

void ReferenceCase::expect(const std::string& name, const Tensor& actual) const {
  EXPECT_TRUE(matches(actual, input(name), tolerance())) << name;
}

void ReferenceCase::expect(const std::string& name, int64_t position, const Tensor& actual) const {
  EXPECT_TRUE(matches(actual, entries_.at(name)[position].to(dtype_), tolerance()))
      << name << " at " << position;
}

void ReferenceCase::expect_both_passes(const StateDict& leaves, const StateDict& results) const {
  Tensor objective = scalar(0, {dtype_, device_});
  for (const auto& [name, result] : results) {
    const Tensor upstream = input("upstream." + name);
    if (upstream.defined()) objective = objective + sum(result * upstream);
  }
  objective.backward();

  for (const auto& [name, result] : results) expect(name, result);
  const std::string prefix = "grad.";
  for (const auto& [name, entry] : entries_) {
    if (name.starts_with(prefix)) expect(name, leaves.at(name.substr(prefix.size())).grad());
  }
}

void for_each_case(const std::string& file, const std::string& family, Device device,
                   const std::function<void(const ReferenceCase&)>& check) {
  const std::string path = "tests/reference/" + file + ".txt";
  std::ifstream stream(path);
  ASSERT_TRUE(stream.is_open()) << path << " is not there; run this from the project's root";
  const std::map<std::string, StateDict> cases = read_cases(stream, family);
  ASSERT_FALSE(cases.empty()) << path << " has no cases of " << family;
  for (const auto& [name, entries] : cases) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      SCOPED_TRACE(name + " in " + to_string(dtype));
      check(ReferenceCase(entries, device, dtype));
    }
  }
}

}  // namespace tapewind::test
