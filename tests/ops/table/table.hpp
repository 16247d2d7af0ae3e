// The op table. Each row is run through every suite of generic_test.cpp and sweeps_test.cpp.
#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "tapewind/tapewind.hpp"
#include "tests/ops/table/array.hpp"

namespace tapewind::test {

using Tensors = std::vector<Tensor>;

// One input: random, within [low, high). The suites choose its floating-point type, and also pass
// it as a strided view.
struct Arg {
  Index shape;
  double low = -2;
  double high = 2;
  enum class Kind { real, index, mask, constant } kind = Kind::real;  // Only reals get gradients.
};
inline Arg positive(const Index& shape) { return {shape, 0.5, 2}; }
inline Arg indices(const Index& shape, double limit) { return {shape, 0, limit, Arg::Kind::index}; }
inline Arg mask(const Index& shape) { return {shape, 0, 2, Arg::Kind::mask}; }
inline Arg of(const Index& shape) { return {shape}; }

using Sample = std::vector<Arg>;

struct BadSample {
  Sample inputs;
  std::string message;  // A part of it.
};

using Call = std::function<Tensor(const Tensors&)>;
using Reference = std::function<Array(const Arrays&)>;

struct Row {
  std::string name;
  Call call;
  Reference reference;  // In plain loops. May be null, since tests/reference has PyTorch's too.
  std::vector<Sample> samples;  // Small, for finite differences.
  std::vector<BadSample> bad{};
  std::vector<Sample> large{};  // For values, and for comparing devices.
  bool differentiable = true;
  std::vector<std::size_t> optional{};  // The inputs that may be undefined.
  std::string onnx_refusal{};           // A part of the message, if it has no ONNX form.
  bool takes_halves = true;
};
using Rows = std::vector<Row>;

Rows elementwise_rows();
Rows reduction_rows();
Rows shaping_rows();
Rows network_rows();
Rows composed_rows();
Rows science_rows();
Rows linalg_rows();

// All of them.
const Rows& op_table();

}  // namespace tapewind::test
