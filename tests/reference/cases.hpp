// Values from PyTorch, in the files that generate.py writes.
#pragma once

#include <functional>
#include <string>

#include "tests/support/testing.hpp"

namespace tapewind::test {

class ReferenceCase {
 public:
  ReferenceCase(StateDict entries, Device device, DType dtype)
      : entries_(std::move(entries)), device_(device), dtype_(dtype) {}

  Device device() const { return device_; }
  DType dtype() const { return dtype_; }

  // These two are undefined if the case has no such entry.
  Tensor input(const std::string& name) const;
  Tensor leaf(const std::string& name) const;
  double option(const std::string& name, double otherwise) const;
  bool flag(const std::string& name, bool otherwise) const;

  // Compares a tensor with an entry, or with one position of the entry's first axis.
  void expect(const std::string& name, const Tensor& actual) const;
  void expect(const std::string& name, int64_t position, const Tensor& actual) const;

  // Sends the case's upstream gradients into `results`, and compares those and the gradients of
  // `leaves`. Every gradient that the case lists must be among them.
  void expect_both_passes(const StateDict& leaves, const StateDict& results) const;

 private:
  double tolerance() const;

  StateDict entries_;  // In float64, on the CPU.
  Device device_;
  DType dtype_;
};

// Checks each case of tests/reference/<file>.txt whose name starts with "<family>.", in float32 and
// float64. The path is relative, so the tests run in the project's root.
void for_each_case(const std::string& file, const std::string& family, Device device,
                   const std::function<void(const ReferenceCase&)>& check);

}  // namespace tapewind::test
