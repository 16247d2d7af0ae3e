// Ops at the sizes where their large kernels take over, against plainer ways to the same numbers.
#pragma once

#include <functional>

#include "tests/support/testing.hpp"

namespace tapewind::test {

using Computation = std::function<Tensor(const Tensors&)>;

// Within a share of the greatest element of `truth`.
inline ::testing::AssertionResult is_close(const Tensor& found, const Tensor& truth, double share) {
  if (found.shape() != truth.shape())
    return ::testing::AssertionFailure() << "it is " << to_string(found.shape());
  const auto error =
      max(abs(found.detach().to(cpu()).to(DType::float64) - truth.detach())).item<double>();
  const auto size = max(abs(truth.detach())).item<double>();
  if (error <= share * size) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "it is off by " << error << " in " << size;
}

// A few roundings of the type.
inline double share_for(DType dtype) {
  if (dtype == DType::bfloat16) return 0x1p-6;
  return dtype == DType::float16 ? 0x1p-9 : rounding_of(dtype);
}

// Compares the result, and each input's gradient, with what `definition` gives in float64 on the
// CPU. Both start from the same seed.
inline void expect_as_defined(const Computation& op, const Computation& definition,
                              const Tensors& numbers, DType dtype, Device device) {
  Tensor upstream;
  const auto outcome = [&](const Computation& call, DType type, Device place) {
    Tensors inputs;
    for (const Tensor& given : numbers)
      inputs.push_back(given.to(dtype).to(type).to(place).detach().set_requires_grad());
    manual_seed(77);
    Tensors all{call(inputs)};
    if (!upstream.defined()) {
      manual_seed(78);
      upstream = randn(all[0].shape()).to(dtype);
    }
    all[0].backward(upstream.to(all[0].dtype()).to(place));
    for (const Tensor& input : inputs) all.push_back(input.grad());
    return all;
  };
  const Tensors truth = outcome(definition, DType::float64, cpu());
  const Tensors found = outcome(op, dtype, device);
  for (std::size_t i = 0; i < truth.size(); ++i) {
    EXPECT_TRUE(is_close(found[i], truth[i], share_for(dtype)))
        << (i == 0 ? "the result" : "gradient " + std::to_string(i - 1)) << " in "
        << to_string(dtype) << ", from " << to_string(numbers[0].shape());
  }
}

}  // namespace tapewind::test
